package session_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// fleetDevice is a client with a persistent session that keeps to the protocol.
type fleetDevice struct {
	fleet   *fleet
	id      string
	session store.SessionID
	version packet.Version
	// It subscribes to t/#, to its own topic below that, and to r/#. A 5.0 one may have No Local.
	noLocal, vouched bool
	actor            *fleetActor

	wire     *wire
	accepted bool
	lastID   packet.ID
	// unacknowledged are its PUBLISH and PUBREL packets, and unreleased the ids of the QoS 2 messages that it has.
	unacknowledged []*outgoing
	unreleased     map[packet.ID]bool
	// resubscribed says that lastSubscribe was answered.
	resubscribed  bool
	lastSubscribe packet.ID
	got           map[*fleetMessage]int
	value         string
}

type outgoing struct {
	message *fleetMessage
	id      packet.ID
	pubrec  bool
}

func newFleetDevice(f *fleet, number int) *fleetDevice {
	d := &fleetDevice{
		fleet: f, id: fmt.Sprint("d", number), session: store.SessionID(number + 1), version: choose(f, packet.V31, packet.V311, packet.V5, packet.V5),
		vouched: f.oneIn(2), unreleased: map[packet.ID]bool{}, got: map[*fleetMessage]int{},
	}
	d.noLocal, f.disk[d.session] = d.version == packet.V5 && f.oneIn(3), memoryDisk{}
	return d
}

func (d *fleetDevice) connect() {
	f := d.fleet
	if n := choose(f, f.nodes...); d.actor == nil && n.hub != nil && len(f.disk[d.session]) == 0 {
		n.claim(d)
	}
	connect := probe.Login(probe.Persistent(d.version, d.id), "ann", "secret")
	connect.KeepAlive = 0
	w := &wire{fleet: f, name: d.id, tap: newTap(validate.FromBroker, d.version)}
	w.atFarEnd = func(frame []byte) {
		if frame == nil {
			d.wire, d.accepted = nil, false
		} else {
			d.receive(split(frame, d.version)[0])
		}
	}
	if d.actor != nil && d.actor.arrive(w, &connect) {
		f.log("%s connects", d.id)
		d.wire = w
	}
}

func (d *fleetDevice) send(p probe.Packet) {
	d.wire.toNode = append(d.wire.toNode, p.Append(nil, d.version))
}

func (d *fleetDevice) nextID() packet.ID {
	d.lastID++
	return d.lastID
}

func (d *fleetDevice) subscribe(filters ...string) {
	p := &packet.Subscribe{ID: d.nextID()}
	for _, filter := range filters {
		p.Subscriptions = append(p.Subscriptions, packet.Subscription{Filter: []byte(filter), QoS: 2, NoLocal: d.noLocal})
	}
	d.resubscribed, d.lastSubscribe = false, p.ID
	d.send(p)
}

func (d *fleetDevice) subscribeForGood() {
	if !d.accepted {
		d.fleet.fail("%s was not accepted", d.id)
	}
	d.subscribe("t/all/#", "t/"+d.id, "r/#")
	if d.fleet.oneIn(2) {
		d.subscribe("t/all")
	}
}

// wants reports whether a message matches a filter that it never leaves.
func (d *fleetDevice) wants(m *fleetMessage) bool {
	return (strings.HasPrefix(m.topic, "t/all") || m.topic == "t/"+d.id) && (m.from != d || !d.noLocal)
}

func (d *fleetDevice) act() {
	f := d.fleet
	switch n := f.rng.IntN(20); {
	case n < 2:
		d.wire.cut()
	case n == 2:
		d.send(&packet.Unsubscribe{ID: d.nextID(), Filters: [][]byte{[]byte("r/#")}})
		d.subscribe("r/#")
	case len(d.unacknowledged) < 8:
		m := f.newMessage(d, choose(f, "t/all", "t/all/x", "t/"+choose(f, f.devices...).id, "up", choose(f, f.upTopics...)))
		out := &outgoing{message: m}
		if m.qos > 0 {
			out.id, d.unacknowledged = d.nextID(), append(d.unacknowledged, out)
		}
		d.publish(out, false)
	}
}

func (d *fleetDevice) publish(out *outgoing, dup bool) {
	p := out.message.packet()
	p.ID, p.Dup = out.id, dup
	d.send(&p)
}

func (d *fleetDevice) receive(frame *probe.Frame) {
	answer := func(kind packet.Type, id packet.ID) { d.send(&packet.Ack{Type: kind, ID: id}) }
	switch p := &frame.Publish; frame.Type {
	case packet.CONNACK:
		d.accepted = true
		for _, out := range d.unacknowledged {
			if out.pubrec {
				answer(packet.PUBREL, out.id)
			} else {
				out.message.resent = true
				d.publish(out, true)
			}
		}
		if d.lastID > 0 && !d.resubscribed {
			d.subscribe("r/#")
		}
	case packet.SUBACK:
		d.resubscribed = d.resubscribed || frame.Suback.ID == d.lastSubscribe && !frame.Suback.Codes[0].Failed()
	case packet.PUBLISH:
		if p.QoS < 2 || !d.unreleased[p.ID] {
			d.fleet.deviceGets(d, p)
		}
		if d.unreleased[p.ID] = p.QoS == 2; p.QoS > 0 {
			answer(packet.PUBACK+packet.Type(p.QoS-1), p.ID)
		}
	case packet.PUBREL:
		delete(d.unreleased, frame.Ack.ID)
		answer(packet.PUBCOMP, frame.Ack.ID)
	case packet.PUBACK, packet.PUBREC, packet.PUBCOMP:
		i := slices.IndexFunc(d.unacknowledged, func(out *outgoing) bool { return out.id == frame.Ack.ID })
		if i < 0 {
			return
		}
		if out := d.unacknowledged[i]; frame.Type == packet.PUBREC {
			out.pubrec = true
			answer(packet.PUBREL, out.id)
		} else {
			d.unacknowledged = slices.Delete(d.unacknowledged, i, i+1)
		}
	}
}
