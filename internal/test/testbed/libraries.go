package testbed

import "fmt"

// Message is what a client library sends or received.
type Message struct {
	Topic   string `json:"topic"`
	Payload string `json:"payload"`
	QoS     byte   `json:"qos"`
	Retain  bool   `json:"retain"`
	Dup     bool   `json:"dup"`
}

// RefusedError is a CONNACK that turned a client library away.
type RefusedError struct {
	Code  byte // as on the wire, so its meaning depends on the version
	cause error
}

func (e *RefusedError) Error() string { return fmt.Sprintf("CONNACK %#x: %v", e.Code, e.cause) }
func (e *RefusedError) Unwrap() error { return e.cause }
