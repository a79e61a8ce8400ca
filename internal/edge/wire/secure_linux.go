package wire

import (
	"crypto/tls"
	"slices"
	"sync"
)

// secure runs crypto/tls from memory to memory. The Conn's lock guards it.
type secure struct {
	tls    *tls.Conn
	shim   *shim
	primed bool // only the loop writes it
}

// maxRecord is the most plaintext in one TLS record.
const maxRecord = 16 << 10

// open appends to dst the plaintext of every record that ciphertext completes. The reply is what
// TLS itself has to say, such as an alert or a key update.
func (s *secure) open(dst, ciphertext []byte) (plain, reply []byte, err error) {
	room := takeScratch()
	defer returnScratch(room)
	defer reclaimRoom(s.tls, lendRoom(s.tls, *room))
	s.shim.in = ciphertext
	for err == nil {
		dst = slices.Grow(dst, maxRecord)
		var n int
		n, err = s.tls.Read(dst[len(dst):cap(dst)])
		dst = dst[:len(dst)+n]
	}
	s.shim.in = nil
	if err == errNoInput { //nolint:errorlint // crypto/tls returns it as it is, on every read
		err = nil
	}
	return dst, s.collect(), err
}

// seal appends the records for plain to dst, so that they all go out in one write.
func (s *secure) seal(dst, plain []byte) ([]byte, error) {
	const overhead = 32 // of a record, at most; the first ones are as short as a kilobyte
	s.shim.out = slices.Grow(dst, len(plain)+(len(plain)/maxRecord+overhead)*overhead)
	_, err := s.tls.Write(plain)
	return s.collect(), err
}

// farewell returns the close_notify alert, if one can still be sent.
func (s *secure) farewell() []byte {
	_ = s.tls.CloseWrite()
	return s.collect()
}

func (s *secure) collect() []byte {
	out := s.shim.out
	s.shim.out = nil
	return out
}

// scratches hold the ciphertext of one full read, with room for the records' overhead.
var scratches = sync.Pool{New: func() any {
	b := make([]byte, 0, maxRead+2*maxRecord)
	return &b
}}

func takeScratch() *[]byte {
	b, _ := scratches.Get().(*[]byte)
	return b
}

func returnScratch(b *[]byte) { scratches.Put(b) }
