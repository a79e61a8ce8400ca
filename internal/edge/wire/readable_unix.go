//go:build unix

package wire

import "golang.org/x/sys/unix"

// readable reports whether a read of the socket would return at once. In doubt it says so.
func readable(fd uintptr) bool {
	socket := [1]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}} //nolint:gosec // a descriptor is a C int
	for {
		if n, err := unix.Poll(socket[:], 0); err != unix.EINTR {
			return n != 0
		}
	}
}
