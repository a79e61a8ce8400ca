// Package timeline keeps what has happened to each client: its connects, refusals, subscriptions,
// findings and ends. A Log gathers events in memory and appends them to a store.History, which it
// prunes so that every client keeps its share.
package timeline

import (
	"encoding/hex"
	"net/netip"
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Kind is what happened: one of these, or the name of an audit.Event.
type Kind string

// The kinds that the audit log lacks.
const (
	Connected     Kind = "connected"
	Refused       Kind = "refused"
	Ended         Kind = "ended"
	LinkConnected Kind = "link_connected"
	LinkEnded     Kind = "link_ended"
	Subscribed    Kind = "subscribed"
	Unsubscribed  Kind = "unsubscribed"
	// Lost stands for events that could not be kept.
	Lost Kind = "lost"
)

// Event is stored as JSON, and the admin API has the same keys, so none may change.
// It never holds a password or a payload.
type Event struct {
	Time time.Time `json:"time"`
	Kind Kind      `json:"event"`
	// Summary says it all in a sentence or two. It is not stored.
	Summary string `json:"summary,omitempty"`
	// Count is how many occurrences the event stands for, if more than one. Last is when the latest was.
	Count uint64    `json:"count,omitempty"`
	Last  time.Time `json:"last,omitzero"`
	// Node is empty unless the store is shared.
	Node string `json:"node,omitempty"`
	// Connection is the same for a connect, its subscriptions and its end.
	Connection string         `json:"connection,omitempty"`
	Remote     netip.AddrPort `json:"remote,omitzero"`

	Login

	By string `json:"by,omitempty"`
	// TimeUnknown says of an end that it came at some time after Time.
	TimeUnknown bool           `json:"time_unknown,omitempty"`
	TakenOverBy netip.AddrPort `json:"taken_over_by,omitzero"`

	Cause    string      `json:"cause,omitempty"` // a check or a rule
	Action   string      `json:"action,omitempty"`
	WouldBe  string      `json:"would_be,omitempty"`
	From     string      `json:"from,omitempty"`
	Packet   string      `json:"packet,omitempty"`
	Topic    string      `json:"topic,omitempty"` // or a topic filter
	QoS      *packet.QoS `json:"qos,omitempty"`   // as granted
	Offset   *int        `json:"offset,omitempty"`
	Evidence string      `json:"evidence,omitempty"`
	Detail   string      `json:"detail,omitempty"`
}

// Login is what a connect or a refusal tells of the client.
type Login struct {
	Username    string `json:"username,omitempty"`
	Listener    string `json:"listener,omitempty"`
	Upstream    string `json:"upstream,omitempty"`
	Version     string `json:"version,omitempty"`
	Subject     string `json:"certificate_subject,omitempty"`
	Fingerprint string `json:"certificate_fingerprint,omitempty"`

	// Only a connect has the rest. Arrived is when its CONNECT came.
	Arrived    time.Time `json:"arrived,omitzero"`
	Path       string    `json:"path,omitempty"`
	KeepAlive  int       `json:"keep_alive,omitempty"` // in seconds
	CleanStart bool      `json:"clean_start,omitempty"`
	// Resumed says that the broker has told a relayed client, or a link, Session Present.
	Resumed bool `json:"session_present,omitempty"`
}

// The most bytes that an event keeps of what a client chose. They are those of the audit log.
const (
	maxText   = 256
	maxDetail = 1024
)

// Key returns the client id as a timeline is kept under it. Very long ones that begin alike share one.
func Key(clientID string) string { return logging.Clip(logging.BeforeNextField(clientID), maxText) }

// Text returns a topic or a filter as an event keeps it.
func Text(b []byte) string { return logging.Clip(string(b[:min(len(b), maxText+1)]), maxText) }

// bound clips and copies the client's text, which may be a view into a far larger packet.
func (e *Event) bound() {
	e.Username = logging.BeforeNextField(e.Username)
	for _, text := range []*string{&e.Username, &e.Subject, &e.Topic} {
		*text = strings.Clone(logging.Clip(*text, maxText))
	}
	e.Detail = strings.Clone(logging.Clip(e.Detail, maxDetail))
}

// weight is about how much memory the event takes.
func (e *Event) weight() int {
	const fixed = 512
	return fixed + len(e.Username) + len(e.Subject) + len(e.Topic) + len(e.Evidence) + len(e.Detail)
}

// eventOf returns an audit record as an event.
func eventOf(r *audit.Record) Event {
	e := Event{
		Kind: Kind(r.Event), Remote: r.Remote, Cause: r.Check + r.Rule, Action: r.Action, WouldBe: r.WouldBe,
		From: r.From, Packet: r.Packet, Topic: r.Topic, Detail: r.Detail,
	}
	if r.Count > 1 {
		e.Count = r.Count
	}
	if r.Event == audit.Violation && len(r.Evidence) > 0 {
		e.Offset, e.Evidence = new(r.Offset), hex.EncodeToString(r.Evidence)
	}
	if r.Packet == packet.CONNECT.String() && r.Event == audit.Denied && r.Action == "deny" {
		e.Kind = Refused
	}
	if e.class() == refusals {
		e.Login = Login{
			Username: r.Username, Listener: r.Listener, Upstream: r.Upstream, Version: r.Version,
			Subject: r.CertSubject, Fingerprint: r.CertFingerprint,
		}
	}
	return e
}

// class groups the kinds, so that a flood of one class pushes out no other.
type class uint8

const (
	connections class = iota
	// refusals are what a stranger can add to a client's timeline.
	refusals
	subscriptions
	drops
	findings
	// operations are what even the read-only token can add.
	operations
	classes
)

func classOf(kind Kind, packetType, connection string) class {
	switch kind {
	case Connected:
		return connections
	case Kind(audit.Admin):
		return operations
	case Ended:
		if connection == "" {
			return refusals // it left before it was accepted
		}
		return connections
	case Subscribed, Unsubscribed:
		return subscriptions
	case Kind(audit.Dropped), Kind(audit.Expired), Kind(audit.DeadLetter):
		return drops
	case Refused, Kind(audit.Banned):
		return refusals
	}
	if packetType == packet.CONNECT.String() {
		return refusals
	}
	return findings
}

func (e *Event) class() class { return classOf(e.Kind, e.Packet, e.Connection) }

// latest returns when the last of its occurrences was.
func (e *Event) latest() time.Time {
	if e.Last.IsZero() {
		return e.Time
	}
	return e.Last
}

// repeats reports whether e says what earlier says.
func (e *Event) repeats(earlier *Event) bool {
	return e.Kind == earlier.Kind && e.Cause == earlier.Cause && e.Topic == earlier.Topic && e.Action == earlier.Action &&
		e.Detail == earlier.Detail && e.From == earlier.From && e.Packet == earlier.Packet && e.Node == earlier.Node &&
		e.Remote.Addr() == earlier.Remote.Addr() && e.Login == earlier.Login
}

// fold adds e to an earlier event that it repeats, and reports whether there was one. It looks no further
// back than the last connect, end or subscription, so that the order of those stays true.
func fold(events []Event, e *Event) bool {
	const lookBack = 8
	for i := len(events) - 1; i >= max(0, len(events)-lookBack); i-- {
		earlier := &events[i]
		if c := earlier.class(); c == connections || c == subscriptions || earlier.Kind == LinkConnected {
			break
		}
		if e.repeats(earlier) {
			earlier.Count, earlier.Last = max(earlier.Count, 1)+max(e.Count, 1), e.latest()
			return true
		}
	}
	return false
}
