// Package session is the state machine of one held session: the server toward a
// device, and a client, the link, toward the broker. It does no I/O and reads no
// clock.
//
// Its driver feeds it events, calls Advance after each batch of them and at
// Deadline, and then takes a Ready. The driver must commit a Ready's changes
// before it carries out any of its actions, and must be done with one Ready
// before it takes the next. That one rule is what keeps mqttwall from
// acknowledging anything that is not on disk.
package session

import (
	"math/rand/v2"
	"time"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// maxUncommitted is how many bytes a session takes in before it waits for the store.
const maxUncommitted = 1 << 20

// Sealer encrypts stored credentials.
type Sealer interface {
	Seal(plain, context []byte) []byte
	Open(sealed, context []byte) ([]byte, error)
}

// Session is the state kept under one client id. It is not safe for concurrent use.
type Session struct {
	clientID string
	settings Settings
	sealer   Sealer
	jitter   rand.PCG
	now      time.Time

	exists  bool // the broker has accepted an owner, and the session is not over
	removed bool
	record  record
	login   *login // nil if there is none that the broker would accept
	// loginSealed says that the stored credentials did not open.
	loginSealed bool

	toDevice, toBroker   queue
	fromDevice, fromLink receipts
	subscriptions        subscriptions
	requests             []*request
	replay               replay
	deadLetters          uint64 // how many this session has made

	candidate *candidate
	device    *device
	link      *link
	dial      *dial
	retry     retry

	storeFull bool
	stopBy    time.Time // zero unless stopping
	lastConn  ConnID
	outbox    outbox
}

// New returns the machine for a client id that has no session yet. The first
// event must be Arrive. seed varies the link's back-off and its first packet id.
func New(clientID string, settings Settings, sealer Sealer, seed uint64) *Session {
	s := &Session{
		clientID:   clientID,
		settings:   settings,
		sealer:     sealer,
		toDevice:   newQueue(store.ToDevice),
		toBroker:   newQueue(store.ToBroker),
		fromDevice: receipts{kind: rowDeviceReceipt},
		fromLink:   receipts{kind: rowLinkReceipt},
	}
	s.jitter.Seed(seed, seed)
	// An adopted session may hold unreleased ids, most likely low ones, and the
	// broker would take a new QoS 2 under one of them for a duplicate.
	s.toBroker.lastID = packet.ID(seed >> 48)
	return s
}

// Configure replaces the settings.
func (s *Session) Configure(settings Settings) {
	s.settings = settings
}

// Wants reports whether the driver may feed the session frames from conn. While
// it may not, it stops reading that connection.
func (s *Session) Wants(conn ConnID) bool {
	switch {
	case s.outbox.size >= maxUncommitted:
		return false
	case s.device != nil && s.device.conn == conn:
		return !s.deviceBacklogged()
	default:
		return s.link != nil && s.link.conn == conn
	}
}

// Receive takes one whole frame that has passed the validator. For a PUBLISH,
// topic is its topic with any alias resolved. Neither is kept.
func (s *Session) Receive(now time.Time, conn ConnID, frame, topic []byte) {
	s.now = now
	kind := packet.Type(frame[0] >> 4)
	switch {
	case s.device != nil && s.device.conn == conn:
		s.device.heard = now
		if err := s.fromDeviceFrame(kind, frame, topic); err != nil {
			s.closeDevice(packet.ProtocolError, "it sent a packet that the session cannot use: "+err.Error())
		}
	case s.link != nil && s.link.conn == conn:
		s.link.heard = now
		if err := s.fromBrokerFrame(kind, frame, topic); err != nil {
			s.breakLink("the broker sent a packet that the session cannot use: " + err.Error())
		}
	}
}

// Discard acknowledges a PUBLISH that the validator has dropped.
func (s *Session) Discard(now time.Time, conn ConnID, qos packet.QoS, id packet.ID) {
	s.now = now
	switch {
	case s.device != nil && s.device.conn == conn:
		s.device.heard = now
		s.offer(offer{qos: qos, id: id})
	case s.link != nil && s.link.conn == conn:
		s.link.acknowledge(qos, id, packet.Success)
	}
}

// Heard counts a device as not silent until t: part of a frame has come from it,
// or the driver will not read it before then.
func (s *Session) Heard(conn ConnID, t time.Time) {
	if d := s.device; d != nil && d.conn == conn && t.After(d.heard) {
		d.heard = t
	}
}

// Congested says whether conn has so much unsent that it should get no more messages.
func (s *Session) Congested(conn ConnID, congested bool) {
	if p := s.peer(conn); p != nil {
		p.congested = congested
	}
}

// Closed says that the other end, or the network, has ended a connection.
func (s *Session) Closed(now time.Time, conn ConnID) {
	s.now = now
	switch {
	case s.device != nil && s.device.conn == conn:
		s.detachDevice()
	case s.link != nil && s.link.conn == conn:
		s.linkHungUp()
	case s.candidate != nil && s.candidate.conn == conn:
		s.candidate.gone = true
	case s.candidate != nil && s.candidate.successor != nil && s.candidate.successor.conn == conn:
		s.candidate.successor = nil
	}
}

// Abort ends a connection for a cause of the driver's, such as a violation. A
// 5.0 device is told code, and its will becomes due.
func (s *Session) Abort(now time.Time, conn ConnID, code packet.Code, why string) {
	s.now = now
	switch {
	case s.device != nil && s.device.conn == conn:
		s.closeDevice(code, why)
	case s.link != nil && s.link.conn == conn:
		s.breakLink(why)
	}
}

// SetStoreFull says whether the store has room for new messages.
func (s *Session) SetStoreFull(full bool) {
	s.storeFull = full
}

// Advance does all that is due at now, and sends what can be sent.
func (s *Session) Advance(now time.Time) {
	s.now = now
	s.advanceAdmission()
	if s.exists {
		s.advanceDevice()
		s.advanceLifetime()
		s.advanceRequests()
		s.advanceLink()
		s.advanceQueues()
		s.advanceDeparture()
	}
	if !s.exists && s.candidate == nil && s.dial == nil && !s.removed {
		s.removed = true
		s.outbox.ready.Remove = true
	}
}

// Deadline returns when Advance has to be called next, or zero if nothing waits for time.
func (s *Session) Deadline() time.Time {
	next := s.admissionDeadline()
	if !s.exists {
		return next
	}
	for _, t := range [...]time.Time{
		s.deviceDeadline(), s.lifetimeDeadline(), s.requestDeadline(), s.linkDeadline(), s.ageDeadline(), s.stopDeadline(),
	} {
		next = earlier(next, t)
	}
	return next
}

func (s *Session) peer(conn ConnID) *peer {
	switch {
	case s.device != nil && s.device.conn == conn:
		return &s.device.peer
	case s.link != nil && s.link.conn == conn:
		return &s.link.peer
	}
	return nil
}

func (s *Session) nextConn() ConnID {
	s.lastConn++
	return s.lastConn
}

// due reports whether a deadline is set and has come.
func (s *Session) due(deadline time.Time) bool {
	return !deadline.IsZero() && !s.now.Before(deadline)
}

// earlier returns the earlier of two deadlines, where zero means none.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
