package session_test

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const hugeTopic = "r/huge"

// chooseHazards takes a few, as those reach deeper than all at once. It notes which promises they leave whole.
func (f *fleet) chooseHazards(faults lenient.Faults) {
	f.hazards = []func(){func() { choose(f, f.nodes...).sweep() }}
	f.upTopics = []string{"up"}
	sound := faults.MaxQueued == 0 && faults.WrapIDsAt%65535 == 0 || faults.MaxQueued >= 1000
	f.lossless, f.exact = sound, sound && faults.ResendAfter == 0 && !faults.QoS2Twice
	queues := !faults.NoOfflineQueue && !faults.NoResend
	add := func(hazard func(), lossless, exact bool) (added bool) {
		if added = f.oneIn(4); added {
			f.hazards, f.lossless, f.exact = append(f.hazards, hazard), f.lossless && lossless, f.exact && exact
		}
		return added
	}
	switches := false
	if len(f.nodes) > 1 {
		add(f.nodeDies, true, false)
		add(f.sessionMoves, true, true)
		add(f.allNodesStop, queues, false)
		if f.oneIn(2) {
			return
		}
	} else {
		add(f.nodeRestarts, queues, false)
		add(f.nodeRestarts, queues, false)
		switches = add(f.switchLinks, true, false)
	}
	add(f.cutLink, queues && len(f.nodes) == 1, false)
	add(f.brokerRestarts, false, false)
	add(f.storeFills, false, false)
	// A hang-up costs an own link its messages, and a shared one none.
	add(func() { f.upTopics = []string{"up", "up/poison", "up/refused"} }, !switches || queues, false)
	if faults.MaxPacketSize > 0 {
		add(f.hugeRetained, false, false)
	}
}

func (f *fleet) cutLink() {
	if wires := f.brokerWires(); len(wires) > 0 {
		f.breaks++
		choose(f, wires...).cut()
	}
}

func (f *fleet) nodeRestarts() {
	n := f.nodes[0]
	// Wait for the moment that matters most, if it is near.
	for i := 0; i < 30 && (n.hub.delivery == nil || n.hub.posted == 0) && f.move(); i++ {
		f.step++
	}
	f.breaks++
	n.crash()
	n.start()
}

// nodeDies waits until the other node has been there for long enough to cover the sessions.
func (f *fleet) nodeDies() {
	n := choose(f, f.nodes...)
	other := f.nodes[1-n.number]
	if n.hub == nil {
		n.start()
		f.settle(4 * time.Second)
		return
	}
	if other.hub == nil {
		return
	}
	f.breaks++
	n.crash()
	for range f.rng.IntN(4) {
		f.officePublishes()
		f.pass(choose(f, time.Millisecond, time.Second))
		f.settle(0)
	}
	f.reach("a takeover")
	other.claimOrphans()
}

// allNodesStop as they do without their database. Then one claims the links, and the sessions go to either.
func (f *fleet) allNodesStop() {
	// The guide excepts a session that is between two nodes at that moment.
	if f.moved {
		f.settle(7 * time.Second)
	}
	for _, n := range f.nodes {
		if n.hub != nil {
			n.crash()
		}
	}
	f.breaks, f.allStopped = f.breaks+1, true
	for range f.rng.IntN(4) {
		f.officePublishes()
		f.pass(choose(f, time.Millisecond, time.Second))
	}
	young := choose(f, f.nodes...)
	young.hub = young.newHub(0, false)
	for _, d := range f.devices {
		if f.oneIn(2) {
			young.claim(d)
		}
	}
	young.hub.SetStoreFull(young.storeFull)
	young.hub.activate()
	f.nodes[1-young.number].start()
	f.settle(4 * time.Second)
}

func (f *fleet) sessionMoves() {
	if a := choose(f, f.devices...).actor; a != nil && a.next == nil && a.candidate == nil && f.nodes[1-a.node.number].hub != nil {
		a.next = f.nodes[1-a.node.number]
		f.moved = true
		a.do(func() { a.machine.HandOver(f.now) })
	}
}

func (f *fleet) switchLinks() {
	f.switched = true
	if f.settings.Shared = !f.settings.Shared; f.settings.Shared {
		f.reach("a switch to the shared link")
	} else {
		f.reach("a switch to own links")
	}
	f.nodes[0].reconfigure()
}

// brokerRestarts from a fresh snapshot, a stale one or none, at once or after an outage.
func (f *fleet) brokerRestarts() {
	if f.brokerDown {
		f.log("the broker is back")
		f.brokerDown = false
		return
	}
	f.log("the broker restarts")
	for _, w := range f.brokerWires() {
		w.toNode = w.toNode[:f.rng.IntN(len(w.toNode)+1)]
		w.closeAtFarEnd()
	}
	fresh := f.broker.Snapshot()
	f.broker.Restart(choose(f, fresh, f.saved, lenient.Snapshot{}), f.now)
	f.saved, f.brokerDown, f.brokerForgot = fresh, f.oneIn(2), true
	f.breaks++
}

func (f *fleet) storeFills() {
	if n := choose(f, f.nodes...); n.hub != nil {
		n.storeFull = !n.storeFull
		f.log("node %d: store full %t", n.number, n.storeFull)
		f.breaks++
		n.followSpace()
	}
}

func (f *fleet) hugeRetained() {
	if !f.brokerDown {
		f.log("a huge retained message")
		f.breaks, f.brokerForgot = f.breaks+1, true
		f.fromBroker(f.broker.Inject(packet.Publish{Topic: []byte(hugeTopic), Retain: true, Payload: make([]byte, 2*f.broker.MaxPacketSize)}, f.now))
		if f.oneIn(2) {
			f.cutLink()
		}
	}
}
