package wire

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

var wsaPoll = windows.NewLazySystemDLL("ws2_32.dll").NewProc("WSAPoll")

// readable reports whether a read of the socket would return at once. In doubt it says so.
func readable(fd uintptr) bool {
	const pollReadNormal = 0x0100
	socket := struct { // WSAPOLLFD
		fd               uintptr
		events, returned int16
	}{fd: fd, events: pollReadNormal}
	n, _, _ := wsaPoll.Call(uintptr(unsafe.Pointer(&socket)), 1, 0) //nolint:gosec // used only during the call
	return int32(n) != 0                                            //nolint:gosec // a C int
}
