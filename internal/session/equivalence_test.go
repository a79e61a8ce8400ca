package session_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// A 5.0 device does the same random things twice: at a faultless broker, and through a machine at a
// broker that lacks some of 5.0, or all of it. It must get the same both times. Payloads repeat, so
// that a true message that is taken for an echo or a copy is missed.
func TestADeviceGetsWhatAFaultlessBrokerWouldSend(t *testing.T) {
	t.Parallel()
	for seed := range *seeds / 4 {
		random := rand.New(rand.NewPCG(seed, 1))
		some := func() bool { return random.IntN(2) == 0 }
		faults := lenient.Faults{
			No5: some(), No311: random.IntN(4) == 0, CopyPerSubscription: some(), FirstSubscriptionQoS: some(), RetainedBeforeSuback: some(),
			IgnoreRetainHandling: some(), IgnoreSubscriptionIDs: some(), QoS2AtPublish: some(),
			// A broker's own No Local hides how many copies it sends, and which filter's QoS they have.
			IgnoreNoLocal: true,
		}
		direct, held := newDirect(), newHeld(t, faults)
		var story []string
		for range 40 {
			what, act := randomAct(random, faults)
			want, got := act(direct), act(held)
			if story = append(story, what); !slices.Equal(got, want) {
				t.Fatalf("seed %d, %+v:\n%s\ngot  %q\nwant %q", seed, faults, strings.Join(story, "\n"), got, want)
			}
		}
	}
}

// stage has a device and a broker, with or without a machine between them.
type stage struct {
	broker *lenient.Core
	now    time.Time
	// fromDevice and fromBroker carry frames on, as far as they lead.
	fromDevice func(frame []byte)
	fromBroker func([]lenient.Output)
	settle     func()

	lastID  packet.ID
	aliases topicAliases
	answers []probe.Packet
	got     []string
}

func randomAct(random *rand.Rand, faults lenient.Faults) (what string, act func(*stage) []string) {
	one := func(of ...string) []byte { return []byte(of[random.IntN(len(of))]) }
	filter, qos := one("a/#", "a/+", "a/x", "+/x", "#", "b/x"), packet.QoS(random.IntN(3))
	message := packet.Publish{Topic: one("a/x", "a/y", "b/x", "a"), Payload: one("on", "off"), QoS: qos, Retain: random.IntN(4) == 0}
	times := 1 + random.IntN(3)
	switch n := random.IntN(10); {
	case n < 3:
		if faults.FirstSubscriptionQoS && !faults.CopyPerSubscription && bytes.ContainsAny(filter, "+#") {
			qos = max(qos, 1) // at QoS 0 it is not always raised, and this broker would then lower a message
		}
		p := packet.Subscribe{Subscriptions: []packet.Subscription{{Filter: filter, QoS: qos, NoLocal: random.IntN(3) == 0, RetainHandling: uint8(random.IntN(3))}}}
		if id := uint32(random.IntN(5)); id > 0 {
			p.Properties = p.Properties.WithUint(packet.SubscriptionIdentifier, id)
		}
		return describe(split(p.Append(nil, packet.V5), packet.V5)[0]), func(s *stage) []string { p.ID = s.nextID(); return s.send(&p) }
	case n == 3:
		return "UNSUBSCRIBE " + string(filter), func(s *stage) []string { return s.send(&packet.Unsubscribe{ID: s.nextID(), Filters: [][]byte{filter}}) }
	case n == 4:
		return "time passes", func(s *stage) []string { s.now = s.now.Add(time.Duration(times) * 3 * time.Second); return s.send() }
	case n < 7:
		return fmt.Sprint("the device, ", times, " times: ", describeMessage(&message)), func(s *stage) []string {
			var packets []probe.Packet
			for range times {
				numbered := message
				numbered.ID = s.nextID()
				packets = append(packets, &numbered)
			}
			return s.send(packets...)
		}
	}
	return fmt.Sprint("another client, ", times, " times: ", describeMessage(&message)), func(s *stage) []string {
		for range times {
			s.fromBroker(s.broker.Inject(message, s.now))
		}
		return s.send()
	}
}

func describeMessage(p *packet.Publish) string {
	var ids []uint32
	for property := range p.Properties.All() {
		ids = append(ids, property.Uint)
	}
	slices.Sort(ids)
	return fmt.Sprintf("%s %s qos=%d retain=%t ids=%v", p.Topic, p.Payload, p.QoS, p.Retain, slices.Compact(ids))
}

func (s *stage) nextID() packet.ID {
	s.lastID++
	return s.lastID
}

