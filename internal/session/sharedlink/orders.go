package sharedlink

import (
	"bytes"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/outbox"
)

// Order is something that a Port asks of its hub. It is an action of the session, so the driver gives
// it to Hub.Take once all that the session has stored before is committed.
type Order struct {
	outbox.OtherAction

	// To is the hub that it is meant for.
	To   Host
	what order
}

// Host is the driver's handle on a Hub.
type Host interface {
	// Status returns that of the hub, as of its last event.
	Status() *Status
}

type order interface {
	apply(*Hub, *Member)
}

// Joins reports whether the session asks to become a member, for which the driver needs a new Member.
func (o Order) Joins() bool {
	_, joins := o.what.(join)
	return joins
}

// Take carries an order out.
func (h *Hub) Take(now time.Time, from *Member, o Order) {
	h.clock.Set(now)
	o.what.apply(h, from)
}

// join has from set if the session may have missed messages since it was a member on another node.
type join struct {
	filters   [][]byte
	connected bool
	from      *Record
}

func (o join) apply(h *Hub, m *Member) {
	h.router.members++
	m.connected, m.index = o.connected, &h.router.index
	if o.from != nil {
		m.index = h.arrivals.await(m, o.from)
	}
	for _, f := range o.filters {
		m.index.add(m, f)
	}
}

type changeFilter struct {
	filter []byte
	active bool
}

func (o changeFilter) apply(_ *Hub, m *Member) {
	switch {
	case m.index == nil:
	case o.active:
		m.index.add(m, o.filter)
	default:
		m.index.remove(m, o.filter)
		m.cancelAsks(func(a *ask) bool { return bytes.Equal(a.question.filter, o.filter) })
	}
}

type presence struct{ connected bool }

func (o presence) apply(_ *Hub, m *Member) { m.connected = o.connected }

type askRetained struct{ filter []byte }

func (o askRetained) apply(h *Hub, m *Member) {
	if m.index != nil {
		h.retained.ask(m, o.filter)
	}
}

// recall takes back the messages that the session has lent, to publish them another way.
type recall struct{ clientID string }

func (o recall) apply(h *Hub, m *Member) { h.publisher.recall(o.clientID, m) }

// part ends a membership in good order: at once, or once the receiver has caught up.
type part struct{ whenCaughtUp bool }

func (o part) apply(h *Hub, m *Member) {
	if o.whenCaughtUp {
		h.router.nextToPart = append(h.router.nextToPart, m)
	} else {
		h.part(m)
	}
}

func (h *Hub) part(m *Member) {
	mail := Mail{kind: parted}
	// One that has yet to catch up is still where it was on the other node.
	if m.index == &h.router.index && h.settings.Recent > 0 && h.phase != inactive {
		mail.position = new(h.recent.position())
	}
	h.router.post(m, mail)
	h.Leave(m)
}

// Leave ends a membership without a word. The session's QoS 0 messages still go out.
func (h *Hub) Leave(m *Member) {
	if m.index != nil {
		m.moveTo(nil)
		m.cancelAsks(func(*ask) bool { return true })
		h.router.members--
	}
}

// hasLeft is for what a member has left behind in the hub.
func (m *Member) hasLeft() bool { return m.index == nil }
