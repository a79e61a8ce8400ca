package wire

import (
	"crypto/tls"
	"io"
	"net"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mqttwall/mqttwall/internal/budget"
)

// socket is the polled transport. The Conn's lock guards its fields; only its loop reads from the
// descriptor or closes it.
type socket struct {
	conn    *Conn
	loop    *loop
	secure  *secure // nil for plain TCP
	queued  []byte
	fd      int32
	events  uint32 // as epoll has them
	reading bool
	shutDue bool
	// inHand says that the loop has read something, and deliver has not returned.
	inHand atomic.Bool
}

// adopt returns nil, and leaves nc as it was, if nc cannot be polled.
func (p *poller) adopt(c *Conn, nc net.Conn, at placement) transport {
	if p == nil {
		return nil
	}
	tcp, sec := unwrap(nc)
	if tcp == nil {
		return nil
	}
	fd, ok := takeDescriptor(tcp)
	if !ok {
		return nil
	}
	if sec != nil {
		sec.shim.detached = true
	}
	s := &socket{conn: c, loop: p.pick(at), secure: sec, fd: fd}
	s.loop.add(s)
	return s
}

func unwrap(nc net.Conn) (*net.TCPConn, *secure) {
	switch nc := nc.(type) {
	case *net.TCPConn:
		return nc, nil
	case *shim:
		return nc.tcp(), nil
	case *tls.Conn:
		if below, ok := nc.NetConn().(*shim); ok && nc.ConnectionState().HandshakeComplete {
			return below.tcp(), &secure{tls: nc, shim: below}
		}
	}
	return nil, nil
}

// takeDescriptor moves the socket out of the runtime's poller, which would be woken by every
// packet too. The copy shares the original's non-blocking mode.
func takeDescriptor(tcp *net.TCPConn) (int32, bool) {
	raw, err := tcp.SyscallConn()
	if err != nil {
		return 0, false
	}
	var fd int
	var dupErr error
	err = raw.Control(func(old uintptr) { fd, dupErr = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) })
	if err != nil || dupErr != nil {
		return 0, false
	}
	_ = tcp.Close()        // the socket lives on in the copy
	return int32(fd), true //nolint:gosec // a descriptor is a C int
}

func (s *socket) backlog() int { return len(s.queued) }

func (s *socket) unread() bool {
	return s.inHand.Load() || s.secure != nil && !s.secure.primed || readable(uintptr(s.fd)) //nolint:gosec // not negative
}

func (s *socket) progress() (p progress, known bool) {
	return kernelProgress(uintptr(s.fd)) //nolint:gosec // not negative
}

func (s *socket) schedule() { s.loop.schedule(s) }

func (s *socket) setReading(on bool) {
	s.reading = on
	s.watch()
}

// watch tells epoll what the socket waits for. One that waits for nothing leaves the set, since a
// hang-up is reported whether asked for or not.
func (s *socket) watch() {
	var events uint32
	if s.reading {
		events |= unix.EPOLLIN
	}
	if len(s.queued) > 0 {
		events |= unix.EPOLLOUT
	}
	op := unix.EPOLL_CTL_MOD
	switch {
	case events == s.events:
		return
	case events == 0:
		op = unix.EPOLL_CTL_DEL
	case s.events == 0:
		op = unix.EPOLL_CTL_ADD
	}
	if err := unix.EpollCtl(s.loop.epoll, op, int(s.fd), &unix.EpollEvent{Events: events, Fd: s.fd}); err != nil {
		s.conn.abortLocked(os.NewSyscallError("epoll_ctl", err))
		return
	}
	s.events = events
}

func (s *socket) write(b []byte) {
	if s.secure == nil {
		s.send(b)
		return
	}
	scratch := takeScratch()
	defer returnScratch(scratch)
	sealed, err := s.secure.seal(*scratch, b)
	if err != nil {
		s.fail()
		return
	}
	s.send(sealed)
}

func (s *socket) send(b []byte) {
	if len(b) == 0 || s.conn.broken {
		return
	}
	if len(s.queued) == 0 {
		n, ok := s.transmit(b)
		if !ok || n == len(b) {
			return
		}
		b = b[n:]
	}
	s.queued = s.conn.queue(s.queued, b)
	s.watch()
}

