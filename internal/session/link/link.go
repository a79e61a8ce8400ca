// Package link is a held session's connection to the broker, as a state machine without I/O.
//
// A session and its link know each other only through the interfaces in this file. The session
// keeps what belongs to the device: its owner, its queues, its subscriptions and its will. The link
// keeps what belongs to the broker: the login, receipts, back-off, and how far the broker knows of
// the subscriptions. It also chooses the packet ids, which are stored with the messages in flight.
//
// [Own] is the link that serves one session, under the session's client id. Package sharedlink has
// the other kind. session.Machine joins a session to either.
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
	// Unavailable returns the features that neither the broker nor the link provides to the device.
	Unavailable() upstream.Features
	// Carries reports whether the messages that match a filter come over this link.
	Carries(filter []byte) bool

	// ResumeOffline admits a candidate at once, if the broker is known not to answer and the
	// candidate may resume without it.
	ResumeOffline(Candidate)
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
	// ForgetDelivered says that the device will not get some message that Deliver took.
	ForgetDelivered()
	// ChangeBroker says that the session goes on at a broker that knows nothing of it.
	ChangeBroker(why string)
	// LeaveFilter has the broker forget a subscription that the device may no longer have.
	LeaveFilter(filter []byte)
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
	// It reports whether the device is to get the message.
	Deliver(p *packet.Publish) bool
	// DeliverBody is Deliver for a message that is stored once for several sessions. It returns
	// the key of the row that refers to the body, or 0.
	DeliverBody(p *packet.Publish, body queue.Body) (key uint64)
	// MayPublish is the last word on a stored message. If it refuses, it keeps m as a dead letter.
	MayPublish(m *queue.Message) bool
	// DeadLetter keeps a message that the broker will not take. code is the broker's reason, if it gave one.
	DeadLetter(m *queue.Message, cause *notice.Cause, code packet.Code)
	// LoginRefused says that the broker refuses the stored credentials.
	LoginRefused()
	// Redirected says that the broker sends its clients to another server.
	Redirected(Refusal)
	// FilterTimedOut says that a filter of the device has failed because the broker was away.
	FilterTimedOut()
	// OutageEnded says that the broker was away, and may have lost what the device has told it.
	OutageEnded()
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
	// Vouched reports whether mqttwall has verified it itself.
	Vouched() bool
	// SideID returns a client id that nobody else uses, to try a login under.
	SideID() string

	// KeepAlive returns the one in its CONNECT, in seconds.
	KeepAlive() uint16

	// These four can change while the broker is being asked.

	// IsOwner reports whether it has the identity that the session belongs to.
	IsOwner() bool
	// Known reports whether it has shown the stored credentials.
	Known() bool
	// Eligible reports whether its identity lets it ask for this client id.
	Eligible() bool
	// StartsAnew reports whether admitting it ends the session that is there.
	StartsAnew() bool

	// Displace says that the broker has accepted it with a clean start. It reports whether the
	// earlier owner has something to publish first.
	Displace() bool
	// StandBack ends the login check of one that is no longer eligible. The session refuses it,
	// or has it checked again later.
	StandBack()
	// Unsupported returns why a broker with these properties would refuse it, if it would.
	Unsupported(broker packet.Properties) *Refusal
	// Admit gives it the session. cleanStart says that the broker has discarded the earlier one.
	Admit(cleanStart bool)
	Refuse(Refusal)
}

// Refusal is why a client is turned away.
type Refusal struct {
	// Code is the 5.0 reason.
	Code packet.Code
	// Properties are the broker's Reason String and Server Reference, if it gave any.
	Properties packet.Properties
	// Cause is nil if there is nothing to audit.
	Cause *notice.Cause
}

// Window is the room for publishing that a link shares with all others of its upstream.
type Window interface {
	// Take reports whether one more message may be sent at QoS 1 or 2. If not, the driver has the
	// session advance once it may. replay says that the message was stored while the link was down.
	Take(replay bool) bool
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
	PausedForUpstream    = "no_upstream"
	PausedForRoom        = "shed"
	PausedForSharing     = "shared_filter"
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
	// Resubscribing says that the broker has lost the subscriptions through a login check, and
	// that the device must not be told Session Present until they are back.
	Resubscribing bool
	// Shared says that the link is one for many sessions.
	Shared bool
	// Evicted says that the broker's session is by now that of a device that connects directly.
	Evicted bool
	// OutageSince is zero unless the broker cannot be reached.
	OutageSince time.Time
	// BrokerProperties are what a 5.0 broker last said of itself.
	BrokerProperties packet.Properties
}
