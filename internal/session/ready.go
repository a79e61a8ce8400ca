package session

import (
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// ConnID names one of a session's connections, to a device or to the broker.
type ConnID uint64

// Ready is what a session asks of its driver. Changes and Remove are committed
// first; only then are the actions carried out, in order, and the notices audited.
type Ready struct {
	Changes []store.Change
	// Remove deletes the session from the store. The machine takes no more events.
	Remove  bool
	Actions []Action
	Notices []Notice
	// Resent counts the packets among the actions that are sent again.
	Resent int
}

// Action is a Send, Close, Dial, Accept, Relay, Refusal or Load.
type Action interface{ isAction() }

// Send writes whole frames to a connection. If that has ended, they are dropped.
type Send struct {
	Conn   ConnID
	Frames []byte
}

// Close ends a connection once all that was sent to it is written. The session
// has forgotten it already.
type Close struct {
	Conn ConnID
	Why  string
	// ByPeer says that the other end said goodbye first.
	ByPeer bool
	// Silent says that the device has outstayed its keep-alive.
	Silent bool
}

// Dial opens a connection to the broker and sends Connect. Within a bounded
// time the driver answers with Connected or DialFailed.
type Dial struct {
	Conn    ConnID
	Connect packet.Connect
	Client  rules.Client
	Origin  upstream.Origin
	// Background dials count toward the upstream's cap; for the others a device waits.
	Background bool
}

// Accept says that a candidate is now the session's device. Its CONNACK follows.
type Accept struct{ Conn ConnID }

// Relay says that a candidate has no session here, and is to be relayed.
type Relay struct{ Conn ConnID }

// Refusal turns a candidate away: it is sent Connack and closed.
type Refusal struct {
	Conn    ConnID
	Connack []byte
	// Cause is audited in the candidate's name. It is nil if mqttwall is merely stopping.
	Cause *Cause
}

// Load reads rows of a queue. The driver answers with Loaded, and tries until it can.
type Load struct{ Rows store.Range }

func (Send) isAction()    {}
func (Close) isAction()   {}
func (Dial) isAction()    {}
func (Accept) isAction()  {}
func (Relay) isAction()   {}
func (Refusal) isAction() {}
func (Load) isAction()    {}

// outbox collects the next Ready.
type outbox struct {
	ready Ready
	size  int // of all that was stored or sent
	// These rows are written once per Ready, however often they changed.
	recordChanged, progressChanged, replayChanged bool
}

func (o *outbox) put(table store.Table, key uint64, value []byte) {
	const overhead = 48
	o.size += len(value) + overhead
	o.ready.Changes = append(o.ready.Changes, store.Change{Table: table, Key: key, Value: value})
}

func (o *outbox) delete(table store.Table, key uint64) {
	o.put(table, key, nil)
}

func (o *outbox) do(a Action) {
	o.ready.Actions = append(o.ready.Actions, a)
}

func (o *outbox) flush(p *peer) {
	if len(p.out) > 0 {
		o.do(Send{Conn: p.conn, Frames: p.out})
		p.out = nil
	}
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

// Work returns what the next Ready would hold.
func (s *Session) Work() Work {
	o := &s.outbox
	stores := len(o.ready.Changes) > 0 || o.ready.Remove || o.recordChanged || o.progressChanged || o.replayChanged
	sends := len(o.ready.Actions) > 0 || len(o.ready.Notices) > 0 || o.ready.Remove || o.size >= maxUncommitted ||
		s.device != nil && len(s.device.out) > 0 || s.link != nil && len(s.link.out) > 0
	switch {
	case stores && sends:
		return StoreAndSend
	case stores:
		return StoreOnly
	case sends:
		return SendOnly
	}
	return NoWork
}

// Ready hands over all that the session has asked for since the last call.
func (s *Session) Ready() Ready {
	if s.device != nil {
		s.outbox.flush(&s.device.peer)
	}
	if s.link != nil {
		s.outbox.flush(&s.link.peer)
	}
	s.saveChangedRows()
	ready := s.outbox.ready
	s.outbox = outbox{}
	return ready
}
