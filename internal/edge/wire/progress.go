package wire

import (
	"net"
	"syscall"
)

// progress counts a connection's bytes, and wraps around.
//
// The kernel's count is the better one. mqttwall itself sees a slow peer move only in large steps:
// a whole TLS record, or a third of the socket's buffer.
type progress struct{ received, sent uint32 }

func (s *stream) progress() (p progress, known bool) {
	for layer := s.nc; ; {
		switch l := layer.(type) {
		case *shim:
			layer = l.Conn
		case interface{ NetConn() net.Conn }:
			layer = l.NetConn()
		case syscall.Conn:
			if socket, err := l.SyscallConn(); err == nil {
				_ = socket.Control(func(fd uintptr) { p, known = kernelProgress(fd) }) // a closed socket is unknown
			}
			return p, known
		default:
			return p, false
		}
	}
}
