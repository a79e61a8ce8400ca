// Package outbox is how a state machine acts without doing I/O: it collects the rows to store and
// the actions to take, and its driver fetches them as a Ready.
package outbox

import (
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Ready is what a machine asks of its driver. Changes and Remove are committed
// first; only then are the actions carried out, in order, and the notices audited.
type Ready struct {
	Changes []store.Change
	// Remove deletes the session from the store. The machine takes no more events.
	Remove  bool
	Actions []Action
	Notices []notice.Notice
	Counts  Counts
}

// Stores returns the bytes of the changes.
func (r *Ready) Stores() (bytes int) {
	for _, change := range r.Changes {
		bytes += len(change.Value)
	}
	return bytes
}

// Sends returns the bytes of the frames.
func (r *Ready) Sends() (bytes int) {
	for _, action := range r.Actions {
		if send, ok := action.(Send); ok {
			bytes += len(send.Frames)
		}
	}
	return bytes
}

// Work is what the next Ready holds.
type Work uint8

const (
	// NoWork means that there is no Ready to take.
	NoWork Work = iota
	// SendOnly needs no commit.
	SendOnly
	// StoreOnly keeps nobody waiting, so it may wait for company.
	StoreOnly
	// StoreAndSend has actions that wait for a commit.
	StoreAndSend
)

// Action is a Send, Close, Dial, Accept, Relay, Refusal or Load, or a type that embeds OtherAction.
type Action interface{ isAction() }

// OtherAction makes a type of another package an Action.
type OtherAction struct{}

// Send writes whole frames to a connection. If that has ended, they are dropped.
type Send struct {
	Conn   ConnID
	Frames []byte
	// Exchanges has an entry for each PUBLISH at QoS 1 or 2 among the frames, in
	// order, so that the driver need not parse them to know which answers are owed.
	Exchanges []Exchange
}

// Exchange is the part of a PUBLISH that its acknowledgement is matched with.
type Exchange struct {
	ID  packet.ID
	QoS packet.QoS
	Dup bool
}

// Close ends a connection once all that was sent to it is written. The machine
// has forgotten it already.
type Close struct {
	Conn ConnID
	Why  string
	// ByPeer says that the other end said goodbye first.
	ByPeer bool
	// Silent says that the device has outstayed its keep-alive, or that the broker has stopped answering.
	Silent bool
}

// Dial opens a connection to the broker and sends Connect. Within a bounded
// time the driver answers with Connected or DialFailed.
type Dial struct {
	Conn    ConnID
	Connect packet.Connect
	Client  rules.Client
	Origin  upstream.Origin
	// AsUpstream says that the driver is to put the upstream's login into Connect.
	AsUpstream bool
	// Extra says that the broker would not get this connection without mqttwall: it is a link that
	// reconnects, or a login under a side id. These count toward the upstream's cap on dials.
	Extra bool
	// Screening says that it is under a side id.
	Screening bool
	// ForClient says that a client cannot be served without it. If the broker is
	// full, the driver may close an absent device's link to make room.
	ForClient bool
	// OnSide says that it only asks about a login, on a shared link's side connection. The driver closes it.
	OnSide bool
}

// Accept says that a candidate is now the session's device. Its CONNACK follows.
type Accept struct{ Conn ConnID }

// Relay says that a candidate has no session here, and is to be relayed.
type Relay struct{ Conn ConnID }

// Refusal turns a candidate away.
type Refusal struct {
	Conn ConnID
	// Code is the 5.0 reason, whatever version the candidate speaks.
	Code packet.Code
	// Properties are the broker's Reason String and Server Reference, if it gave any.
	Properties packet.Properties
	// Cause is audited in the candidate's name. It is nil if mqttwall is merely stopping.
	Cause *notice.Cause
}

// Load reads rows of a queue. The driver answers with Loaded, and tries until it can.
type Load struct{ Rows store.Range }

func (OtherAction) isAction() {}
func (Send) isAction()        {}
func (Close) isAction()       {}
func (Dial) isAction()        {}
func (Accept) isAction()      {}
func (Relay) isAction()       {}
func (Refusal) isAction()     {}
func (Load) isAction()        {}
