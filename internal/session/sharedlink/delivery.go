package sharedlink

import (
	"cmp"
	"encoding/binary"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

type mailKind uint8

const (
	// liveMessage has the filter of a shared subscription if it is for one.
	liveMessage mailKind = iota
	// retainedMessage answers the ask for a filter, and changedRetained is one that changed while the link was down.
	retainedMessage
	changedRetained
	// retainedDone says that a filter has had its retained messages.
	retainedDone
	// published has the key of a message that the broker has taken, and failed of one that it will not.
	published
	failed
	// credit says how many bytes of QoS 0 messages have gone out.
	credit
	// noted has something for the audit log, in the session's name.
	noted
	// joined follows the messages that the session has missed on its way from another node.
	joined
	// parted is the last mail.
	parted
)

// Mail is one thing that a Hub tells a Port.
type Mail struct {
	kind mailKind
	// own says that the session has published the message itself.
	own      bool
	code     packet.Code
	number   uint64
	message  *message
	filter   []byte
	cause    *notice.Cause
	position *Position
}

// Parcel is one session's share of a Delivery, in order.
type Parcel struct {
	To   *Member
	Mail []Mail
}

// Delivery is mail for the sessions, together with the hub's own changes and with what waits for both.
type Delivery struct {
	outbox.Ready

	Parcels []Parcel
	// Atomic says that the sessions' changes must be in the same commit as these.
	Atomic bool

	bodies   []*message
	weight   int
	progress *hubProgress
	// LastBody is the key up to which all bodies are stored once this is.
	LastBody uint64
}

// HasDelivery reports whether TakeDelivery has anything to return.
func (h *Hub) HasDelivery() bool {
	changed := h.record.Changed() || h.progress.Changed() || h.recent.moved
	return len(h.router.parcels) > 0 || h.router.weight > 0 || h.durable.Work(changed, h.receiver.HasFrames()) != outbox.NoWork
}

// TakeDelivery hands over all that has gathered since the last call. Seal must follow before the next.
func (h *Hub) TakeDelivery() *Delivery {
	r := &h.router
	h.receiver.Flush(&h.durable)
	h.saveRows()
	h.recent.save()
	d := &Delivery{Ready: h.durable.Take(), Parcels: r.parcels, Atomic: r.atomic, bodies: r.bodies, weight: r.weight, LastBody: h.lastBody}
	if h.progress.Changed() {
		// The position is taken now, as later messages are not in this commit.
		d.progress = new(h.progress.Save())
	}
	for _, p := range r.parcels {
		p.To.parcel = 0
	}
	r.parcels, r.bodies, r.atomic = nil, nil, false
	r.weight, r.unsettledWeight = 0, r.unsettledWeight+d.weight
	h.unsettled++
	return d
}

// Seal follows the last Post. It adds the bodies that some queue has come to refer to.
func (h *Hub) Seal(d *Delivery) {
	for _, m := range d.bodies {
		if len(m.holders) == 0 {
			continue
		}
		size := len(m.Message.Row())
		d.Changes = append(d.Changes,
			store.Change{Table: bodiesTable, Key: m.Key, Value: m.Message.Row()},
			store.Change{Table: holdersTable, Key: m.Key, Value: append(binary.AppendUvarint(nil, uint64(size)), m.holders...)})
		h.bodyBytes += int64(size)
		d.progress = cmp.Or(d.progress, &h.sealed)
	}
	if d.progress != nil {
		h.sealed = hubProgress{LastBody: d.LastBody, BodyBytes: h.bodyBytes, Position: d.progress.Position, Backlog: d.progress.Backlog}
		d.Changes = append(d.Changes, store.Change{Table: store.State, Key: row.Progress.Key(0), Value: row.JSON(&h.sealed)})
	}
	d.Parcels, d.bodies = nil, nil
}

// Settled says that a Delivery's actions are carried out.
func (h *Hub) Settled(now time.Time, d *Delivery) {
	if h.router.full() {
		h.side.hear(now)
	}
	// The receiver's frames go out only now, and it may not have been read meanwhile.
	if len(d.Actions) > 0 || h.router.full() {
		h.receiver.hear(now)
	}
	h.router.unsettledWeight -= d.weight
	h.unsettled--
}
