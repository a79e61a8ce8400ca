package wire

import "golang.org/x/sys/unix"

// kernelProgress asks TCP how far a socket has come.
func kernelProgress(fd uintptr) (p progress, known bool) {
	info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO) //nolint:gosec // a descriptor is a C int
	if err != nil || info.Bytes_received == 0 {                                   // some sandboxes leave the counts empty
		return p, false
	}
	return progress{received: uint32(info.Bytes_received), sent: uint32(info.Bytes_acked)}, true //nolint:gosec // they may wrap around
}
