//go:build go1.27 || safetls

package wire

import (
	"bytes"
	"crypto/tls"
	"slices"
	"testing"
	"unsafe"
)

// wantIdleRecords requires that lending and reclaiming change no byte of a tls.Conn.
func wantIdleRecords(t *testing.T, name string, c *tls.Conn) {
	t.Helper()
	fields := unsafe.Slice((*byte)(unsafe.Pointer(c)), unsafe.Sizeof(*c))
	before := slices.Clone(fields)
	lent := lendRoom(c, make([]byte, maxRecord))
	reclaimRoom(c, lent)
	if lent || !bytes.Equal(fields, before) {
		t.Errorf("%s: the tls.Conn was written to (room lent: %t)", name, lent)
	}
}
