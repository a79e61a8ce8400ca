package wire

import (
	"bytes"
	"crypto/tls"
	"reflect"
	"unsafe"
)

// A tls.Conn keeps its buffer of unopened records for good, at twice the size of the largest that
// it has met, and has no call to let go of it. So that field is reached by its name. If a release
// of Go changes its name or type, connections only take more memory, and a test fails.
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
