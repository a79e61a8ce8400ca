package hold

import (
	"time"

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

// fullReceiveWindow is how many unacknowledged messages show that a 5.0 link is behind. Its Receive
// Maximum is far higher, so the broker's queue stays empty until then.
const fullReceiveWindow = 2048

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
	g := e.a.group
	full := e.a.host.policy.limitsOf(g.name).DeliveryWindow
	if e.peer.Protocol.Version() == packet.V5 {
		full = max(full, fullReceiveWindow)
	}
	e.subscriber = g.window.Subscribe(full)
}

// resubscribe follows a change of the actor's group.
func (e *endpoint) resubscribe() {
	if e.subscriber != nil {
		e.subscriber.Leave()
		e.subscribe()
	}
}
