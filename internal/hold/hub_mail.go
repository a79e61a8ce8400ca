package hold

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/store"
)

// deliver takes the hub's mail to its sessions, until the hub has finished.
func (h *hub) deliver() {
	defer h.inspect(func() { h.finish(store.ErrLeaseLost.Error()) })
	for {
		select {
		case <-h.life.Done():
			return
		case <-h.due:
		}
		var p pending
		h.do(func(now time.Time) {
			if h.machine.Advance(now); h.term != nil && h.machine.HasDelivery() {
				p = pending{writer: h, delivery: h.machine.TakeDelivery()}
			}
		})
		if p.delivery != nil {
			h.fanOut(p)
		}
		if h.changed.Swap(false) {
			h.host.hubs.due.Send()
			for _, a := range h.host.node.Sessions.All() {
				if a.wakeAt.Load() == 0 {
					a.Wake()
				}
			}
		}
	}
}

func (h *hub) fanOut(p pending) {
	d, c := p.delivery, &h.host.committer
	if d.Atomic {
		c.fanOut.Lock()
		defer c.fanOut.Unlock()
	}
	for _, parcel := range d.Parcels {
		parcel.To.Mailbox.Post(parcel.To, parcel.Mail, d.Atomic)
	}
	h.do(func(now time.Time) {
		h.machine.Seal(d)
		if p.ready = d.Ready; d.Atomic || len(d.Changes) > 0 || h.committing > 0 && len(d.Actions) > 0 {
			h.committing++
			c.addDelivery(p)
		} else {
			h.settleDelivery(now, p)
		}
	})
}

func (h *hub) storeClaim() store.Claim { return h.claim }

func (h *hub) committed(p pending, fenced bool) {
	h.do(func(now time.Time) {
		if h.committing--; fenced {
			h.finish(store.ErrLeaseLost.Error())
			return
		}
		if p.unstored && p.delivery.Atomic {
			h.cutReceiver()
		} else if !p.unstored {
			h.storedBodies.Store(p.delivery.LastBody)
		}
		h.settleDelivery(now, p)
	})
}

func (h *hub) settleDelivery(now time.Time, p pending) {
	h.carryOut(p.ready)
	h.machine.Settled(now, p.delivery)
}

func (h *hub) diskIsFull() bool { return h.do(func(time.Time) { h.cutReceiver() }) }

// cutReceiver keeps the acknowledgements from the broker that wait for a commit.
func (h *hub) cutReceiver() {
	if e := h.endpoint(h.machine.Unstored()); e != nil {
		e.cut("the store is full")
	}
}
