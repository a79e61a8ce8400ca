// Package link is a held session's connection to the broker, as a state machine without I/O.
//
// A session and its link know each other only through the interfaces in this file. The session
// keeps what belongs to the device: its owner, its queues, its subscriptions and its will. The link
// keeps what belongs to the broker: the login, receipts, back-off, and how far the broker knows of
// the subscriptions. It also chooses the packet ids, which are stored with the messages in flight.
//
// [Own] is the link that serves one session, under the session's client id. session.Machine
// joins the two. A link that many sessions share would give each of them a Link, and needs its own
// counterpart of the Machine.
package link

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Link is a session's way to the broker. Its methods may call the Session back before they return.
type Link interface {
	Status() Status

	// CheckLogin finds out whether the broker accepts a candidate. The session calls it whenever it
	// advances, until the link has admitted or refused the candidate.
	CheckLogin(Candidate)
	// CancelLoginCheck says that the candidate has been refused.
	CancelLoginCheck()
	// UseLogin says how to log in from now on. With nil, the link stays down.
	UseLogin(*Login)

	// ServeRequests answers the device's requests that need not, or can no longer, wait for the broker.
	ServeRequests()
	// Advance connects, subscribes and watches the connection, as far as that is due.
	Advance()
	// Deadline returns when the session has to advance next for the link's sake.
	Deadline() time.Time

	// Publish sends from the queue toward the broker, and reports whether the link publishes at present.
	Publish() bool
	// Bypass sends a QoS 0 message without storing it, and reports whether that was possible.
	Bypass(*packet.Publish) bool
	// Unpause lifts a pause that dead letters have caused.
	Unpause()

	// Close says goodbye, and leaves the broker's session as it is.
	Close(why string, properties packet.Properties)
	// DiscardSession forgets all that the next session under this client id must not inherit.
	DiscardSession()
}

// Session is what a link knows of the session that it serves.
type Session interface {
	Situation() Situation
	// Owner returns the client as it last connected, and from where.
	Owner() (rules.Client, upstream.Origin)
	// Candidate returns the client that waits to be admitted, or nil.
	Candidate() Candidate

	// ToBroker returns the messages to publish. The link finishes those that the broker has taken.
	ToBroker() *queue.Queue
	Subscriptions() *subscription.Set
	Requests() *subscription.Requests

	// Deliver takes a message from the broker, which the link has acknowledged. p is not kept.
	Deliver(p *packet.Publish)
	// DeadLetter keeps a message that the broker will not take. code is the broker's reason, if it gave one.
	DeadLetter(m *queue.Message, cause *notice.Cause, code packet.Code)
	// LoginRefused says that the broker refuses the stored credentials.
	LoginRefused()
	// ForgottenByBroker says that the broker has discarded its side of an ended session.
	ForgottenByBroker()
}

// Situation is how a session stands, as far as its link acts on that.
type Situation struct {
	// Exists says that the session has an owner and is not over.
	Exists bool
	// Ended says that only the session's debts to the broker remain.
	Ended           bool
	Stopping        bool
	DeviceConnected bool
	HasWill         bool
	StoreFull       bool
}

// Candidate is a client that asks for the session, as the login check sees it.
type Candidate interface {
	// Login returns how to ask the broker about it.
	Login() *Login
	Identity() (rules.Client, upstream.Origin)
	// SideID returns a client id that nobody else uses, to try a login under.
	SideID() string

	// These three can change while the broker is being asked.

	// Known reports whether it has shown the stored credentials.
	Known() bool
	// Eligible reports whether its identity lets it ask for this client id.
	Eligible() bool
	// StartsAnew reports whether admitting it ends the session that is there.
	StartsAnew() bool

	// Admit gives it the session. cleanStart says that the broker has discarded the earlier one.
	Admit(cleanStart bool)
	// Refuse turns it away with a 5.0 reason.
	Refuse(code packet.Code, cause *notice.Cause)
}

// State is how far a link has come.
type State uint8

const (
	// Off wants no connection: the link is paused, or the session has no use for it.
	Off State = iota
	// Down is being dialled, or waits for its next attempt.
	Down
	// Restoring is connected, and subscribes again.
	Restoring
	// Waiting has its subscriptions, and publishes nothing until the upstream's other links have theirs.
	Waiting
	// Up carries traffic both ways.
	Up
)

// Connected reports whether the broker has accepted the link.
func (s State) Connected() bool { return s >= Restoring }

// Why a link that is not connected does not dial. Operators see these names.
const (
	PausedForCredentials = "credentials"
	PausedForEvictions   = "evicted"
	PausedForDeadLetters = "dead_letters"
	PausedForStore       = "store_full"
)

// Status describes a link.
type Status struct {
	State State
	// Paused is one of the reasons above, or empty.
	Paused string
	// Wanted says that the link will connect, though perhaps after a pause.
	Wanted bool
	// Dialling says that the broker has yet to answer a CONNECT.
	Dialling bool
	// Checking says that a login check is under way.
	Checking bool
	// BrokerAway says that there is no connection, nor one about to come.
	BrokerAway bool
	// Evicted says that the broker's session is by now that of a device that connects directly.
	Evicted bool
	// OutageSince is zero unless the broker cannot be reached.
	OutageSince time.Time
	// BrokerProperties are what a 5.0 broker last said of itself.
	BrokerProperties packet.Properties
}
