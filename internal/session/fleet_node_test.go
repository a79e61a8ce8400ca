package session_test

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/session/sharedlink"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// fleetNode drives sessions and hubs as package hold does, in steps that a crash can come between.
type fleetNode struct {
	fleet  *fleet
	number int
	// hub serves its sessions, and is nil while the node is down. hubs also has the spare ones.
	hub       *fleetHub
	hubs      []*fleetHub
	actors    []*fleetActor
	commons   session.Commons
	storeFull bool

	// sealed wait for the next commit, and batch is the one under way.
	sealed    []share
	batch     []share
	committed bool
	// errands are the loads and login checks that wait for their answers.
	errands []func()
}

// share is an actor's or a hub's part of a commit.
type share struct {
	session store.SessionID
	ready   outbox.Ready
	done    func()
}

type fleetHub struct {
	*sharedlink.Hub
	node     *fleetNode
	link     store.SessionID
	status   *sharedlink.Status
	spare    bool
	due      time.Time
	lastBody uint64
	// delivery has had posted of its parcels given out.
	delivery *sharedlink.Delivery
	posted   int
}

func (h *fleetHub) Status() *sharedlink.Status { return h.status }

func (h *fleetHub) settings() sharedlink.Settings {
	f := h.node.fleet
	s := sharedlink.Settings{Upstream: "main", Broker: f.settings.Broker, SessionExpiry: time.Hour}
	if f.settings.Shared && !h.spare {
		s.Topics = sharedTopics
	}
	if len(f.nodes) > 1 {
		s.Recent = 20 * time.Second
	}
	return s
}

func (n *fleetNode) newHub(link store.SessionID, spare bool) *fleetHub {
	f := n.fleet
	if link == 0 {
		f.lastLink = max(f.lastLink, 100) + 1
		link, f.disk[f.lastLink] = f.lastLink, memoryDisk{}
	}
	h := &fleetHub{node: n, link: link, spare: spare}
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], f.rng.Uint64())
	h.Hub = sharedlink.NewHub(h.settings(), seed)
	h.status, n.hubs = h.Hub.Status(), append(n.hubs, h)
	return h
}

func (h *fleetHub) activate() {
	f := h.node.fleet
	stored := must(sharedlink.Decode(f.disk[h.link].powerCut()))
	h.lastBody = stored.LastBody()
	h.do(func() { h.Activate(f.now, h.link, stored) })
}

// start takes up the links and the sessions that no node has.
func (n *fleetNode) start() {
	f := n.fleet
	f.log("node %d starts", n.number)
	var own store.SessionID
	for _, link := range f.unclaimedLinks() {
		if own == 0 && must(sharedlink.Decode(f.disk[link].powerCut())).Usable() {
			own = link
		}
	}
	n.hub = n.newHub(own, false)
	n.claimOrphans()
	n.hub.SetStoreFull(n.storeFull)
	n.hub.activate()
}

func (f *fleet) unclaimedLinks() []store.SessionID {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.disk)), func(id store.SessionID) bool {
		return id <= 100 || slices.ContainsFunc(f.nodes, func(n *fleetNode) bool {
			return slices.ContainsFunc(n.hubs, func(h *fleetHub) bool { return h.link == id })
		})
	})
}

func (n *fleetNode) claimOrphans() {
	for _, d := range n.fleet.devices {
		if d.actor == nil {
			n.claim(d)
		}
	}
	for _, link := range n.fleet.unclaimedLinks() {
		n.newHub(link, true).activate()
	}
}

func (n *fleetNode) crash() {
	f := n.fleet
	f.log("node %d crashes", n.number)
	if h := n.hub; h.delivery != nil && h.posted > 0 && h.posted < len(h.delivery.Parcels) {
		f.reach("a crash in a fan-out")
	}
	for _, w := range f.wires {
		if w.node == n {
			w.cut()
			w.nodeClosed = true
		}
	}
	for _, a := range n.actors {
		a.device.actor = nil
	}
	*n = fleetNode{fleet: f, number: n.number, storeFull: n.storeFull}
}

func (h *fleetHub) do(event func()) {
	f := h.node.fleet
	event()
	for more := true; more; {
		h.Advance(f.now)
		if (h.spare || !f.settings.Shared) && h.Retire() && !h.spare {
			h.spare = true
			h.Advance(f.now)
		}
		ready := h.Prompt()
		h.carryOut(ready)
		more = len(ready.Actions) > 0
	}
	h.due = h.Deadline()
	if status := h.Hub.Status(); status != h.status {
		h.status = status
		h.node.errands = append(h.node.errands, h.node.wakeAwake)
	}
}

func (n *fleetNode) wakeAwake() {
	for _, a := range slices.Clone(n.actors) {
		if a.sleeper == nil {
			a.do(func() {})
		}
	}
}

func (h *fleetHub) wire(conn outbox.ConnID) *wire {
	for _, w := range h.node.fleet.wires {
		if w.hub == h && w.conn == conn && !w.nodeClosed {
			return w
		}
	}
	return nil
}

func (h *fleetHub) carryOut(ready outbox.Ready) {
	n, f := h.node, h.node.fleet
	for _, action := range ready.Actions {
		switch action := action.(type) {
		case outbox.Send:
			if w := h.wire(action.Conn); w != nil {
				w.send(action.Frames)
			}
		case outbox.Close:
			if w := h.wire(action.Conn); w != nil {
				f.log("%s: %s", w.name, action.Why)
				w.closeAtNode()
			}
		case sharedlink.Dial:
			h.dial(action)
		case sharedlink.ReadLink:
			if action.Rows.Table != store.State {
				f.reach("a backlog is read")
			}
			n.errands = append(n.errands, func() { h.do(func() { h.LinkRead(f.now, action, f.disk[action.Link].read(action.Rows)) }) })
		}
	}
	f.audit(nil, ready.Notices)
}

