// Package payload tests the form of message payloads, for rules. Its errors go
// to the audit log, so they never quote the payload.
package payload

import (
	"encoding/json"
	"errors"
	"unicode/utf8"

	"github.com/mqttwall/mqttwall/rules"
)

var (
	errNotUTF8 = errors.New("the payload is not UTF-8")
	errNotJSON = errors.New("the payload is not JSON")
	errStopped = errors.New("the test was stopped, as its allowance is spent")
)

// Test accepts payloads of one form. It stops when it has exceeded the allowance.
type Test func(payload []byte, a *rules.Allowance) error

// Check runs the test to its end.
func (t Test) Check(payload []byte) error { return t(payload, nil) }

// UTF8 accepts well-formed UTF-8.
func UTF8(payload []byte, a *rules.Allowance) error {
	if !a.Spend(1 + int64(len(payload)/scannedBytesPerStep)) {
		return errStopped
	}
	if !utf8.Valid(payload) {
		return errNotUTF8
	}
	return nil
}

// JSON accepts one JSON value, which must be UTF-8 (RFC 8259, section 8.1).
func JSON(payload []byte, a *rules.Allowance) error {
	if !a.Spend(1 + int64(len(payload)/parsedBytesPerStep)) {
		return errStopped
	}
	if !json.Valid(payload) || !utf8.Valid(payload) {
		return errNotJSON
	}
	return nil
}
