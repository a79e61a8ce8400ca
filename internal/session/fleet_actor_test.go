package session_test

import (
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/sharedlink"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// fleetActor drives one session on a node.
type fleetActor struct {
	node    *fleetNode
	device  *fleetDevice
	machine *session.Machine // nil while it sleeps
	sleeper *session.Sleeper
	hub     *fleetHub
	member  *sharedlink.Member
	due     time.Time
	// candidate is the connection that is being admitted.
	candidate  *wire
	committing bool
	// next is the node that it is being handed over to.
	next *fleetNode
}

func (n *fleetNode) claim(d *fleetDevice) {
	f := n.fleet
	a := &fleetActor{node: n, device: d, machine: must(session.Decode(d.id, f.disk[d.session].powerCut(), keyring(0), f.rng.Uint64()))}
	d.actor, n.actors = a, append(n.actors, a)
	a.configure()
	a.machine.Restart(f.now)
	if order, joins := a.machine.Join(); joins {
		a.give(order)
	}
	if _, exists := a.machine.Owner(); exists {
		a.do(func() {})
	}
}

func (a *fleetActor) configure() {
	s := a.node.fleet.settings
	switch {
	case a.hub != nil && (!s.Shared || !a.hub.spare):
		s.Hub = a.hub
	case s.Shared || a.machine.Shares():
		s.Hub = a.node.hub
	}
	a.machine.Configure(s)
}

func (a *fleetActor) do(event func()) {
	f := a.node.fleet
	if a.device.actor != a {
		return
	}
	if a.sleeper != nil {
		before := a.sleeper.Summary(a.device.id, a.hub.status)
		a.machine, a.sleeper = a.sleeper.Wake(f.now, a.device.id, keyring(0), a.hub, f.rng.Uint64()), nil
		a.configure()
		f.checkWoken(a, before)
	}
	a.machine.SetStoreFull(a.node.storeFull)
	event()
	for {
		a.machine.Advance(f.now)
		if a.machine.LinkState() == link.Waiting {
			a.machine.Proceed()
			continue
		}
		if a.committing || a.machine.Work() != outbox.SendOnly {
			break
		}
		a.carryOut(a.machine.Ready())
	}
	if a.due = a.machine.Deadline(); !a.machine.Shares() {
		a.leaveHub()
	}
	switch open := slices.ContainsFunc(f.wires, func(w *wire) bool { return w.owner == a && !w.nodeClosed }); {
	case a.committing || a.dirty():
	case a.machine.Stopped():
		a.finish()
	case !open && a.member != nil:
		if a.sleeper = a.machine.Sleep(&a.node.commons); a.sleeper != nil {
			a.machine = nil
		}
	}
}

func (a *fleetActor) finish() {
	a.leaveHub()
	for _, w := range a.node.fleet.wires {
		if w.owner == a {
			w.closeAtNode()
		}
	}
	a.device.actor, a.node.actors = nil, slices.DeleteFunc(a.node.actors, func(other *fleetActor) bool { return other == a })
	if a.next.hub == nil {
		a.next = a.node
	}
	a.node.fleet.reach("a move")
	a.next.claim(a.device)
}

func (a *fleetActor) dirty() bool {
	return a.machine != nil && !a.committing && a.machine.Work() != outbox.NoWork
}

func (a *fleetActor) takeReady() share {
	ready := a.machine.Ready()
	a.committing = true
	return share{a.device.session, ready, func() {
		a.do(func() {
			a.committing = false
			a.carryOut(ready)
		})
	}}
}

// Post implements sharedlink.Mailbox.
func (a *fleetActor) Post(to *sharedlink.Member, mail []sharedlink.Mail, _ bool) {
	if to == a.member {
		a.do(func() { a.machine.Post(a.node.fleet.now, to, mail) })
	}
}

func (a *fleetActor) give(order sharedlink.Order) {
	to, _ := order.To.(*fleetHub)
	if order.Joins() {
		a.leaveHub()
		a.hub, a.member = to, &sharedlink.Member{Mailbox: a, Session: a.device.session}
	}
	if to != nil && to == a.hub {
		to.do(func() { to.Take(a.node.fleet.now, a.member, order) })
	}
}

func (a *fleetActor) leaveHub() {
	if h := a.hub; h != nil {
		h.do(func() { h.Leave(a.member) })
		a.hub, a.member = nil, nil
	}
}

func (a *fleetActor) wire(conn outbox.ConnID) *wire {
	for _, w := range a.node.fleet.wires {
		if w.owner == a && w.conn == conn && !w.nodeClosed {
			return w
		}
	}
	return nil
}

func (a *fleetActor) events(event func(connEvents)) { a.do(func() { event(a.machine) }) }

func (a *fleetActor) carryOut(ready outbox.Ready) {
	n, f := a.node, a.node.fleet
	for _, action := range ready.Actions {
		switch action := action.(type) {
		case outbox.Send:
			if w := a.wire(action.Conn); w != nil {
				w.send(action.Frames)
			}
		case outbox.Close:
			if w := a.wire(action.Conn); w != nil {
				f.log("%s: %s", w.name, action.Why)
				w.closeAtNode()
			}
		case outbox.Accept:
			w := a.candidate
			a.candidate, w.mayRead = nil, func() bool { return a.machine.Wants(w.conn) }
		case outbox.Refusal:
			a.candidate.closeAtNode()
			a.candidate = nil
		case outbox.Dial:
			a.dial(action)
		case outbox.Load:
			n.errands = append(n.errands, func() {
				a.do(func() { a.machine.Loaded(action.Rows.Table, f.readQueue(a.device.session, action.Rows)) })
			})
		case sharedlink.Order:
			a.give(action)
		}
	}
	f.audit(a.device, ready.Notices)
}

func (a *fleetActor) dial(d outbox.Dial) {
	n, f := a.node, a.node.fleet
	if d.OnSide {
		n.errands = append(n.errands, func() {
			answer := protocol.Accepted
			if f.brokerDown {
				answer = protocol.Unreachable
			}
			a.do(func() { a.machine.LoginChecked(f.now, answer, nil) })
		})
		return
	}
	answered := func(answer protocol.Answer, connack *packet.Connack) {
		a.do(func() {
			if connack == nil {
				a.machine.DialFailed(f.now, answer)
			} else {
				a.machine.Connected(f.now, connack)
			}
		})
	}
	n.dialBroker("link of "+a.device.id, d.Conn, &d.Connect, answered, a.events, func() bool { return a.machine.Wants(d.Conn) }).owner = a
}

// arrive reports whether the session takes the CONNECT.
func (a *fleetActor) arrive(w *wire, connect *packet.Connect) (started bool) {
	if a.candidate != nil {
		return false
	}
	f, arrival := a.node.fleet, arrivalFor(connect)
	arrival.Client.ID, arrival.Vouched, arrival.SideClientID = a.device.id, a.device.vouched, "side of "+a.device.id
	w.tap.received(connect.Append(nil))
	w.owner, w.node, w.mayRead = a, a.node, func() bool { return false }
	w.atNode = func(frame []byte) { a.events(func(to connEvents) { w.feed(to, frame) }) }
	a.do(func() {
		if w.conn, started = a.machine.Arrive(f.now, arrival); started {
			a.candidate, f.wires = w, append(f.wires, w)
		}
	})
	return started
}
