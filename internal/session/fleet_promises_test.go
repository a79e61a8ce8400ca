package session_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// fleetLedger follows every message, and checks the promises.
type fleetLedger struct {
	messages []*fleetMessage
	upTopics []string
	// retained numbers the values of r/value.
	retained int
	// lossless says that this seed's faults leave nothing an excuse for a loss, and exact that they leave none for a repeat.
	lossless, exact bool
	// allStopped says that no link was there for a while.
	allStopped bool
	// breaks counts the faults that have ended a connection to the broker.
	breaks                        int
	switched, moved, brokerForgot bool
	// unanswered are the messages that the broker has sent, by connection and packet id.
	unanswered map[wireID]*fleetMessage
}

type wireID struct {
	wire *wire
	id   packet.ID
}

type fleetMessage struct {
	number int
	from   *fleetDevice // nil for the office
	topic  string
	qos    packet.QoS
	// large is stored once. twin has the bytes of all other twins, and is known only by its Correlation Data.
	large, twin, resent bool
	// storedFor are the sessions that have had it on disk.
	storedFor map[*fleetDevice]bool
	// taken says that a shared link has acknowledged it to the broker.
	taken, deadLetter bool
}

func (m *fleetMessage) String() string {
	return fmt.Sprintf("message %d (%s, QoS %d)", m.number, m.topic, m.qos)
}

func (f *fleet) newMessage(from *fleetDevice, topic string) *fleetMessage {
	m := &fleetMessage{number: len(f.messages), from: from, topic: topic, qos: packet.QoS(f.rng.IntN(3)), storedFor: map[*fleetDevice]bool{}}
	m.twin = topic == "t/all/x" && from != nil && from.version == packet.V5 && m.qos > 0 && len(f.nodes) == 1
	m.large, f.messages = !m.twin && f.oneIn(2), append(f.messages, m)
	return m
}

func (m *fleetMessage) packet() packet.Publish {
	p := packet.Publish{Topic: []byte(m.topic), QoS: m.qos, Payload: fmt.Append(nil, m.number, " ")}
	if m.twin {
		p.Payload = []byte("twin")
	} else if m.large {
		p.Payload = append(p.Payload, make([]byte, 60)...)
	}
	if m.from != nil && m.from.version == packet.V5 {
		p.Properties = p.Properties.WithBytes(packet.CorrelationData, fmt.Append(nil, m.number))
	}
	return p
}

// identify returns nil for a retained value, and for a twin that has lost its properties.
func (f *fleet) identify(topic, payload []byte, properties packet.Properties) *fleetMessage {
	name, _, _ := bytes.Cut(payload, []byte(" "))
	correlation, correlated := properties.Bytes(packet.CorrelationData)
	if string(name) == "twin" {
		name = correlation
	}
	number, err := strconv.Atoi(string(name))
	if err != nil || bytes.HasPrefix(topic, []byte("r/")) {
		return nil
	}
	m := f.messages[number]
	if sent := m.packet(); string(topic) != m.topic || !bytes.Equal(payload, sent.Payload) || correlated && !bytes.Equal(correlation, name) {
		f.fail("%v has become %q on %s, with the Correlation Data %q", m, payload, topic, correlation)
	}
	return m
}

func (f *fleet) officePublishes() {
	if f.brokerDown {
		return
	}
	p := packet.Publish{Topic: []byte("r/value"), QoS: 1, Retain: true}
	if f.oneIn(4) {
		f.retained++
		p.Payload = fmt.Append(nil, f.retained)
	} else {
		p = f.newMessage(nil, choose(f, "t/all", "t/all", "t/"+choose(f, f.devices...).id)).packet()
	}
	f.log("the office publishes %s %.4q at QoS %d", p.Topic, p.Payload, p.QoS)
	f.fromBroker(f.broker.Inject(p, f.now))
}

func (f *fleet) brokerSends(w *wire, data []byte) {
	var p packet.Publish
	if header, _ := packet.ParseHeader(data); w.hub == nil || header.Type != packet.PUBLISH || header.Total() != len(data) || p.Parse(data, w.tap.version) != nil {
		return
	}
	if f.broker.WrapIDsAt%math.MaxUint16 != 0 {
		return // an acknowledgement does not show which message it is for
	}
	if f.unanswered == nil {
		f.unanswered = map[wireID]*fleetMessage{}
	}
	if key := (wireID{w, p.ID}); f.unanswered[key] == nil && !p.Retain && strings.HasPrefix(w.name, "receiver") {
		f.unanswered[key] = f.identify(p.Topic, p.Payload, p.Properties)
	}
}

