package hold

import (
	"sync/atomic"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
)

// space keeps new messages out while the store is at its limit or into its reserve.
type space struct {
	host *host
	full atomic.Bool
	// reached says that a session has found the limit, and full is about to follow.
	reached atomic.Bool
	// queuedBytes is counted here, as a store gives its room back late.
	queuedBytes atomic.Int64
}

// measure looks at the store's room. commitRefused says that some commit still does not fit. It
// takes a sixteenth more room to let messages in again, so that links do not flap.
func (s *space) measure(commitRefused bool) {
	settings := s.host.policy.settings.Load()
	limit, reserve := settings.MaxTotalBytes, settings.DiskReserve
	if s.full.Load() {
		limit, reserve = limit-limit/16, reserve+reserve/16
	}
	free := s.host.Store.Space().Free
	reached := s.reached.Load()
	s.setFull(reached || limit > 0 && s.queuedBytes.Load() >= limit || free >= 0 && free <= reserve || commitRefused)
	if reached {
		s.reached.Store(false)
	}
}

func (s *space) setFull(full bool) {
	if s.full.Swap(full) == full {
		return
	}
	h := s.host
	record := audit.Record{Event: audit.Session, Rule: "store.room", Detail: "the store has room again"}
	event := h.Logger.Info()
	if full {
		record.Rule, record.Detail = "store.full", "the store is full: links disconnect, and held devices are not acknowledged; see max_total_bytes and disk_reserve"
		event = h.Logger.Error()
	}
	event.Int64("queued_bytes", s.queuedBytes.Load()).Int64("free_bytes", h.Store.Space().Free).Msg(record.Detail)
	h.Audit.Write(record)
	h.each(func(a *actor) { a.machine.SetStoreFull(full) })
}

// countBytes makes n the session's share of the node's queued bytes.
func (a *actor) countBytes(n int64) {
	if n != a.queuedBytes {
		a.host.space.queuedBytes.Add(n - a.queuedBytes)
		a.queuedBytes = n
	}
}

// checkRoom comes before each message, as thousands of sessions may take one between two commits.
func (a *actor) checkRoom(size int) {
	s, limit := &a.host.space, a.host.policy.settings.Load().MaxTotalBytes
	if limit == 0 {
		return
	}
	a.countBytes(a.machine.QueuedBytes())
	// Room for a larger message than that could be lacking when the store no longer counts as full.
	if s.queuedBytes.Load()+min(int64(size), limit/32) > limit && !s.full.Load() {
		s.reached.Store(true)
		a.host.committer.hurry()
	}
	if s.reached.Load() || s.full.Load() {
		a.machine.SetStoreFull(true)
	}
}
