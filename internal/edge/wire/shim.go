package wire

import (
	"net"
	"time"
)

// Wrap prepares a TCP connection to carry TLS that a Driver can poll. The result behaves like tcp
// until the TLS connection on top of it is attached.
func Wrap(tcp *net.TCPConn) net.Conn { return &shim{Conn: tcp} }

// shim lies below a tls.Conn. Once detached it does no I/O: it hands crypto/tls the ciphertext
// that the poller has read, and collects the ciphertext that the poller is to send.
type shim struct {
	net.Conn
	intake   *intake // only below a stream
	detached bool
	in, out  []byte
	meter    func(n int) error
}

// Meter has each read of wrapped, which is from Wrap, reported to meter until stop is called. An
// error from meter is the read's.
func Meter(wrapped net.Conn, meter func(n int) error) (stop func()) {
	s, _ := wrapped.(*shim)
	s.meter = meter
	return func() { s.meter = nil }
}

func (s *shim) Read(p []byte) (int, error) {
	if s.intake != nil {
		s.intake.await()
	}
	if !s.detached {
		n, err := s.Conn.Read(p)
		if s.meter != nil && err == nil {
			err = s.meter(n)
		}
		return n, err
	}
	if len(s.in) == 0 {
		return 0, errNoInput
	}
	n := copy(p, s.in)
	s.in = s.in[n:]
	return n, nil
}

func (s *shim) Write(p []byte) (int, error) {
	if !s.detached {
		return s.Conn.Write(p)
	}
	s.out = append(s.out, p...)
	return len(p), nil
}

// CloseWrite keeps the TCP connection's half-close within reach.
func (s *shim) CloseWrite() error { return s.tcp().CloseWrite() }

func (s *shim) tcp() *net.TCPConn {
	tcp, _ := s.Conn.(*net.TCPConn) // Wrap takes nothing else
	return tcp
}

// SetWriteDeadline is called by crypto/tls around its closing alert.
func (s *shim) SetWriteDeadline(t time.Time) error {
	if s.detached {
		return nil
	}
	return s.Conn.SetWriteDeadline(t)
}

// errNoInput is temporary, which makes crypto/tls keep a partial record and stay usable.
var errNoInput net.Error = noInputError{}

type noInputError struct{}

func (noInputError) Error() string   { return "no input yet" }
func (noInputError) Timeout() bool   { return true }
func (noInputError) Temporary() bool { return true }