// owedTo returns the devices whose sessions must store a message that this node's link acknowledges.
func (f *fleet) owedTo(m *fleetMessage) (owed []*fleetDevice) {
	if len(f.nodes) > 1 || f.switched || m.qos == 0 || m.twin {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(f.devices), func(d *fleetDevice) bool { return !d.wants(m) })
}

// brokerReads checks promise 1: a message is on disk before it is acknowledged.
func (f *fleet) brokerReads(w *wire, frame []byte) {
	var ack packet.Ack
	if kind := packet.Type(frame[0] >> 4); kind != packet.PUBACK && kind != packet.PUBREC || ack.Parse(frame, w.tap.version) != nil {
		return
	}
	m := f.unanswered[wireID{w, ack.ID}]
	if delete(f.unanswered, wireID{w, ack.ID}); m == nil {
		return
	}
	m.taken = true
	for _, d := range f.owedTo(m) {
		if !m.storedFor[d] {
			f.fail("%v is acknowledged to the broker, and was never stored for %s", m, d.id)
		}
	}
}

// store checks that no commit leaves a message with some of its sessions only.
func (f *fleet) store(batch []share) {
	for _, s := range batch {
		f.disk[s.session].commit(s.ready)
	}
	var stored []*fleetMessage
	for _, s := range batch {
		for _, c := range s.ready.Changes {
			if s.session > 100 || c.Value == nil {
				continue
			}
			if m := f.storedMessage(s.session, c); m != nil && c.Table == store.DeadLetters {
				m.deadLetter = true
			} else if m != nil {
				m.storedFor[f.devices[s.session-1]], stored = true, append(stored, m)
			}
		}
	}
	for _, m := range stored {
		for _, d := range f.owedTo(m) {
			if !m.storedFor[d] {
				f.fail("%v is stored for some sessions, and not for %s", m, d.id)
			}
		}
	}
}

func (f *fleet) storedMessage(id store.SessionID, c store.Change) *fleetMessage {
	var m *queue.Message
	switch c.Table {
	case store.DeadLetters:
		m = must(session.DecodeDeadLetter(c.Value)).Message
	case store.ToDevice:
		// A row may be deleted in the commit that puts it.
		rows := must(queue.Resolve([]store.Entry{{Value: c.Value}}, math.MaxInt, func(body queue.BodyID) ([]byte, error) {
			return f.disk[body.Link][store.ToDevice][body.Key], nil
		}))
		var err error
		if m, err = queue.DecodeMessage(rows[0].Value); err != nil {
			f.fail("session %d stores a reference ahead of its body", id)
		}
	default:
		return nil
	}
	return f.identify(m.Topic, m.Payload, m.Properties)
}

func (f *fleet) deviceGets(d *fleetDevice, p *packet.Publish) {
	if string(p.Topic) == "r/value" {
		d.value = string(p.Payload)
	}
	m := f.identify(p.Topic, p.Payload, p.Properties)
	if m == nil {
		return
	}
	_, correlated := p.Properties.Bytes(packet.CorrelationData)
	if correlated && !f.settings.Broker.Speaks(packet.V5, false) {
		f.reached["properties come back"] = true
	}
	undisturbed := f.exact && f.breaks == 0 && !f.moved
	switch own := m.from == d && d.noLocal; {
	case own && undisturbed && len(f.nodes) == 1 && !m.twin:
		f.fail("%s gets its own %v", d.id, m)
	case !own && !d.wants(m):
		f.fail("%s gets %v, which it has no filter for", d.id, m)
	case p.QoS > m.qos:
		f.fail("%s gets %v at QoS %d", d.id, m, p.QoS)
	case d.got[m] > 0 && p.QoS == 2 && f.exact && f.breaks == 0:
		f.fail("%s gets %v twice", d.id, m)
	case undisturbed && len(f.nodes) == 1 && d.version == packet.V5 && m.from != nil && m.from.version == packet.V5 && !correlated:
		f.fail("%s gets %v without its properties", d.id, m)
	}
	if d.got[m]++; d.got[m] == 1 && m.qos > 0 && f.lossless && !f.switched && !m.twin {
		f.checkOrder(d, m)
	}
}

func (f *fleet) checkOrder(d *fleetDevice, m *fleetMessage) {
	for _, earlier := range f.messages[:m.number] {
		if earlier.from == m.from && earlier.qos == m.qos && !earlier.twin && d.wants(earlier) && d.got[earlier] == 0 && !earlier.deadLetter {
			f.fail("%s gets %v ahead of %v", d.id, m, earlier)
		}
	}
}

