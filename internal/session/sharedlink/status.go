package sharedlink

import (
	"bytes"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Settings are the operator's choices for a shared link.
type Settings struct {
	// Upstream and Addresses find the link's upstream again after a restart.
	Upstream  string
	Addresses []string
	// Topics are empty if the upstream's sessions are to have links of their own. The link then goes
	// on with the topics that it had, until its last session has left.
	Topics []string
	Broker upstream.Limits
	// NoUpstream says that the upstream is not in the config.
	NoUpstream bool
	// Window is nil if there is none.
	Window link.Window
	// SessionExpiry is for how long a 5.0 broker is asked to keep the receiver's session.
	SessionExpiry time.Duration
	// Recent is for how long messages are kept for sessions that come from other nodes; 0 on a single node.
	Recent time.Duration
}

// Status is a Hub as its ports and the operator see it. It never changes.
type Status struct {
	Health

	// Topics are the shared topics, of which the broker has Refused some.
	Topics, Refused []string
	// BrokerProperties are the limits that a 5.0 broker has named.
	BrokerProperties packet.Properties
}

// Health is the part of a Status that changes with the connections.
type Health struct {
	// Run is zero until the link has its place in the store.
	Run Run
	// State is Up while the link both receives and publishes.
	State link.State
	// Closed says that it has stopped, and sends no more mail.
	Closed    bool
	Clustered bool
	// OutageSince is zero unless the broker cannot be reached.
	OutageSince time.Time
	// Outages counts those after which the broker may have lost what devices have told it.
	Outages uint32
	// Trouble is nil unless the operator has something to mend.
	Trouble *notice.Cause
}

// Run is one stretch of a shared link's life, on one node.
type Run struct {
	Link   store.SessionID `json:"link,omitempty"`
	Number uint64          `json:"run,omitempty"`
}

// Covers reports whether one of the shared topics has all that a filter matches.
func (s *Status) Covers(filter []byte) bool { return covered(s.Topics, filter) }

// Serves reports whether the link would bring all that a link of the session's own brings for a filter.
func (s *Status) Serves(filter []byte) bool {
	_, _, shared := packet.SplitShared(filter)
	return s.Covers(filter) && !covered(s.Refused, filter) && (!shared || !s.Clustered)
}

func covered(topics []string, filter []byte) bool {
	_, filter, _ = packet.SplitShared(filter)
	return slices.ContainsFunc(topics, func(topic string) bool { return subscription.Covers([]byte(topic), filter) })
}

func (s *Status) equal(other *Status) bool {
	return s.Health == other.Health && slices.Equal(s.Topics, other.Topics) && slices.Equal(s.Refused, other.Refused) &&
		bytes.Equal(s.BrokerProperties, other.BrokerProperties)
}

// Status returns the same pointer until something has changed.
func (h *Hub) Status() *Status {
	record := h.record.Get()
	now := Status{
		Health: Health{
			Run: h.run, State: h.state(), Closed: h.phase >= closed && !h.HasDelivery() && h.unsettled == 0, Clustered: h.settings.Recent > 0,
			OutageSince: record.OutageSince, Outages: h.receiver.outages, Trouble: h.trouble(),
		},
		Topics: h.topics(), Refused: h.receiver.topics.refused, BrokerProperties: record.BrokerProperties,
	}
	if h.status == nil || !h.status.equal(&now) {
		h.status = new(now)
	}
	return h.status
}

func (h *Hub) state() link.State {
	switch {
	case h.settings.NoUpstream:
		return link.Off
	case h.phase == serving && h.publisher.mayPublish() && (h.publisher.isOpen() || !h.publisher.needed()):
		return link.Up
	case h.phase == serving && h.receiver.isOpen():
		return link.Restoring
	}
	return link.Down
}

func (h *Hub) trouble() *notice.Cause {
	switch topics := &h.receiver.topics; {
	case h.receiver.refused || h.publisher.refused || h.side.refused:
		return notice.SharedRefused
	case len(topics.refused) > 0:
		return notice.TopicRefused
	case len(topics.corrupting) > 0:
		return notice.TopicCorrupts
	case len(topics.silent) > 0:
		return notice.TopicSilent
	}
	return nil
}
