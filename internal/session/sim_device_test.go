package session_test

import (
	"slices"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// simDevice is a client that keeps to the specification.
type simDevice struct {
	version  packet.Version
	bridge   bool // before 5.0
	password string
	pipe     *pipe

	lastID   packet.ID
	pending  []*unfinished
	receipts map[packet.ID]*message
	// wanted is its last SUBSCRIBE to t/#, unless it has unsubscribed since.
	wanted            packet.ID
	asked, subscribed bool
	// noLocal is the option of that SUBSCRIBE, and askedAt the step of its last CONNECT or request for t/#.
	noLocal bool
	askedAt int
}

// unfinished is a device's PUBLISH whose handshake has not ended.
type unfinished struct {
	*message
	id       packet.ID
	released bool
}

func (d *simDevice) connected() bool { return d.pipe != nil && d.pipe.greeted }

func (d *simDevice) nextID() packet.ID {
	d.lastID++
	return d.lastID
}

// publishID is the lowest free id, so that ids come round at once.
func (d *simDevice) publishID() packet.ID {
	id := packet.ID(30000)
	for slices.ContainsFunc(d.pending, func(u *unfinished) bool { return u.id == id }) {
		id++
	}
	return id
}

func (d *simDevice) send(p probe.Packet) { d.pipe.push(p.Append(nil, d.pipe.connect.Version)) }

// connectDevice starts a connection: a plain resume, or one with all kinds of options.
func (w *world) connectDevice(varied bool) {
	d := &w.device
	c := &packet.Connect{
		Version: d.version, Bridge: d.bridge && d.version != packet.V5, ClientID: []byte(clientID),
		HasUsername: true, Username: []byte("ann"), HasPassword: true, Password: []byte(d.password),
	}
	expiry, willDelay := uint32(1<<20), uint32(0)
	if varied {
		c.CleanStart, c.KeepAlive = w.oneIn(10), pick[uint16](w, 0, 0, 10)
		expiry = pick(w, 0, 20, expiry, expiry, expiry, expiry, expiry)
	}
	if c.Version == packet.V5 {
		willDelay = pick[uint32](w, 0, 0, 5)
		c.Properties = c.Properties.WithUint(packet.SessionExpiryInterval, expiry).
			WithUint(packet.ReceiveMaximum, pick[uint32](w, 1, 3, 100)).WithUint(packet.MaximumPacketSize, pick[uint32](w, 200, 1<<20)).
			WithUint(packet.TopicAliasMaximum, pick[uint32](w, 0, 1, 10))
	}
	var will *message
	if varied && w.oneIn(2) {
		will = w.newMessage(up, "status", pick[packet.QoS](w, 1, 2), 0)
		will.isWill, will.owed = true, willDelay == 0 && w.settings.WillGrace == 0
		c.Will = &packet.Will{QoS: will.qos, Topic: []byte(will.topic), Payload: will.payload}
		if willDelay > 0 {
			c.Will.Properties = c.Will.Properties.WithUint(packet.WillDelayInterval, willDelay)
		}
	}
	if p := w.arrive(c, !c.CleanStart || w.oneIn(2)); p != nil {
		p.will, d.pipe, d.asked, d.askedAt = will, p, false, w.step
	}
}

func (w *world) publishUp(topic string, qos packet.QoS, padding int) *message {
	d := &w.device
	if d.pipe.connect.Version == packet.V5 {
		padding = 0 // it has been told the broker's limit
	}
	m := w.newMessage(up, topic, qos, padding)
	m.noLocal = d.subscribed && !d.asked && d.noLocal
	p := m.publish()
	if qos > 0 {
		p.ID = d.publishID()
		d.pending = append(d.pending, &unfinished{message: m, id: p.ID})
	}
	d.send(&p)
	return m
}

func (w *world) subscribe(filter string) {
	d := &w.device
	p := &packet.Subscribe{ID: d.nextID(), Subscriptions: []packet.Subscription{{Filter: []byte(filter), QoS: 2}}}
	if filter == "t/#" {
		p.Subscriptions[0].NoLocal = w.oneIn(2)
		p.Properties = p.Properties.WithUint(packet.SubscriptionIdentifier, 7)
		c := d.pipe.connect
		d.wanted, d.asked, d.askedAt, d.noLocal = p.ID, true, w.step, c.Bridge || c.Version == packet.V5 && p.Subscriptions[0].NoLocal
	} else if p.Subscriptions[0].QoS = pick[packet.QoS](w, 1, 2); w.oneIn(2) {
		p.Subscriptions = append(p.Subscriptions, packet.Subscription{Filter: []byte("y"), RetainHandling: 2})
	}
	d.send(p)
}

func (w *world) unsubscribe(filter string) {
	d := &w.device
	if filter == "t/#" {
		d.wanted, d.asked, d.subscribed, d.askedAt = 0, false, false, w.step
	}
	d.send(&packet.Unsubscribe{ID: d.nextID(), Filters: [][]byte{[]byte(filter)}})
}

func (w *world) disconnect() {
	d := &w.device
	if d.pipe.will != nil {
		d.pipe.will.owed = false
	}
	d.send(&packet.Disconnect{})
	d.pipe.inboundEnds, d.pipe = true, nil
}

func (w *world) deviceGets(f *probe.Frame) {
	d := &w.device
	switch f.Type {
	case packet.CONNACK:
		if f.Connack.Code == packet.Success {
			d.greeted(f.Connack.SessionPresent)
		}
	case packet.SUBACK:
		if f.Suback.ID == d.wanted {
			d.asked, d.subscribed = false, !f.Suback.Codes[0].Failed()
		}
	case packet.PUBLISH:
		w.deviceGetsMessage(&f.Publish)
	case packet.PUBREL:
		delete(d.receipts, f.Ack.ID)
		d.send(&packet.Ack{Type: packet.PUBCOMP, ID: f.Ack.ID})
	case packet.PUBACK, packet.PUBREC, packet.PUBCOMP:
		i := slices.IndexFunc(d.pending, func(u *unfinished) bool { return u.id == f.Ack.ID })
		if i < 0 {
			w.fail("the device got %s, and waits for no such thing", describe(f))
		}
		if f.Type == packet.PUBREC && !f.Ack.Code.Failed() {
			d.pending[i].released = true
			d.send(&packet.Ack{Type: packet.PUBREL, ID: f.Ack.ID})
		} else {
			d.pending = slices.Delete(d.pending, i, i+1)
		}
	}
}

func (d *simDevice) greeted(sessionPresent bool) {
	d.pipe.greeted = true
	// A CONNACK that said 0 may have been lost, so it subscribes on each connection.
	d.subscribed = false
	if c := d.pipe.connect; c.CleanStart || !sessionPresent && c.Version != packet.V31 {
		d.pending = nil
		clear(d.receipts)
	}
	if d.pipe.connect.Version == packet.V5 {
		d.pending = slices.DeleteFunc(d.pending, func(u *unfinished) bool { return len(u.payload) > 100 && !u.released })
	}
	for _, u := range d.pending {
		p := u.publish()
		if p.ID, p.Dup = u.id, true; u.released {
			d.send(&packet.Ack{Type: packet.PUBREL, ID: u.id})
		} else {
			d.send(&p)
		}
	}
}

func (w *world) deviceGetsMessage(p *packet.Publish) {
	d, m := &w.device, w.messageOf(p.Payload, down)
	if p.QoS < 2 || d.receipts[p.ID] != m {
		w.arrivedAtDevice(m, p.QoS)
	}
	switch p.QoS {
	case 1:
		d.send(&packet.Ack{Type: packet.PUBACK, ID: p.ID})
	case 2:
		d.receipts[p.ID] = m
		d.send(&packet.Ack{Type: packet.PUBREC, ID: p.ID})
	}
}
