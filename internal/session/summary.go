package session

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/queue"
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
	Link      link.State
	// Shared says that the link is one for many sessions.
	Shared bool
	// Paused is why no link is dialled, as in link.Status.
	Paused             string
	HasWill            bool
	Subscriptions      int
	ToDevice, ToBroker queue.Backlog
	// DeadLetters is how many the session has ever made.
	DeadLetters uint64
}

// Filter is one of a session's subscriptions.
type Filter struct {
	Filter string
	QoS    packet.QoS
}

// Summary describes the session in constant time.
func (s *Session) Summary() Summary {
	r, status := s.record.Get(), s.link.Status()
	return Summary{
		Owner: r.Client, Away: r.Away, Ended: r.Ended, Releasing: r.Releasing || s.settings.NoLongerHeld,
		Link: status.State, Shared: status.Shared, Paused: status.Paused,
		HasWill: r.Will != nil, Subscriptions: s.subscriptions.Len(),
		ToDevice: s.toDevice.Backlog(), ToBroker: s.toBroker.Backlog(), DeadLetters: s.deadLetters.Get(),
	}
}

// Filters returns the session's subscriptions.
func (s *Session) Filters() []Filter {
	var filters []Filter
	for _, sub := range s.subscriptions.Sorted() {
		if !sub.Leaving {
			filters = append(filters, Filter{Filter: string(sub.Filter), QoS: sub.Granted})
		}
	}
	return filters
}

// FirstKey returns the key of the first row in one of the two queues.
func (s *Session) FirstKey(table store.Table) uint64 { return s.queue(table).FirstKey() }
