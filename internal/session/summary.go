package session

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Summary is a session as an operator sees it.
type Summary struct {
	Owner rules.Client
	// Away is since when the device is away; zero while it is connected.
	Away time.Time
	// Ended is when the session ended, if only its debts to the broker remain.
	Ended     time.Time
	Releasing bool
	Link      LinkState
	// Paused is why no link is dialled: "credentials", "evicted", "dead_letters", "store_full", or empty.
	Paused             string
	OutageSince        time.Time
	HasWill            bool
	Subscriptions      int
	ToDevice, ToBroker Backlog
	// DeadLetters is how many the session has ever made.
	DeadLetters uint64
}

// Backlog describes one queue.
type Backlog struct {
	Messages, InFlight int
	Bytes              int64
	// Oldest is no later than when the oldest message was stored; zero if there is none.
	Oldest time.Time
}

// Filter is one of a session's subscriptions.
type Filter struct {
	Filter string
	QoS    packet.QoS
}

// Summary describes the session in constant time.
func (s *Session) Summary() Summary {
	r := &s.record
	sum := Summary{
		Owner: r.Client, Away: r.Away, Ended: r.Ended, Releasing: r.Releasing || s.settings.LetGo,
		Link: s.LinkState(), OutageSince: r.OutageSince, HasWill: r.Will != nil,
		Subscriptions: len(s.subscriptions.byFilter) - s.subscriptions.leaving,
		ToDevice:      s.toDevice.backlog(), ToBroker: s.toBroker.backlog(), DeadLetters: s.deadLetters,
	}
	switch {
	case s.link != nil:
	case s.login == nil:
		sum.Paused = "credentials"
	case r.Evicted:
		sum.Paused = "evicted"
	case s.retry.paused(s.now):
		sum.Paused = "dead_letters"
	case s.storeFull:
		sum.Paused = "store_full"
	}
	return sum
}

func (q *queue) backlog() Backlog {
	b := Backlog{Messages: q.count(), InFlight: len(q.flights), Bytes: q.bytes}
	switch {
	case len(q.flights) > 0 && q.flights[0].message != nil && q.flights[0].message != unreadable:
		b.Oldest = q.flights[0].message.Stored()
	case b.Messages > 0:
		b.Oldest = time.UnixMilli(q.headStored)
	}
	return b
}

// Filters returns the session's subscriptions.
func (s *Session) Filters() []Filter {
	var filters []Filter
	for _, sub := range s.subscriptions.sorted() {
		if !sub.Leaving {
			filters = append(filters, Filter{Filter: string(sub.Filter), QoS: sub.Granted})
		}
	}
	return filters
}

// FirstKey returns the key of the first row in one of the two queues.
func (s *Session) FirstKey(table store.Table) uint64 {
	q := s.queue(table)
	if len(q.flights) > 0 {
		return q.flights[0].seq
	}
	return q.head
}

func (s *Session) queue(table store.Table) *queue {
	if table == store.ToBroker {
		return &s.toBroker
	}
	return &s.toDevice
}
