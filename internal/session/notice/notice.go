// Package notice names what held sessions report to the audit log.
package notice

import (
	"strings"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// Kind says what happened to a message or a session.
type Kind uint8

// The kinds of notice.
const (
	Dropped Kind = iota + 1
	Expired
	DeadLettered
	Denied
	// Changed is a turn in the session's life that an operator may need to know of.
	Changed
)

// Cause is why a notice is given. Operators see its name, which is stable.
type Cause struct {
	Kind   Kind
	Name   string
	Detail string
}

// Sentence gives a clause, such as a cause's detail, its capital and its full stop.
func Sentence(clause string) string {
	return strings.ToUpper(clause[:1]) + clause[1:] + "."
}

// Notice is something for the audit log.
type Notice struct {
	*Cause
	// Topic is that of the messages, if the notice is about some that have the same one.
	Topic string
	Count uint64
	// Code is the broker's reason for a dead letter, if it gave one.
	Code packet.Code
}
