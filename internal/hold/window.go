package hold

import (
	"time"

	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Take implements session.Host.
func (a *actor) Take(replay bool) bool { return a.publisher.Take(replay) }

// windowHasRoom lets the link use the room that it has waited for.
func (a *actor) windowHasRoom() {
	a.do(func(now time.Time) {
		a.machine.Advance(now)
		a.publisher.Woken()
	})
}

// countDelivery tells the upstream's window how the link keeps up.
func (e *endpoint) countDelivery(header packet.Header) {
	needsAck := header.Type == packet.PUBLISH && header.Flags&qosFlags != 0
	if e.subscriber == nil && (needsAck || header.Type == packet.SUBACK) {
		e.subscribe()
	}
	if needsAck {
		e.subscriber.Received()
	}
	e.sendsPubrel = e.sendsPubrel || header.Type == packet.PUBREL
}

// endsDelivery reports whether a packet frees a place in the broker's window. Some brokers never
// send a PUBREL, and wait for no PUBCOMP.
func (e *endpoint) endsDelivery(sent packet.Type) bool {
	return sent == packet.PUBACK || sent == packet.PUBCOMP || sent == packet.PUBREC && !e.sendsPubrel
}

func (e *endpoint) subscribe() {
	g := e.owner.upstreamGroup()
	e.subscriber = g.window.Subscribe(e.host.policy.limitsOf(g.name).DeliveryWindow)
}

// resubscribe follows a change of the actor's group.
func (e *endpoint) resubscribe() {
	if e.subscriber != nil {
		e.subscriber.Leave()
		e.subscribe()
	}
}

// probe asks whether the broker has more for the link, if the window wants to know.
func (e *endpoint) probe() {
	if e.subscriber != nil && !e.probing && e.subscriber.Probe() {
		e.probing, e.pingsBeforeProbe = true, e.pings
		ping := packet.AppendPingreq(nil)
		e.peer.Sent(validate.FromClient, ping)
		e.witness.Sent(ping)
		e.conn.Write(ping)
	}
}

// answersProbe takes a PINGRESP, and reports whether it is the probe's and not the machine's.
func (e *endpoint) answersProbe() bool {
	if !e.probing || e.pingsBeforeProbe > 0 {
		e.pings, e.pingsBeforeProbe = max(0, e.pings-1), max(0, e.pingsBeforeProbe-1)
		return false
	}
	if e.probing = false; e.subscriber != nil {
		e.subscriber.ProbeAnswered()
		e.probe()
	}
	return true
}
