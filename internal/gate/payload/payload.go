// Package payload tests the form of message payloads, for rules. Its errors go
// to the audit log, so they never quote the payload.
package payload

import (
	"encoding/json"
	"errors"
	"unicode/utf8"
)

var (
	errNotUTF8 = errors.New("the payload is not UTF-8")
	errNotJSON = errors.New("the payload is not JSON")
)

// UTF8 accepts well-formed UTF-8.
func UTF8(payload []byte) error {
	if !utf8.Valid(payload) {
		return errNotUTF8
	}
	return nil
}

// JSON accepts one JSON value, which must be UTF-8 (RFC 8259, section 8.1).
func JSON(payload []byte) error {
	if !json.Valid(payload) || !utf8.Valid(payload) {
		return errNotJSON
	}
	return nil
}
