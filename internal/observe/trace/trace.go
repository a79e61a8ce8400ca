// Package trace is how connections are watched, relayed and held alike. Give a Recorder to
// gate.Gate.Watch. While there is none, a frame costs one test of a flag.
package trace

import (
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Recorder is told what happens on connections. Its methods are called from many goroutines,
// among them the socket loops, so they must not block.
type Recorder interface {
	// Watches reports whether a client's events are wanted, its link's included. A connection keeps
	// the answer for its frames until the next call of Watch.
	Watches(client rules.Client) bool
	// Record must copy the event's Topic if it keeps it.
	Record(Event)
}

// Kind says which fields of an Event are set.
type Kind uint8

const (
	// Received is a frame that the validator has judged. It has From, Header and Topic.
	Received Kind = iota + 1
	// Sent is a frame that a held session has made, or one with which the relay replaces a client's
	// SUBSCRIBE, UNSUBSCRIBE or DISCONNECT or their answers. It has the same fields.
	Sent
	// Connected says that the client has been accepted.
	Connected
	// Ended has By and Why.
	Ended
	// Audited has Audit.
	Audited
)

// Event never holds a password or a payload.
type Event struct {
	Kind Kind
	// Conn numbers the connection, as gate.Live.Serial does.
	Conn   uint64
	Client rules.Client
	// Link says of a frame or an end that it was on a connection that mqttwall opened for Client.
	Link bool

	From   validate.Direction
	Header packet.Header
	// Topic is that of a PUBLISH.
	Topic []byte

	By, Why string
	Audit   audit.Record
}
