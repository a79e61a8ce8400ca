package hold

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/audit"
)

// checkSpace keeps new messages out while the store is at its limit or into its
// reserve. It takes a sixteenth more room to let them in again, so that links do not flap.
func (m *Manager) checkSpace() {
	settings := &m.config.Load().Sessions
	limit, reserve := int64(settings.MaxDisk), int64(settings.DiskReserve)
	if m.storeFull.Load() {
		limit, reserve = limit-limit/16, reserve+reserve/16
	}
	space := m.opts.Store.Space()
	m.setStoreFull(limit > 0 && space.Used >= limit || space.Free >= 0 && space.Free < reserve)
}

func (m *Manager) setStoreFull(full bool) {
	if m.storeFull.Swap(full) == full {
		return
	}
	space := m.opts.Store.Space()
	record := audit.Record{Event: audit.Session, Rule: "store.room", Detail: "the store has room again"}
	event := m.opts.Logger.Info()
	if full {
		record.Rule, record.Detail = "store.full", "the store is full: links disconnect, and held devices are not acknowledged; see max_disk and disk_reserve"
		event = m.opts.Logger.Error()
	}
	event.Int64("used_bytes", space.Used).Int64("free_bytes", space.Free).Msg(record.Detail)
	m.opts.Audit.Write(record)
	m.each(func(a *actor, _ time.Time) { a.machine.SetStoreFull(full) })
}
