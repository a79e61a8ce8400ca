package soak

import (
	"errors"
	"io"
	"sync"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// tap turns the bytes of one connection between mqttwall and the broker into events.
type tap struct {
	run  *run
	link int

	mu      sync.Mutex
	version packet.Version
	purpose
	// The messages in flight on this connection. An acknowledgement for one
	// from an earlier connection proves nothing.
	up, down map[packet.ID]serial
}

// serial names a message within its direction.
type serial struct{ device, number int }

func (r *run) newTap() (fromWall, fromBroker io.Writer, ended func()) {
	t := &tap{run: r, link: int(r.lastLink.Add(1)), version: r.Version, up: map[packet.ID]serial{}, down: map[packet.ID]serial{}}
	r.openTaps.Add(1)
	return &tapSide{tap: t, see: t.fromWall}, &tapSide{tap: t, see: t.fromBroker}, func() {
		t.noteForAll(linkClosed)
		r.openTaps.Add(-1)
	}
}

type tapSide struct {
	*tap
	stream probe.Stream
	see    func(*probe.Frame)
}

var errCut = errors.New("a fault cuts this connection")

func (s *tapSide) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stream.Feed(data)
	for {
		f, err := s.stream.Next(s.version)
		if err != nil {
			s.anomaly("link %d carried a broken frame: %v", s.link, err)
		}
		if f == nil || err != nil {
			break
		}
		s.see(f)
	}
	if len(s.up) > 0 && s.run.cutPublisher.CompareAndSwap(true, false) ||
		len(s.down) > 0 && s.run.cutReceiver.CompareAndSwap(true, false) {
		s.noteForAll(linkCut)
		return 0, errCut
	}
	return len(data), nil
}

func (t *tap) anomaly(format string, args ...any) {
	device := 0
	if len(t.devices) > 0 {
		device = t.devices[0]
	}
	t.run.journal.anomaly(device, format, args...)
}

func (t *tap) note(k kind, m serial, id packet.ID) {
	e := event{kind: k, device: m.device, number: m.number, link: t.link, receiver: t.receiver, id: id}
	t.run.journal.add(e)
	t.run.queues.note(e)
}

func (t *tap) noteForAll(k kind) {
	for _, device := range t.devices {
		t.note(k, serial{device: device}, 0)
	}
}

func (t *tap) fromWall(f *probe.Frame) {
	switch f.Type {
	case packet.CONNECT:
		t.version, t.purpose = f.Connect.Version, t.run.purposeOf(&f.Connect)
		t.noteForAll(linkOpened)
		if id := string(f.Connect.ClientID); f.Connect.CleanStart && t.run.Shared && t.run.queues.retire(id) {
			t.run.journal.add(event{kind: linkRetired, link: t.link, receiver: id})
		}
	case packet.SUBSCRIBE:
		if len(t.devices) == 0 {
			t.anomaly("connection %d subscribed, though it is no link", t.link)
		}
	case packet.PUBLISH:
		if !t.publishes {
			t.anomaly("connection %d published, though that is not its job", t.link)
		}
		t.begin(t.up, upForwarded, up, f.Publish)
	case packet.PUBACK, packet.PUBREC:
		t.finish(t.down, downAcked, f.Ack)
	}
}

// fromBroker leaves out what the side connection gets while it asks for retained
// messages: the receiver has its own copy, and only that may reach a device.
func (t *tap) fromBroker(f *probe.Frame) {
	switch {
	case f.Type == packet.SUBACK && t.receiver != "":
		t.noteForAll(linkSubscribed)
	case f.Type == packet.PUBLISH && t.receiver != "":
		t.begin(t.down, downForwarded, down, f.Publish)
	case f.Type == packet.PUBACK, f.Type == packet.PUBCOMP, f.Type == packet.PUBREC && t.run.QoS2AtPublish:
		t.finish(t.up, upAccepted, f.Ack)
	}
}

func (t *tap) begin(inflight map[packet.ID]serial, k kind, d direction, message packet.Publish) {
	device := t.deviceOf(message.Topic, d)
	if number, ok := t.run.journal.read(device, d, message); ok {
		inflight[message.ID] = serial{device, number}
		t.note(k, inflight[message.ID], message.ID)
	}
}

func (t *tap) finish(inflight map[packet.ID]serial, k kind, ack packet.Ack) {
	if m, ok := inflight[ack.ID]; ok && !ack.Code.Failed() {
		t.note(k, m, ack.ID)
	}
	delete(inflight, ack.ID)
}
