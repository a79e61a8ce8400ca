package differential_test

import (
	"math"
	"slices"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	// window is the default of Paho's clients.
	window = 10
	// subscribeID is the packet id of every SUBSCRIBE, and of no PUBLISH.
	subscribeID = math.MaxUint16
)

// outbox is a client's QoS 1 and 2 messages. Its methods return the packets to send.
type outbox struct {
	waiting  []packet.Publish
	inflight []*outgoing
	lastID   packet.ID
}

type outgoing struct {
	packet.Publish
	gotPubrec bool
}

func (o *outbox) size() int            { return len(o.waiting) + len(o.inflight) }
func (o *outbox) add(m packet.Publish) { o.waiting = append(o.waiting, m) }

func (o *outbox) due() (packets []probe.Packet) {
	for len(o.waiting) > 0 && len(o.inflight) < window {
		m := &outgoing{Publish: o.waiting[0]}
		o.lastID = o.lastID%(subscribeID-1) + 1
		m.ID = o.lastID
		o.waiting, o.inflight = o.waiting[1:], append(o.inflight, m)
		packets = append(packets, &m.Publish)
	}
	return packets
}

// again is for a new connection (MQTT-4.4.0-1). Without a session, each message starts over.
func (o *outbox) again(sessionPresent bool) (packets []probe.Packet) {
	for _, m := range o.inflight {
		m.Dup, m.gotPubrec = sessionPresent, m.gotPubrec && sessionPresent
		if m.gotPubrec {
			packets = append(packets, &packet.Ack{Type: packet.PUBREL, ID: m.ID})
		} else {
			packets = append(packets, &m.Publish)
		}
	}
	return packets
}

func (o *outbox) acknowledged(ack packet.Ack) []probe.Packet {
	i := slices.IndexFunc(o.inflight, func(m *outgoing) bool { return m.ID == ack.ID })
	switch {
	case i < 0:
		return nil
	case ack.Type == packet.PUBREC && !ack.Code.Failed():
		o.inflight[i].gotPubrec = true
		return []probe.Packet{&packet.Ack{Type: packet.PUBREL, ID: ack.ID}}
	}
	o.inflight = slices.Delete(o.inflight, i, i+1)
	return o.due()
}
