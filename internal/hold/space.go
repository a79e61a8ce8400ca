package hold

import (
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
)

const (
	// The last 1/keptForPrompt of max_total_bytes is kept for sessions whose devices are connected
	// and keep up, which is to have less than promptQueue queued.
	keptForPrompt = 64
	promptQueue   = 64 << 10
)

// space keeps new messages out while the store is at its limit or into its reserve.
type space struct {
	host *host
	full atomic.Bool
	// reached says that a session has found the limit, and full is about to follow.
	reached atomic.Bool
	// diskFull says that the cause is not only the limit.
	diskFull atomic.Bool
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
	free, reached := s.host.Store.Space().Free, s.reached.Load()
	s.set(reached || limit > 0 && s.queuedBytes.Load() >= limit, free >= 0 && free <= reserve || commitRefused)
	if reached {
		s.reached.Store(false)
	}
}

func (s *space) set(atLimit, diskFull bool) {
	full := atLimit || diskFull
	wasFull, diskWasFull := s.full.Swap(full), s.diskFull.Swap(diskFull)
	if full != wasFull {
		s.report(full)
	}
	if full != wasFull || diskFull != diskWasFull {
		s.host.hubs.followSpace()
		for _, a := range s.host.node.Sessions.All() {
			a.doIfAwake(func(time.Time) { a.followSpace(0) })
		}
	}
}

func (s *space) report(full bool) {
	h := s.host
	record := audit.Record{Event: audit.Session, Rule: "store.room", Detail: "the store has room again"}
	event := h.Logger.Info()
	if full {
		record.Rule, record.Detail = "store.full", "the store is full: links disconnect, and held devices are not acknowledged; see max_total_bytes and disk_reserve"
		event = h.Logger.Error()
	}
	event.Int64("queued_bytes", s.queuedBytes.Load()).Int64("free_bytes", h.Store.Space().Free).Msg(record.Detail)
	h.Audit.Write(record)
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
	// Room for a larger message than this could still be lacking when the store no longer counts as full.
	if s.queuedBytes.Load()+min(int64(size), limit/32) > limit-limit/keptForPrompt && !s.full.Load() {
		s.reached.Store(true)
		a.host.committer.hurry()
	}
	if !a.storeFull {
		a.followSpace(size)
	}
}

// followSpace tells the machine whether it may store a message of that size. Once it may not, that
// lasts until the store has room or the device connects, so that its link does not flap.
func (a *actor) followSpace(size int) {
	s := &a.host.space
	if a.storeFull = s.reached.Load() || s.full.Load(); a.storeFull && !s.diskFull.Load() {
		fits := s.queuedBytes.Load()+int64(size) <= a.host.policy.settings.Load().MaxTotalBytes
		a.storeFull = !fits || a.queuedBytes >= promptQueue || a.device() == nil
	}
	a.machine.SetStoreFull(a.storeFull)
}
