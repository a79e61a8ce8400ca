package soak

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	// Each peer publishes a burst at every beat, as its window allows.
	beat   = 25 * time.Millisecond
	burst  = 4
	window = 8
	// trickle is the pace of a service whose messages pile up at the broker.
	trickle = 4 * beat
)

// peer is one end of a numbered conversation: a device behind mqttwall, which
// keeps its session as the specification asks, or its service at the broker,
// which starts afresh on each connection.
type peer struct {
	run      *run
	device   int
	isDevice bool
	addr     string

	subscriptions atomic.Int64 // granted so far
	idle          atomic.Bool  // it has stopped publishing, and nothing is in flight

	lastNumber     int
	lastSent       time.Time
	inflight       []outgoing
	awaitingPubrel map[packet.ID]bool
}

type outgoing struct {
	number     int
	pubrelSent bool
}

func (o outgoing) id() packet.ID { return packet.ID(o.number%math.MaxUint16 + 1) }

func (p *peer) directions() (out, in direction) {
	if p.isDevice {
		return up, down
	}
	return down, up
}

func (p *peer) note(k kind, number int) {
	p.run.journal.add(event{kind: k, device: p.device, number: number})
}

func (p *peer) live(ctx context.Context) {
	for ctx.Err() == nil {
		if c, err := probe.Dial(ctx, p.addr); err == nil {
			stop := context.AfterFunc(ctx, c.Close)
			if err := p.converse(c); errors.Is(err, probe.ErrGarbled) {
				p.run.journal.anomaly(p.device, "%v", err)
			}
			stop()
			c.Close()
		}
		time.Sleep(beat)
	}
}

func (p *peer) converse(c *probe.Client) error {
	if err := p.connect(c); err != nil {
		return err
	}
	for nextBeat := time.Now(); ; {
		if !time.Now().Before(nextBeat) || p.isDevice && p.run.piling.Load() && len(p.inflight) <= window-burst {
			nextBeat = time.Now().Add(beat)
			if err := p.publishBurst(c); err != nil {
				return err
			}
		}
		f, err := c.Await(time.Until(nextBeat), probe.Any)
		if errors.Is(err, probe.ErrTimeout) {
			continue
		} else if err != nil {
			return err
		}
		if err := p.handle(c, f); err != nil {
			return err
		}
	}
}

func (p *peer) connect(c *probe.Client) error {
	connect := probe.Clean(p.run.Version, fmt.Sprint("service", p.device))
	if p.isDevice {
		connect = probe.Persistent(p.run.Version, deviceID(p.device))
	}
	connect.KeepAlive = 0
	connack, err := c.Connect(connect)
	if err != nil {
		return err
	}
	if p.isDevice && p.subscriptions.Load() > 0 {
		if !connack.SessionPresent && p.run.Version != packet.V31 {
			p.run.journal.anomaly(p.device, "Session Present was 0 on return")
		}
		return p.resend(c)
	}
	p.inflight, p.awaitingPubrel = nil, map[packet.ID]bool{}
	_, in := p.directions()
	codes, err := c.Subscribe(2, topic(p.device, in))
	if err != nil {
		return err
	} else if codes[0] != packet.GrantedQoS2 {
		return fmt.Errorf("SUBACK %s", codes[0])
	}
	p.subscriptions.Add(1)
	return nil
}

func (p *peer) packetFor(o outgoing, dup bool) probe.Packet {
	if o.pubrelSent {
		return &packet.Ack{Type: packet.PUBREL, ID: o.id()}
	}
	out, _ := p.directions()
	message := numbered(p.device, out, o.number)
	message.ID, message.Dup = o.id(), dup
	return &message
}

func (p *peer) resend(c *probe.Client) error {
	var packets []probe.Packet
	for _, o := range p.inflight {
		if !o.pubrelSent {
			p.note(upResent, o.number)
		}
		packets = append(packets, p.packetFor(o, true))
	}
	return c.Send(packets...)
}

func (p *peer) publishBurst(c *probe.Client) error {
	if !p.run.publishing.Load() {
		p.idle.Store(len(p.inflight) == 0)
		return nil
	}
	p.idle.Store(false)
	if !p.isDevice && p.run.piling.Load() {
		return nil
	}
	var packets []probe.Packet
	for len(packets) < burst && len(p.inflight) < window && (p.isDevice || p.brokerHasRoom()) {
		p.lastNumber, p.lastSent = p.lastNumber+1, time.Now()
		if !p.isDevice {
			p.note(downSent, p.lastNumber)
		}
		o := outgoing{number: p.lastNumber}
		p.inflight, packets = append(p.inflight, o), append(packets, p.packetFor(o, false))
	}
	return c.Send(packets...)
}

// brokerHasRoom slows a service down before it stops it, so that messages are still under way late in a long fault.
func (p *peer) brokerHasRoom() bool {
	fullness := p.run.queues.fullness(p.device, p.lastNumber+1)
	return fullness <= 0.5 || fullness <= 1 && time.Since(p.lastSent) >= trickle
}

func (p *peer) handle(c *probe.Client, f *probe.Frame) error {
	switch f.Type {
	case packet.PUBLISH:
		return p.receive(c, f.Publish)
	case packet.PUBREL:
		delete(p.awaitingPubrel, f.Ack.ID)
		return c.SendAck(packet.PUBCOMP, f.Ack.ID)
	case packet.PUBACK, packet.PUBREC, packet.PUBCOMP:
		return p.acknowledged(c, f.Ack)
	default:
		return nil
	}
}

func (p *peer) receive(c *probe.Client, message packet.Publish) error {
	_, in := p.directions()
	number, ok := p.run.journal.read(p.device, in, message)
	if ok && (message.QoS == 1 || !p.awaitingPubrel[message.ID]) {
		p.note(map[direction]kind{up: upReceived, down: downReceived}[in], number)
	}
	if message.QoS < 2 {
		return c.SendAck(packet.PUBACK, message.ID)
	}
	p.awaitingPubrel[message.ID] = true
	return c.SendAck(packet.PUBREC, message.ID)
}

func (p *peer) acknowledged(c *probe.Client, ack packet.Ack) error {
	i := slices.IndexFunc(p.inflight, func(o outgoing) bool { return o.id() == ack.ID })
	if i < 0 || ack.Code.Failed() && ack.Type != packet.PUBCOMP {
		p.run.journal.anomaly(p.device, "unexpected %s %s for id %d", ack.Type, ack.Code, ack.ID)
		return nil
	}
	if p.isDevice && ack.Type != packet.PUBCOMP {
		p.note(upAcked, p.inflight[i].number)
	}
	if ack.Type == packet.PUBREC {
		p.inflight[i].pubrelSent = true
		return c.SendAck(packet.PUBREL, ack.ID)
	}
	if !p.isDevice {
		p.note(downAccepted, p.inflight[i].number)
	}
	p.inflight = slices.Delete(p.inflight, i, i+1)
	return nil
}