func (s *socket) transmit(b []byte) (n int, ok bool) {
	flags := uintptr(unix.MSG_NOSIGNAL)
	if s.shutDue {
		flags |= unix.MSG_MORE // the last bytes and the FIN then share a segment
	}
	n, errno := transfer(unix.SYS_SENDTO, s.fd, b, flags)
	if errno != 0 && errno != unix.EAGAIN {
		s.fail()
		return 0, false
	}
	return n, true
}

func (s *socket) fail() {
	s.queued = nil
	s.watch()
	s.conn.writeFailed()
}

func (s *socket) flush() {
	n, ok := s.transmit(s.queued)
	if !ok || n == 0 {
		return
	}
	s.loop.behind = s.loop.behind || n >= budget.Small
	if s.queued = s.queued[n:]; len(s.queued) == 0 {
		s.queued = nil
		s.watch()
		s.shutIfDue()
	}
	s.conn.wrote(n)
}

func (s *socket) closeWrite() {
	s.shutDue = true
	if s.secure != nil {
		s.send(s.secure.farewell())
	}
	s.shutIfDue()
}

func (s *socket) shutIfDue() {
	if s.shutDue && len(s.queued) == 0 {
		_ = unix.Shutdown(int(s.fd), unix.SHUT_WR) // if the peer is gone, the next read says so
	}
}

func (s *socket) close() {
	s.queued, s.reading = nil, false
	s.watch() // a child process between fork and exec would keep the socket in the set
	s.loop.remove(s)
	_ = unix.Close(int(s.fd))
}

// handle serves one epoll event with at most one write and one read, which keeps the loop fair.
func (s *socket) handle(events uint32) {
	if data, err := s.exchange(events); len(data) > 0 || err != nil {
		s.conn.deliver(data, err)
	}
	s.inHand.Store(false)
}

func (s *socket) exchange(events uint32) ([]byte, error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if events&^unix.EPOLLIN != 0 && len(s.queued) > 0 {
		s.flush()
	}
	if events&^unix.EPOLLOUT == 0 || !s.reading {
		return nil, nil
	}
	s.inHand.Store(true)
	n, errno := transfer(unix.SYS_RECVFROM, s.fd, s.loop.raw[:s.conn.readLimit()], 0)
	s.loop.behind = s.loop.behind || n >= budget.Small
	switch {
	case errno == unix.EAGAIN:
		return nil, nil
	case errno != 0:
		return nil, errno
	case n == 0:
		return nil, io.EOF
	case s.secure == nil || s.shutDue: // until then, the peer may end TLS first and wait for our alert
		return s.loop.raw[:n], nil
	}
	return s.decrypt(s.loop.raw[:n])
}

func (s *socket) decrypt(ciphertext []byte) ([]byte, error) {
	plain, reply, err := s.secure.open(s.loop.plain[:0], ciphertext)
	s.loop.plain = plain
	if len(reply) > 0 {
		s.send(reply)
		if s.conn.noteBacklog() > maxUnaskedBacklog {
			s.conn.abortLocked(ErrWriteBlocked)
		}
	}
	return plain, err
}

// maxUnaskedBacklog bounds what a peer can pile up by asking for key updates and never reading.
const maxUnaskedBacklog = 32 << 20

// service first collects what crypto/tls read ahead before the socket was attached, for which no
// event will come.
func (s *socket) service() {
	if s.secure != nil && !s.secure.primed {
		s.conn.deliver(s.readAhead())
		s.inHand.Store(false)
	}
	s.conn.service()
}

func (s *socket) readAhead() ([]byte, error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.secure.primed = true
	s.inHand.Store(true)
	if s.shutDue {
		return nil, nil
	}
	return s.decrypt(nil)
}

// transfer is recvfrom or sendto. They skip the file layer that read and write go through, and as
// they never block, the scheduler need not hear of them.
func transfer(call uintptr, fd int32, b []byte, flags uintptr) (int, unix.Errno) {
	for {
		//nolint:gosec // the kernel uses b only during the call
		n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), flags, 0, 0)
		switch errno {
		case 0:
			return int(n), 0 //nolint:gosec // at most len(b)
		case unix.EINTR:
		default:
			return 0, errno
		}
	}
}
