package sharedlink

import (
	"fmt"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// These are the events of a Hub's connections. They are named as those of session.Machine are.

// errand is what one of the three connections does.
type errand interface {
	connection() *conn
	opened(*packet.Connack)
	dialFailed(protocol.Answer)
	receive(*validate.Frame) error
	// lost follows the end of a connection that the hub has not asked for.
	lost(hungUp bool)
}

func (h *Hub) errandOn(id outbox.ConnID, in connState) errand {
	for _, e := range [...]errand{&h.receiver, &h.publisher, &h.side} {
		if c := e.connection(); c.ID == id && c.state == in {
			return e
		}
	}
	return nil
}

// Connected answers a Dial with the broker's CONNACK, which is not kept.
func (h *Hub) Connected(now time.Time, id outbox.ConnID, connack *packet.Connack) {
	h.clock.Set(now)
	e, answer := h.errandOn(id, dialling), protocol.ReadConnack(connack.Code)
	switch {
	case e == nil:
		h.prompt.Do(outbox.Close{Conn: id, Why: "it is no longer needed"})
	case answer == protocol.Accepted:
		e.connection().open(connack)
		e.opened(connack)
	default:
		reason := packet.ConnackCode(packet.V5, connack.Code)
		h.prompt.Do(outbox.Close{Conn: id, Why: "it refused the CONNECT: " + reason.String(), ByPeer: true})
		if c := e.connection(); !c.refused && (answer == protocol.Refused || answer == protocol.Redirected) {
			c.refused = true
			h.prompt.NoteMany(notice.SharedRefused, nil, 1, reason)
		}
		h.DialFailed(now, id, answer)
	}
}

// DialFailed answers a Dial that got no CONNACK.
func (h *Hub) DialFailed(now time.Time, id outbox.ConnID, answer protocol.Answer) {
	h.clock.Set(now)
	e := h.errandOn(id, dialling)
	if e == nil {
		return
	}
	c := e.connection()
	c.state = unconnected
	if answer == protocol.WrongVersion {
		h.unspoken |= upstream.VersionOf(c.Version)
		if h.unspoken.Has(upstream.VersionOf(h.version())) {
			h.unspoken = 0
			h.prompt.Note(notice.LinkWrongVersion)
		} else {
			return // the next version is tried at once
		}
	}
	c.backoff.Lengthen(now)
	e.dialFailed(answer)
}

// Wants reports whether the driver may give the hub frames from a connection.
func (h *Hub) Wants(id outbox.ConnID) bool {
	return h.errandOn(id, open) != nil && (id == h.publisher.ID || !h.router.full())
}

// Receive takes a readable frame that has passed the validator, and keeps none of it.
func (h *Hub) Receive(now time.Time, id outbox.ConnID, f *validate.Frame) {
	h.clock.Set(now)
	e := h.errandOn(id, open)
	if e == nil {
		return
	}
	c := e.connection()
	switch c.hear(now); f.Header.Type {
	case packet.PINGRESP:
		c.pings.Answer()
	case packet.DISCONNECT:
		c.end(outbox.Close{Why: "it sent DISCONNECT " + f.Disconnect.Code.String(), ByPeer: true})
		e.lost(f.Disconnect.Code != packet.ServerShuttingDown)
		return
	default:
	}
	if err := e.receive(f); err != nil {
		h.Abort(now, id, packet.ProtocolError, "the broker sent a packet that the link cannot use: "+err.Error())
	}
}

func unexpected(f *validate.Frame) error { return fmt.Errorf("unexpected %s", f.Header.Type) }

// Discard acknowledges a PUBLISH that the driver has dropped.
func (h *Hub) Discard(now time.Time, id outbox.ConnID, qos packet.QoS, packetID packet.ID) {
	h.clock.Set(now)
	if e := h.errandOn(id, open); e != nil {
		c := e.connection()
		c.Acknowledge(qos, packetID, packet.Success)
		c.hear(now)
		c.maybeCorrupt = true
	}
}

// Heard says that the broker is not overdue before t: part of a frame has come, or the delay is the driver's own.
func (h *Hub) Heard(id outbox.ConnID, t time.Time) {
	if e := h.errandOn(id, open); e != nil {
		c := e.connection()
		c.hear(t)
		c.unreadUntil = c.heard
	}
}

// Congested says whether a connection has so much unsent that it should get no more messages.
func (h *Hub) Congested(id outbox.ConnID, congested bool) {
	if e := h.errandOn(id, open); e != nil {
		e.connection().Congested = congested
	}
}

// Closed says that the broker, or the network, has ended a connection.
func (h *Hub) Closed(now time.Time, id outbox.ConnID) {
	h.clock.Set(now)
	if e := h.errandOn(id, open); e != nil {
		e.connection().forget()
		e.lost(true)
	}
}

// Abort ends a connection for a cause of the driver's, such as a violation.
func (h *Hub) Abort(now time.Time, id outbox.ConnID, _ packet.Code, why string) {
	h.clock.Set(now)
	if e := h.errandOn(id, open); e != nil {
		e.connection().end(outbox.Close{Why: why})
		e.lost(false)
	}
}

// Relocate says that the link is connected to an address that its upstream no longer has.
func (h *Hub) Relocate() {
	h.prompt.Note(notice.LinkRelocated)
	h.closeAll("its upstream has a new address")
	h.receiver.missedBroker = true
}

// Role says what a Dial's connection is for.
type Role uint8

// The roles.
const (
	Receiving Role = iota
	Publishing
	// Aside takes turns with login checks.
	Aside
)

// Dial opens one of the three connections, with the upstream's login if it has one.
type Dial struct {
	outbox.OtherAction

	Role    Role
	Conn    outbox.ConnID
	Connect packet.Connect
}