func (h *fleetHub) dial(d sharedlink.Dial) {
	n, f := h.node, h.node.fleet
	answered := func(answer protocol.Answer, connack *packet.Connack) {
		h.do(func() {
			if connack == nil {
				h.DialFailed(f.now, d.Conn, answer)
			} else {
				h.Connected(f.now, d.Conn, connack)
			}
		})
	}
	events := func(event func(connEvents)) { h.do(func() { event(h.Hub) }) }
	name := fmt.Sprint([...]string{"receiver", "publisher", "side"}[d.Role], h.link)
	n.dialBroker(name, d.Conn, &d.Connect, answered, events, func() bool { return h.Wants(d.Conn) }).hub = h
	f.checkConnections(h)
}

func (n *fleetNode) moves(moves []func()) []func() {
	fansOut := false
	for _, h := range n.hubs {
		if h.delivery != nil || h.HasDelivery() {
			moves = append(moves, h.deliver)
		}
		fansOut = fansOut || h.delivery != nil && h.delivery.Atomic
	}
	dirty := len(n.sealed) > 0 || slices.ContainsFunc(n.actors, (*fleetActor).dirty)
	if n.batch != nil || dirty && !fansOut {
		moves = append(moves, n.commit)
	}
	if len(n.errands) > 0 {
		moves = append(moves, func() {
			i := n.fleet.rng.IntN(len(n.errands))
			errand := n.errands[i]
			n.errands = slices.Delete(n.errands, i, i+1)
			errand()
		})
	}
	return moves
}

// deliver takes a Delivery, gives out one of its parcels, or seals it.
func (h *fleetHub) deliver() {
	switch d := h.delivery; {
	case d == nil:
		h.do(func() { h.delivery, h.posted = h.TakeDelivery(), 0 })
	case h.posted < len(d.Parcels):
		parcel := d.Parcels[h.posted]
		h.posted++
		parcel.To.Mailbox.Post(parcel.To, parcel.Mail, d.Atomic)
	default:
		h.Seal(d)
		h.delivery, h.node.sealed = nil, append(h.node.sealed, share{h.link, d.Ready, func() {
			h.do(func() {
				h.lastBody = d.LastBody
				h.carryOut(d.Ready)
				h.Settled(h.node.fleet.now, d)
			})
		}})
	}
}

// commit gathers a batch, stores it, or carries it out.
func (n *fleetNode) commit() {
	switch {
	case n.batch == nil:
		n.batch, n.sealed, n.committed = append([]share{}, n.sealed...), nil, false
		for _, a := range n.actors {
			if a.dirty() {
				n.batch = append(n.batch, a.takeReady())
			}
		}
	case !n.committed:
		n.committed = true
		n.fleet.store(n.batch)
	default:
		batch := n.batch
		n.batch = nil
		for _, s := range batch {
			s.done()
		}
	}
}

func (f *fleet) readQueue(id store.SessionID, rows store.Range) []store.Entry {
	return must(queue.Resolve(f.disk[id].read(rows), rows.MaxBytes, func(body queue.BodyID) ([]byte, error) {
		stored := f.disk[body.Link][store.ToDevice][body.Key]
		if stored == nil {
			f.fail("a queue refers to body %v, which is not stored", body)
		}
		return stored, nil
	}))
}

func (n *fleetNode) sweep() {
	f := n.fleet
	for _, h := range n.hubs {
		sweep := sharedlink.Sweep{Read: func(id store.SessionID, rows store.Range) ([]store.Entry, error) { return f.disk[id].read(rows), nil }}
		page := f.disk[h.link].read(sharedlink.HolderRows(0))
		for _, holders := range page {
			if holders.Key <= h.lastBody {
				_ = sweep.Examine(holders) // it returns only the errors of Read
			}
		}
		f.store([]share{{session: h.link, ready: outbox.Ready{Changes: sweep.Changes}}})
		if h.do(func() { h.Freed(sweep.Freed) }); sweep.Freed > 0 {
			f.reach("a body is swept")
		}
		if len(page) == 0 {
			h.do(func() { h.FoundNoBodies(h.lastBody) })
		}
	}
}

func (n *fleetNode) followSpace() {
	for _, h := range n.hubs {
		h.do(func() { h.SetStoreFull(n.storeFull) })
	}
	n.wakeAwake()
}

func (n *fleetNode) reconfigure() {
	if n.hub == nil {
		return
	}
	if n.fleet.settings.Shared && n.hub.spare {
		n.hub = n.newHub(0, false)
		n.hub.activate()
	}
	n.hub.do(func() { n.hub.Configure(n.hub.settings()) })
	for _, a := range slices.Clone(n.actors) {
		a.do(a.configure)
	}
}

func (n *fleetNode) deadline() (first time.Time) {
	for _, h := range n.hubs {
		first = clock.Earliest(first, h.due)
	}
	for _, a := range n.actors {
		first = clock.Earliest(first, a.due)
	}
	return first
}

func (n *fleetNode) ring() {
	due := func(deadline time.Time) bool { return !deadline.IsZero() && !deadline.After(n.fleet.now) }
	for _, h := range n.hubs {
		if due(h.due) {
			h.do(func() {})
		}
	}
	for _, a := range slices.Clone(n.actors) {
		if due(a.due) {
			a.do(func() {})
		}
	}
}