// send returns all that the device has got by the time that nothing is under way, in no order.
func (s *stage) send(packets ...probe.Packet) (got []string) {
	for s.answers = append(s.answers, packets...); ; {
		next := s.answers
		s.answers = nil
		for _, p := range next {
			s.fromDevice(p.Append(nil, packet.V5))
		}
		if s.settle(); len(s.answers) == 0 {
			got, s.got = slices.Sorted(slices.Values(s.got)), nil
			return got
		}
	}
}

func (s *stage) deviceGets(f *probe.Frame) {
	answer := func(kind packet.Type, id packet.ID) { s.answers = append(s.answers, &packet.Ack{Type: kind, ID: id}) }
	switch f.Type {
	case packet.PUBLISH:
		s.aliases.resolve(&f.Publish)
		if s.got = append(s.got, describeMessage(&f.Publish)); f.Publish.QoS > 0 {
			answer(packet.PUBACK+packet.Type(f.Publish.QoS-1), f.Publish.ID)
		}
	case packet.PUBREC, packet.PUBREL:
		answer(f.Type+1, f.Ack.ID)
	case packet.SUBACK, packet.DISCONNECT:
		s.got = append(s.got, describe(f))
	}
}

var stagedConnect = words{"5.0", "user=ann", "password=secret", "session_expiry=3600", "alias_max=2"}.connect(clientID)

func newDirect() *stage {
	s := &stage{broker: lenient.NewCore(lenient.Options{}), now: epoch, settle: func() {}}
	conn := s.broker.Open()
	s.fromBroker = func(outputs []lenient.Output) {
		for _, out := range outputs {
			s.deviceGets(split(out.Data, packet.V5)[0])
		}
	}
	s.fromDevice = func(frame []byte) { s.fromBroker(s.broker.Receive(conn, frame, s.now)) }
	s.fromDevice(stagedConnect.Append(nil))
	return s
}

// heldStage drives a machine without faults or delay.
type heldStage struct {
	stage
	t            *testing.T
	machine      *session.Machine
	disk         memoryDisk
	taps         map[outbox.ConnID]*tap
	device, link outbox.ConnID
	atBroker     lenient.ConnID
}

func newHeld(t *testing.T, faults lenient.Faults) *stage {
	settings := defaultSettings()
	describeBroker(&settings.Broker, faults)
	h := &heldStage{t: t, machine: session.New(clientID, settings, keyring(0), 1), disk: memoryDisk{}}
	h.stage = stage{
		broker: lenient.NewCore(lenient.Options{Faults: faults}), now: epoch, aliases: topicAliases{},
		fromDevice: func(frame []byte) { h.feed(h.device, frame) }, fromBroker: h.route, settle: h.run,
	}
	h.device, _ = h.machine.Arrive(h.now, arrivalFor(stagedConnect))
	h.taps = map[outbox.ConnID]*tap{h.device: newTap(validate.FromBroker, packet.V5)}
	h.taps[h.device].received(stagedConnect.Append(nil))
	h.run()
	return &h.stage
}

func (h *heldStage) feed(conn outbox.ConnID, frame []byte) {
	if f := h.taps[conn].received(frame); f.Header.Type == packet.CONNACK {
		h.machine.Connected(h.now, &f.Connack)
	} else {
		h.machine.Receive(h.now, conn, f)
	}
}

func (h *heldStage) route(outputs []lenient.Output) {
	for _, out := range outputs {
		h.feed(h.link, out.Data)
	}
}

func (h *heldStage) run() {
	for h.machine.Advance(h.now); h.machine.Work() != outbox.NoWork; h.machine.Advance(h.now) {
		ready := h.machine.Ready()
		h.disk.commit(ready)
		for _, action := range ready.Actions {
			switch a := action.(type) {
			case outbox.Dial:
				h.link, h.atBroker, h.taps[a.Conn] = a.Conn, h.broker.Open(), newTap(validate.FromClient, a.Connect.Version)
				h.carry(a.Conn, a.Connect.Append(nil))
			case outbox.Send:
				h.carry(a.Conn, a.Frames)
			case outbox.Load:
				h.machine.Loaded(a.Rows.Table, h.disk.read(a.Rows))
			case outbox.Close:
				h.t.Fatal("a connection is closed: ", a.Why)
			}
		}
	}
}

func (h *heldStage) carry(conn outbox.ConnID, data []byte) {
	frames, err := h.taps[conn].sent(data)
	if err != nil {
		h.t.Fatal(err)
	}
	if conn == h.link {
		h.route(h.broker.Receive(h.atBroker, data, h.now))
		return
	}
	for _, f := range frames {
		h.deviceGets(f)
	}
}
