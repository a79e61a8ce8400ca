package wire

import (
	"net"
	"sync/atomic"
	"syscall"
)

// intake lies at the bottom of a stream, below TLS, whose buffers cannot be asked what they hold.
// It reads the socket only when it has nothing to give, so all has been delivered if
// the stream's reader waits here and the socket is empty.
type intake struct {
	socket  syscall.RawConn
	waiting atomic.Bool
	look    func(fd uintptr) bool
}

// tapIntake returns the connection to read in place of nc. The intake is nil if nc is neither a TCP
// connection nor stacked, by NetConn methods, on one from Wrap.
func tapIntake(nc net.Conn) (net.Conn, *intake) {
	if tcp, bare := nc.(*net.TCPConn); bare {
		nc = Wrap(tcp)
	}
	for layer := nc; ; {
		switch l := layer.(type) {
		case *shim:
			if socket, err := l.tcp().SyscallConn(); err == nil {
				l.intake = newIntake(socket)
			}
			return nc, l.intake
		case interface{ NetConn() net.Conn }:
			layer = l.NetConn()
		default:
			return nc, nil
		}
	}
}

func newIntake(socket syscall.RawConn) *intake {
	in := &intake{socket: socket}
	in.look = func(fd uintptr) bool {
		ready := readable(fd)
		in.waiting.Store(!ready)
		return ready
	}
	return in
}

// await returns when a read will not block. The reader thus stops waiting before it takes a byte.
func (in *intake) await() {
	_ = in.socket.Read(in.look) // the read that follows meets the same error
	in.waiting.Store(false)
}

// unread asks the socket first, since bytes go from there to the reader.
func (in *intake) unread() bool {
	ready := true
	_ = in.socket.Control(func(fd uintptr) { ready = readable(fd) }) // a closed socket is news too
	return ready || !in.waiting.Load()
}
