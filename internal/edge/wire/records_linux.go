//go:build !go1.27 && !safetls

package wire

import (
	"bytes"
	"crypto/tls"
	"reflect"
	"unsafe"
)

// A tls.Conn keeps its buffer of unopened records for good, at twice the size of the largest that
// it has met, and has no call to free it. So this file overwrites that private field, rawInput.
// Connections share the room that they are lent, so a crypto/tls that kept a slice of it could
// show one client another's bytes. The file is therefore built only for Go 1.26, whose source has
// been checked (at 1.26.8, the least that go.mod allows). Any newer Go gets records_safe_linux.go.
//
// To allow a new Go version, read every use of rawInput and input in its crypto/tls, and confirm:
//
//  1. Only reading and the handshake use rawInput, and no goroutine of crypto/tls does.
//  2. rawInput holds just the bytes not yet opened, and no other field keeps an offset into it.
//  3. Only input points into it, and input is drained whenever Read returns an error. Handshake
//     messages and errors take copies.
//  4. crypto/tls never hands the buffer on, for example to a pool.
//
// Then raise the bound in the four records*.go files, and test this package with that version,
// with -race, both with and without -tags safetls.

// A build constraint cannot name a patch release, so the field's name and type are checked too.
var recordsField, hasRecordsField = func() (reflect.StructField, bool) {
	field, found := reflect.TypeFor[tls.Conn]().FieldByName("rawInput")
	return field, found && len(field.Index) == 1 && field.Type == reflect.TypeFor[bytes.Buffer]()
}()

// recordsOf returns nil if the buffer cannot be reached.
func recordsOf(c *tls.Conn) *bytes.Buffer {
	if !hasRecordsField {
		return nil
	}
	return (*bytes.Buffer)(unsafe.Add(unsafe.Pointer(c), recordsField.Offset)) //nolint:gosec // the field's type is checked
}

// lendRoom has c read records into room, unless it is in the middle of one.
func lendRoom(c *tls.Conn, room []byte) (lent bool) {
	records := recordsOf(c)
	if records == nil || records.Len() > 0 {
		return false
	}
	*records = *bytes.NewBuffer(room[:0])
	return true
}

// reclaimRoom leaves c only the part of a record that has arrived. All plaintext must have been
// read, since that lies in the same buffer.
func reclaimRoom(c *tls.Conn, lent bool) {
	records := recordsOf(c)
	if records == nil || !lent && records.Len() > 0 {
		return
	}
	*records = *bytes.NewBuffer(append([]byte(nil), records.Bytes()...))
}
