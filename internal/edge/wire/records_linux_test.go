//go:build !go1.27 && !safetls

package wire

import (
	"crypto/tls"
	"testing"
)

// wantIdleRecords requires that a connection with nothing left to read keeps no buffer.
func wantIdleRecords(t *testing.T, name string, c *tls.Conn) {
	t.Helper()
	if records := recordsOf(c); records == nil || records.Cap() > 0 {
		t.Errorf("%s: crypto/tls keeps its buffer (within reach: %t)", name, records != nil)
	}
}
