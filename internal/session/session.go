package session

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Session is the state kept under one client id. Its parts point at it, so it must not be copied.
type Session struct {
	clientID  string
	settings  Settings
	clock     clock.Clock
	out       outbox.Outbox
	link      link.Link
	storeFull bool

	phase  phase
	stopBy time.Time // zero unless stopping

	// What is stored.
	record             row.Tracked[record]
	credentials        storedCredentials
	toDevice, toBroker queue.Queue
	receipts           queue.Receipts // for the device's QoS 2 messages
	subscriptions      subscription.Set
	deadLetters        row.Tracked[uint64] // how many this session has made

	requests  subscription.Requests
	candidate *candidate // nil unless a client is being admitted
	device    *device    // nil unless the phase is connected
}

func (s *Session) init(clientID string, sealer Sealer, lastBrokerID packet.ID) {
	s.clientID = clientID
	s.credentials.sealer = sealer
	s.toDevice = queue.New(store.ToDevice, &s.clock, &s.out, 0)
	s.toBroker = queue.New(store.ToBroker, &s.clock, &s.out, lastBrokerID)
	s.receipts = queue.NewReceipts(row.DeviceReceipt, &s.out)
	s.subscriptions = subscription.NewSet(&s.out)
	s.requests = subscription.NewRequests(&s.subscriptions)
}

func (s *Session) configure(settings Settings) {
	s.settings = settings
	limits := queue.Limits{MaxMessages: settings.MaxMessages, MaxBytes: settings.MaxBytes}
	s.toBroker.SetLimits(limits)
	limits.MaxAge, limits.DropOldest = settings.MaxAge, !settings.DropNewest
	s.toDevice.SetLimits(limits)
	s.subscriptions.SetLimit(settings.MaxSubscriptions)
}

// SetStoreFull says whether the store has room for new messages.
func (s *Session) SetStoreFull(full bool) { s.storeFull = full }

// SetFrugal says whether the node is short of memory. The session then keeps little in it, apart
// from single messages that are under way.
func (s *Session) SetFrugal(frugal bool) { s.out.Frugal = frugal }

func (s *Session) advance(now time.Time) {
	s.clock.Set(now)
	if s.candidate != nil {
		s.candidate.advance()
	}
	if s.phase.exists() {
		if s.device != nil {
			s.device.watch()
		}
		s.advanceLifetime()
		s.link.ServeRequests()
		s.link.Advance()
		if s.record.Get().Moving && s.link.Status().State.Connected() {
			s.record.Edit().Moving = false
		}
		s.sendMessages()
		s.advanceDeparture()
	}
	if c := s.candidate; c != nil && c.standsBack {
		c.advance() // what it waits for may have just been sent
	}
	s.removeIfVacant()
}

func (s *Session) deadline() time.Time {
	next := s.link.Deadline()
	if c := s.candidate; c != nil && c.standsBack && c.patience.After(s.clock.Now()) {
		next = clock.Earliest(next, c.patience)
	}
	if !s.phase.exists() {
		return next
	}
	if s.device != nil {
		next = clock.Earliest(next, s.device.deadline())
	}
	return clock.Earliest(next, s.lifetimeDeadline(), s.toDevice.TrimDeadline(), s.stopDeadline())
}

func (s *Session) sendMessages() {
	d := s.device
	if d != nil {
		d.sender().Send()
	}
	if s.toDevice.Trim(); s.toDevice.TakeDropped() {
		s.link.ForgetDelivered()
	}
	if d == nil || d.sender().Blocked() {
		s.toDevice.Economise()
	}
	s.link.Publish()
	if d == nil {
		return
	}
	// Sending QoS 0 makes room at once, with no acknowledgement to come.
	for more := d.takeParked(); more; {
		more = s.link.Publish() && d.takeParked()
	}
	if !d.silence.Reading() {
		d.silence.SetReading(d.mayRead(), s.clock.Now())
	}
}

// queueForBroker stores a message toward the broker, whatever the limits.
func (s *Session) queueForBroker(m *queue.Message) {
	s.toBroker.Push(m, s.link.Status().State.Connected())
}

func (s *Session) queue(table store.Table) *queue.Queue {
	if table == store.ToBroker {
		return &s.toBroker
	}
	return &s.toDevice
}
