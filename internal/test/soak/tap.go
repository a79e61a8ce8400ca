package soak

import (
	"io"
	"sync"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// tap turns the bytes of one connection between mqttwall and the broker into events.
type tap struct {
	run  *run
	link int

	mu     sync.Mutex
	device int // -1 unless the connection is a device's link
	// The messages in flight on this connection. An acknowledgement for one
	// from an earlier connection proves nothing.
	up, down map[packet.ID]int
}

func (r *run) newTap() (fromWall, fromBroker io.Writer, ended func()) {
	t := &tap{run: r, link: int(r.lastLink.Add(1)), device: -1, up: map[packet.ID]int{}, down: map[packet.ID]int{}}
	r.openTaps.Add(1)
	return &tapSide{tap: t, see: t.fromWall}, &tapSide{tap: t, see: t.fromBroker}, func() {
		t.note(linkClosed, 0, 0)
		r.openTaps.Add(-1)
	}
}

type tapSide struct {
	*tap
	stream probe.Stream
	see    func(*probe.Frame)
}

func (s *tapSide) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stream.Feed(data)
	for {
		f, err := s.stream.Next(s.run.Version)
		if err != nil {
			s.run.journal.anomaly(max(s.device, 0), "link %d carried a broken frame: %v", s.link, err)
		}
		if f == nil || err != nil {
			return len(data), nil
		}
		s.see(f)
	}
}

func (t *tap) note(k kind, number int, id packet.ID) {
	if t.device >= 0 {
		t.run.journal.add(event{kind: k, device: t.device, link: t.link, number: number, id: id})
	}
}

func (t *tap) fromWall(f *probe.Frame) {
	switch f.Type {
	case packet.CONNECT:
		for device := range t.run.Devices {
			if string(f.Connect.ClientID) == deviceID(device) {
				t.device = device
			}
		}
		t.note(linkOpened, 0, 0)
	case packet.PUBLISH:
		t.begin(t.up, upForwarded, up, f.Publish)
	case packet.PUBACK, packet.PUBREC:
		t.finish(t.down, downAcked, f.Ack)
	}
}

func (t *tap) fromBroker(f *probe.Frame) {
	switch {
	case f.Type == packet.SUBACK:
		t.note(linkSubscribed, 0, 0)
	case f.Type == packet.PUBLISH:
		t.begin(t.down, downForwarded, down, f.Publish)
	case f.Type == packet.PUBACK, f.Type == packet.PUBCOMP, f.Type == packet.PUBREC && t.run.QoS2AtPublish:
		t.finish(t.up, upAccepted, f.Ack)
	}
}

func (t *tap) begin(inflight map[packet.ID]int, k kind, d direction, message packet.Publish) {
	if number, ok := t.run.journal.read(max(t.device, 0), d, message); ok {
		inflight[message.ID] = number
		t.note(k, number, message.ID)
	}
}

func (t *tap) finish(inflight map[packet.ID]int, k kind, ack packet.Ack) {
	if number, ok := inflight[ack.ID]; ok && !ack.Code.Failed() {
		t.note(k, number, ack.ID)
	}
	delete(inflight, ack.ID)
}
