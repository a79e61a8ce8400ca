// Package trace shows live what happens on connections, relayed and held alike. The gate gives its
// events to a Recorder. Taps is one, and turns them into lines for each trace that is running.
// While none runs, a frame costs one test of a flag.
package trace

import (
	"net/netip"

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
	// Record must copy what it keeps of the event's Frame and Topic.
	Record(Event)
}

// Kind says which fields of an Event are set.
type Kind uint8

const (
	// Received is a frame that the validator has judged. It has From, Header, Frame, Topic and Verdict.
	Received Kind = iota + 1
	// Sent is a frame that mqttwall writes in the name of From. It has From, Header and Frame.
	Sent
	// Connected says that the client has been accepted.
	Connected
	// Ended has By and Why.
	Ended
	// Audited has Audit.
	Audited
)

// Verdict is what the validator has made of a frame.
type Verdict string

// The verdicts. All but Valid are followed by an Audited event that says why.
const (
	Valid    Verdict = "valid"
	Logged   Verdict = "log"
	Repaired Verdict = "repair"
	Dropped  Verdict = "drop"
	Closed   Verdict = "close"
)

// VerdictOn returns the Verdict on a frame that has been judged.
func VerdictOn(f *validate.Frame) Verdict {
	switch {
	case f.Verdict == validate.Close:
		return Closed
	case f.Verdict == validate.Drop:
		return Dropped
	case len(f.Violations) == 0:
		return Valid
	case f.Rewritten:
		return Repaired
	}
	return Logged
}

// Event is one thing that has happened on a connection.
type Event struct {
	Kind Kind
	// Conn numbers the connection, as gate.Live.Serial does.
	Conn   uint64
	Client rules.Client
	// Remote is not set on a link.
	Remote netip.AddrPort
	// Link says of a frame or an end that it was on a connection that mqttwall opened for Client.
	Link bool

	From    validate.Direction
	Header  packet.Header
	Version packet.Version
	// Frame may hold a password or a payload. It is nil if its fields cannot be told apart for sure.
	Frame []byte
	// Topic is that of a PUBLISH, with its alias resolved.
	Topic   []byte
	Verdict Verdict

	By, Why string
	Audit   audit.Record
}

// shared reports whether the client stands for a shared link, which has no address.
func shared(client *rules.Client) bool { return !client.Addr.IsValid() && client.Listener == "" }
