package sharedlink

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// stopWait is how long a stopping hub goes on with what it has been given.
const stopWait = 2 * time.Second

// phase is where a Hub stands in its life. Each is left only for a later one.
type phase uint8

const (
	// inactive takes members, but has no place in the store yet, and so no connection.
	inactive phase = iota
	serving
	// stopping publishes what it has, and receives what that brings.
	stopping
	// closed has no connection. The broker keeps its session for the next run.
	closed
	// retiring has no members, and has yet to end the broker's session.
	retiring
	// retired only keeps the bodies that queues still refer to.
	retired
)

// Hub is a shared link. Its parts point at it, so it must not be copied. It is not safe for concurrent use.
type Hub struct {
	settings  Settings
	clock     clock.Clock
	random    *rand.Rand
	phase     phase
	stopBy    time.Time
	storeFull bool
	run       Run
	status    *Status
	// unspoken are the versions that the broker has turned out to lack.
	unspoken upstream.Versions

	// What durable has waits for a commit, and what prompt has does not.
	durable, prompt outbox.Outbox
	record          row.Tracked[hubRecord]
	// progress has the position, and sealed is the row as it was last written.
	progress  row.Tracked[hubProgress]
	sealed    hubProgress
	lastBody  uint64
	bodyBytes int64
	// unsettled counts the Deliveries that the driver is at work on.
	unsettled int

	receiver  receiver
	router    router
	publisher publisher
	side      side
	echoes    echoes
	retained  retained
	recent    recent
	backlog   backlog
	arrivals  arrivals
}

// NewHub returns one that is inactive. seed varies its client ids and its back-off.
func NewHub(settings Settings, seed [32]byte) *Hub {
	h := &Hub{random: rand.New(rand.NewChaCha8(seed))}
	h.receiver.init(h)
	h.publisher.init(h)
	h.side.init(h)
	h.router.hub, h.echoes.hub, h.retained.hub, h.recent.hub = h, h, h, h
	h.backlog.hub, h.arrivals.hub = h, h
	h.Configure(settings)
	return h
}

// Configure replaces the settings.
func (h *Hub) Configure(settings Settings) {
	h.settings = settings
	if h.phase == inactive || h.phase == retired || settings.NoUpstream {
		return
	}
	before := h.record.Get()
	if len(settings.Topics) > 0 && !slices.Equal(before.Topics, settings.Topics) {
		h.record.Edit().Topics = settings.Topics
		h.router.noteUncovered()
	}
	if before.Upstream != settings.Upstream || !slices.Equal(before.Addresses, settings.Addresses) {
		r := h.record.Edit()
		r.Upstream, r.Addresses, h.unspoken = settings.Upstream, settings.Addresses, 0
	}
	h.receiver.topics.retry()
	h.receiver.backoff.Skip()
	// The side connection may have no cause to try the new login.
	h.side.refused = false
	h.side.backoff.Skip()
}

func (h *Hub) topics() []string {
	if len(h.settings.Topics) > 0 {
		return h.settings.Topics
	}
	return h.record.Get().Topics
}

// version is the best that the broker has. A 5.0 receiver can ask for a window that holds any burst.
func (h *Hub) version() packet.Version {
	limits := upstream.Limits{Versions: cmp.Or(h.settings.Broker.Versions, upstream.AllVersions) &^ h.unspoken}
	return limits.Nearest(packet.V5)
}

// provides reports whether the broker has a feature of 5.0 on a connection of this version.
func (h *Hub) provides(v packet.Version, features upstream.Features) bool {
	return v == packet.V5 && h.settings.Broker.Lacks&features == 0
}

// SetStoreFull says whether the store has room for new messages. Without room the receiver disconnects.
func (h *Hub) SetStoreFull(full bool) { h.storeFull = full }

// Advance does all that is due at now, and sends what can be sent.
func (h *Hub) Advance(now time.Time) {
	h.clock.Set(now)
	if h.phase == inactive {
		return
	}
	if h.settings.NoUpstream {
		h.closeAll("its upstream is not in the config")
	}
	h.receiver.advance()
	h.router.advance()
	h.echoes.expire()
	h.publisher.advance()
	h.retained.advance()
	h.side.advance()
	h.backlog.advance()
	h.arrivals.advance()
	h.recent.advance()
	if h.phase == stopping && (h.clock.Due(h.stopBy) || h.publisher.flushed() && !h.side.busy() && h.receiver.caughtUpForStop()) {
		h.recent.stop()
		h.closeAll("mqttwall is stopping")
		h.retained.known.save(&h.durable)
		h.phase = closed
	}
}

// Deadline returns when Advance has to be called next, or zero.
func (h *Hub) Deadline() time.Time {
	switch h.phase {
	case inactive, closed, retired:
		return time.Time{}
	case retiring:
		return h.receiver.deadline()
	default:
		return clock.Earliest(h.stopBy, h.receiver.deadline(), h.echoes.deadline(), h.publisher.deadline(),
			h.retained.deadline(), h.side.deadline(), h.recent.deadline(), h.backlog.deadline(), h.arrivals.deadline())
	}
}

func (h *Hub) closeAll(why string) {
	h.receiver.disconnect(why)
	h.publisher.disconnect(why)
	h.side.disconnect(why)
}

// Stop has the hub finish what it has been given, and close. Its status then says Closed.
func (h *Hub) Stop(now time.Time) {
	switch h.clock.Set(now); h.phase {
	case serving:
		h.phase, h.stopBy = stopping, h.clock.In(stopWait)
	case inactive, retiring:
		h.phase = closed
	default:
	}
}

// Retire ends the link for good if no session has a use for it, and reports whether it has.
func (h *Hub) Retire() bool {
	done := h.publisher.items == 0 && !h.backlog.isOpen() || h.settings.NoUpstream
	if h.phase == serving && len(h.settings.Topics) == 0 && h.router.members == 0 && done {
		h.closeAll("no session has a use for it")
		h.receiver.backoff.Reset()
		h.phase = retiring
	}
	return h.phase >= retiring
}

// RetiredAt returns when the broker's session was ended, or zero.
func (h *Hub) RetiredAt() time.Time { return h.record.Get().Retired }

// Members counts the sessions that have joined.
func (h *Hub) Members() int { return h.router.members }

// Memory returns about how many bytes of messages the hub has in memory, the recent ones aside.
func (h *Hub) Memory() int {
	return h.router.weight + h.router.unsettledWeight + h.publisher.bytes + h.echoes.bytes
}

// Prompt hands over what need not wait for a commit.
func (h *Hub) Prompt() outbox.Ready {
	h.publisher.Flush(&h.prompt)
	h.side.Flush(&h.prompt)
	return h.prompt.Take()
}
