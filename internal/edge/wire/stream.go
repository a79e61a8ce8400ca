package wire

import (
	"net"
	"sync"
	"sync/atomic"
)

const (
	minStreamRead = 1 << 10
	maxRead       = 64 << 10
	// streamChunk bounds one blocking write, so that a slow reader's progress is seen.
	streamChunk = 64 << 10
)

// stream is the portable transport: one goroutine reads, and another writes while there is a
// backlog. The Conn's lock guards its fields.
type stream struct {
	conn *Conn
	nc   net.Conn
	turn sync.Mutex // held while the Handler may be called
	wake sync.Cond  // for the reader

	intake *intake // nil if there is no socket to ask
	inRead atomic.Bool

	queued  []byte
	unsent  int // queued, and what the writer has taken
	reading bool
	writing bool
	shutDue bool
}

func newStream(c *Conn, nc net.Conn) *stream {
	s := &stream{conn: c}
	s.nc, s.intake = tapIntake(nc)
	s.wake.L = &c.mu
	go s.readLoop()
	return s
}

func (s *stream) backlog() int { return s.unsent }

func (s *stream) unread() bool {
	if s.intake != nil {
		return s.intake.unread()
	}
	return !s.inRead.Load()
}

func (s *stream) setReading(on bool) {
	s.reading = on
	s.wake.Signal()
}

func (s *stream) schedule() {
	go func() {
		s.turn.Lock()
		defer s.turn.Unlock()
		s.conn.service()
	}()
}

func (s *stream) write(b []byte) {
	s.queued = s.conn.queue(s.queued, b)
	s.unsent += len(b)
	s.startWriter()
}

func (s *stream) closeWrite() {
	s.shutDue = true
	s.startWriter()
}

func (s *stream) close() {
	s.queued, s.shutDue = nil, false
	s.wake.Signal()
	go s.nc.Close() // TLS may block in a farewell
}

func (s *stream) startWriter() {
	if !s.writing {
		s.writing = true
		go s.writeLoop()
	}
}

func (s *stream) readLoop() {
	buf := make([]byte, minStreamRead)
	for limit := s.awaitReading(); limit > 0; limit = s.awaitReading() {
		s.inRead.Store(true)
		n, err := s.nc.Read(buf[:min(len(buf), limit)])
		s.inRead.Store(false)
		s.turn.Lock()
		s.conn.deliver(buf[:n], err)
		s.turn.Unlock()
		switch {
		case err != nil:
			return
		case n == len(buf) && n < maxRead:
			buf = make([]byte, 4*n)
		case n < minStreamRead && len(buf) > 4*minStreamRead:
			buf = make([]byte, minStreamRead)
		}
	}
}

// awaitReading returns how much may be read, or 0 at the end.
func (s *stream) awaitReading() (limit int) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	for !s.reading && !s.conn.done {
		s.wake.Wait()
	}
	if s.conn.done {
		return 0
	}
	return s.conn.readLimit()
}

func (s *stream) writeLoop() {
	for {
		chunk, shut := s.nextChunk()
		if len(chunk) == 0 {
			if shut {
				s.shut()
			}
			return
		}
		_, err := s.nc.Write(chunk)
		s.noteWrite(len(chunk), err)
	}
}

// nextChunk retires the writer when there is nothing left to send.
func (s *stream) nextChunk() (chunk []byte, shut bool) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if len(s.queued) == 0 {
		shut = s.shutDue
		s.queued, s.writing, s.shutDue = nil, false, false
		return nil, shut
	}
	n := min(len(s.queued), streamChunk)
	chunk, s.queued = s.queued[:n], s.queued[n:]
	return chunk, false
}

func (s *stream) noteWrite(n int, err error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if err != nil {
		s.queued, s.unsent = nil, 0
		s.conn.writeFailed()
		return
	}
	s.unsent -= n
	s.conn.wrote(n)
}

// shut half-closes where the connection can. Errors are left to the reader, which meets them too.
func (s *stream) shut() {
	if half, ok := s.nc.(halfCloser); ok {
		_ = half.CloseWrite()
	} else {
		_ = s.nc.Close()
	}
}

type halfCloser interface{ CloseWrite() error }