func (f *fleet) audit(d *fleetDevice, notices []notice.Notice) {
	for _, n := range notices {
		f.reach(n.Name)
		switch {
		case n.Cause == notice.Unreadable:
			f.fail("%s has a message that cannot be read", d.id)
		case n.Cause == notice.Gap && f.lossless && !f.allStopped:
			f.fail("%s has a gap", d.id)
		}
	}
}

func (f *fleet) checkConnections(h *fleetHub) {
	if open := slices.DeleteFunc(slices.Clone(f.wires), func(w *wire) bool { return w.hub != h || w.nodeClosed }); len(open) > 3 && f.breaks == 0 && !f.switched {
		f.fail("a link has %d connections", len(open))
	}
}

// checkWoken compares a session with what it said of itself asleep, and with the store.
func (f *fleet) checkWoken(a *fleetActor, asleep session.Summary) {
	f.reached["a sleeper is woken"] = true
	stored := must(session.Decode(a.device.id, f.disk[a.device.session].powerCut(), keyring(0), 0))
	describe := func(s session.Summary) string {
		return fmt.Sprint(s.Owner, s.Away.UnixNano(), s.Subscriptions, s.ToDevice.Messages, s.ToDevice.InFlight, s.ToDevice.Bytes, s.ToBroker.Messages, s.DeadLetters)
	}
	if woken := describe(a.machine.Summary()); woken != describe(asleep) || woken != describe(stored.Summary()) || !slices.Equal(a.machine.Filters(), stored.Filters()) {
		f.fail("%s wakes as %s, slept as %s, and is stored as %s", a.device.id, woken, describe(asleep), describe(stored.Summary()))
	}
}

func (f *fleet) checkTheEnd() {
	routed, twins := map[*fleetMessage]bool{}, 0
	for _, r := range f.broker.Routed {
		if string(r.Topic) != hugeTopic {
			routed[f.identify(r.Topic, r.Payload, r.Properties)] = true
		}
		if string(r.Payload) == "twin" {
			twins++
		}
	}
	for _, m := range f.messages {
		if m.twin && !m.deadLetter {
			twins--
		}
		f.checkDelivered(m, routed[m])
	}
	if twins < 0 {
		f.fail("%d of the messages with the same bytes never reach the broker", -twins)
	}
	for _, d := range f.devices {
		if f.retained > 0 && !f.brokerForgot && f.lossless && !f.switched && d.resubscribed && d.value != fmt.Sprint(f.retained) {
			f.fail("%s is left with the value %q, and the newest is %d", d.id, d.value, f.retained)
		}
		if a := d.actor; a.machine.Shares() != f.settings.Shared || f.settings.Shared && f.switched && !f.brokerForgot && f.broker.Session(d.id).Exists {
			f.fail("%s has not changed its link, or has left its session at the broker", d.id)
		}
	}
	for _, n := range f.nodes {
		for _, h := range n.hubs {
			bodies := len(f.disk[h.link][store.ToDevice])
			if !h.RetiredAt().IsZero() {
				bodies = len(f.disk[h.link][store.ToBroker]) // its backlog goes when it is removed
			}
			if bodies > 0 || h.BodyBytes() != 0 || h.Memory() != 0 {
				f.fail("link %d is left with %d bodies of %d bytes, and %d bytes in memory", h.link, bodies, h.BodyBytes(), h.Memory())
			}
			if (h.spare || !f.settings.Shared) && h.RetiredAt().IsZero() {
				f.fail("link %d is of no use, and is not retired", h.link)
			}
		}
	}
}

func (f *fleet) checkDelivered(m *fleetMessage, routed bool) {
	switch refused := m.topic == "up/refused" || m.topic == "up/poison"; {
	case m.qos == 0:
		return
	case m.deadLetter && !refused && f.breaks == 0:
		f.fail("%v is a dead letter", m)
	case m.topic == "up/poison" && !m.deadLetter:
		f.fail("%v is no dead letter", m)
	case !refused && !routed && !m.deadLetter && !m.twin:
		f.fail("%v was acknowledged, and never reaches the broker", m)
	}
	for _, d := range f.devices {
		known := !m.twin || d.version == packet.V5 && !d.noLocal && f.exact && f.breaks == 0
		if owed := m.storedFor[d] || f.lossless && d.wants(m) && !m.deadLetter; owed && known && d.got[m] == 0 {
			f.fail("%s never gets %v", d.id, m)
		}
	}
}
