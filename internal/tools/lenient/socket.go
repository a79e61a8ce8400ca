package lenient

import (
	"errors"
	"net"
	"sync"
	"time"
)

const (
	// maxBacklog is how far a client may fall behind before it is dropped.
	maxBacklog = 128 << 20
	// linger is how long a closing connection may take to flush and drain.
	linger = 10 * time.Second
)

// socket writes to one client without holding up the others.
type socket struct {
	conn net.Conn

	mu      sync.Mutex
	wake    *sync.Cond
	frames  [][]byte
	backlog int
	closing bool
}

func newSocket(conn net.Conn) *socket {
	s := &socket{conn: conn}
	s.wake = sync.NewCond(&s.mu)
	return s
}

// carryOut queues an output, or with a stall limit writes it on the spot.
func (s *socket) carryOut(output Output, stall time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.wake.Signal()
	switch {
	case output.Close:
		s.closing = true
		_ = s.conn.SetDeadline(time.Now().Add(linger))
	case stall > 0:
		_ = s.conn.SetWriteDeadline(time.Now().Add(stall))
		if _, err := s.conn.Write(output.Data); err != nil {
			_ = s.conn.Close()
		}
	case s.backlog > maxBacklog:
		_ = s.conn.Close()
	default:
		s.frames, s.backlog = append(s.frames, output.Data), s.backlog+len(output.Data)
	}
}

func (s *socket) abort() {
	s.carryOut(Output{Close: true}, 0)
	_ = s.conn.Close()
}

// writeAll writes frames until the close, and reports whether the client had gone first.
func (s *socket) writeAll() (brokenPipe bool) {
	for frame := s.take(); frame != nil; frame = s.take() {
		if _, err := s.conn.Write(frame); err != nil {
			return !errors.Is(err, net.ErrClosed)
		}
	}
	if tcp, ok := s.conn.(*net.TCPConn); ok {
		_ = tcp.CloseWrite()
	}
	return false
}

// take waits for a frame, and returns nil once there will be no more.
func (s *socket) take() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.frames) == 0 {
		if s.closing {
			return nil
		}
		s.wake.Wait()
	}
	frame := s.frames[0]
	s.frames, s.backlog = s.frames[1:], s.backlog-len(frame)
	return frame
}
