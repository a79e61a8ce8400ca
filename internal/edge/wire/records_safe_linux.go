//go:build go1.27 || safetls

package wire

import "crypto/tls"

// This variant leaves crypto/tls its own buffer of records, which costs only memory. It serves
// every Go version that has not been checked as records_linux.go describes.

func lendRoom(*tls.Conn, []byte) (lent bool) { return false }

func reclaimRoom(*tls.Conn, bool) {}
