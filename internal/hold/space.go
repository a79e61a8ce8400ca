package hold

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
)

// checkSpace keeps new messages out while the store is at its limit or into its
// reserve. It takes a sixteenth more room to let them in again, so that links do not flap.
func (m *Manager) checkSpace() {
	settings := &m.config.Load().Sessions
	limit, reserve := int64(settings.MaxTotalBytes), int64(settings.DiskReserve)
	if m.storeFull.Load() {
		limit, reserve = limit-limit/16, reserve+reserve/16
	}
	free := m.opts.Store.Space().Free
	m.setStoreFull(limit > 0 && m.queuedBytes.Load() >= limit || free >= 0 && free <= reserve || len(m.committer.refused) > 0)
}

func (m *Manager) setStoreFull(full bool) {
	if m.storeFull.Swap(full) == full {
		return
	}
	record := audit.Record{Event: audit.Session, Rule: "store.room", Detail: "the store has room again"}
	event := m.opts.Logger.Info()
	if full {
		record.Rule, record.Detail = "store.full", "the store is full: links disconnect, and held devices are not acknowledged; see max_total_bytes and disk_reserve"
		event = m.opts.Logger.Error()
	}
	event.Int64("queued_bytes", m.queuedBytes.Load()).Int64("free_bytes", m.opts.Store.Space().Free).Msg(record.Detail)
	m.opts.Audit.Write(record)
	m.each(func(a *actor, _ time.Time) { a.machine.SetStoreFull(full) })
}

// countBytes makes n the session's share of the node's queued bytes.
func (a *actor) countBytes(n int64) {
	a.m.queuedBytes.Add(n - a.queuedBytes)
	a.queuedBytes = n
}

func (a *actor) recountBytes() {
	sum := a.machine.Summary()
	a.countBytes(sum.ToDevice.Bytes + sum.ToBroker.Bytes)
}
