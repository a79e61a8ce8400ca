package session_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// wire is a connection between a node and a device or the broker, with the frames that are under way.
type wire struct {
	fleet *fleet
	name  string
	node  *fleetNode
	tap   *tap
	// owner is the actor that has it, or nil for a hub's. conn is its name there.
	owner *fleetActor
	hub   *fleetHub
	conn  outbox.ConnID

	toNode, fromNode [][]byte
	// atNode and atFarEnd take a frame, or nil for the end of the connection.
	atNode, atFarEnd func(frame []byte)
	mayRead          func() bool
	atBroker         lenient.ConnID
	// Each end closes once, and then reads nothing more.
	nodeClosed, farClosed bool
}

func (w *wire) over() bool { return w.nodeClosed && w.farClosed }

func (w *wire) moves(moves []func()) []func() {
	if len(w.fromNode) > 0 && !w.farClosed {
		moves = append(moves, func() {
			frame := w.fromNode[0]
			w.fromNode, w.farClosed = w.fromNode[1:], frame == nil
			w.atFarEnd(frame)
		})
	}
	if len(w.toNode) > 0 && !w.nodeClosed && (w.toNode[0] == nil || w.mayRead()) {
		moves = append(moves, func() {
			frame := w.toNode[0]
			w.toNode, w.nodeClosed = w.toNode[1:], frame == nil
			w.atNode(frame)
		})
	}
	return moves
}

// send is the node's.
func (w *wire) send(data []byte) {
	frames, err := w.tap.sent(data)
	if err != nil {
		w.fleet.fail("%s: %v", w.name, err)
	}
	for _, frame := range frames {
		w.fleet.log("%s <- %s", w.name, describe(frame))
		w.fromNode = append(w.fromNode, frame.Raw)
	}
}

func (w *wire) closeAtNode() {
	if !w.nodeClosed {
		w.fleet.log("%s is closed", w.name)
		w.nodeClosed, w.fromNode = true, append(w.fromNode, nil)
	}
}

func (w *wire) closeAtFarEnd() { w.farClosed, w.toNode = true, append(w.toNode, nil) }

// cut loses some of what is under way.
func (w *wire) cut() {
	f := w.fleet
	f.log("%s is cut", w.name)
	w.toNode, w.fromNode = append(w.toNode[:f.rng.IntN(len(w.toNode)+1)], nil), append(w.fromNode[:f.rng.IntN(len(w.fromNode)+1)], nil)
}

// connEvents is a session's machine or a hub.
type connEvents interface {
	Wants(outbox.ConnID) bool
	Receive(time.Time, outbox.ConnID, *validate.Frame)
	Discard(time.Time, outbox.ConnID, packet.QoS, packet.ID)
	Closed(time.Time, outbox.ConnID)
	Abort(time.Time, outbox.ConnID, packet.Code, string)
}

// feed gives a machine a frame as the driver's endpoint does.
func (w *wire) feed(to connEvents, frame []byte) {
	f := w.fleet
	if frame == nil {
		f.log("%s has ended", w.name)
		to.Closed(f.now, w.conn)
		return
	}
	switch judged := w.tap.received(frame); {
	case judged.Verdict == validate.NeedMore:
		f.log("%s -> a frame that is cut short", w.name)
		w.mayRead = func() bool { return false } // whatever follows is taken for its rest
	case judged.Verdict == validate.Close || !judged.Readable:
		f.log("%s -> a violation: %v", w.name, judged.Violations)
		f.breaks++
		to.Abort(f.now, w.conn, judged.Code, "a violation")
	case judged.Verdict == validate.Drop:
		to.Discard(f.now, w.conn, judged.Publish.QoS, judged.Publish.ID)
	default:
		if f.tracing {
			f.log("%s -> %s", w.name, describe(split(frame, w.tap.version)[0]))
		}
		to.Receive(f.now, w.conn, judged)
	}
}

// dialBroker has answered called with the CONNACK, or with nil, and from then on gives frames to events.
func (n *fleetNode) dialBroker(name string, conn outbox.ConnID, connect *packet.Connect, answered func(protocol.Answer, *packet.Connack), events func(func(connEvents)), wants func() bool) *wire {
	f := n.fleet
	w := &wire{fleet: f, node: n, name: fmt.Sprint(name, "#", conn), conn: conn, tap: newTap(validate.FromClient, connect.Version), mayRead: func() bool { return true }}
	w.tap.crossed = true
	f.wires = append(f.wires, w)
	w.atNode = func(frame []byte) {
		switch {
		case frame == nil && f.brokerDown:
			answered(protocol.Unreachable, nil)
		case frame == nil:
			answered(protocol.HungUp, nil)
		default:
			connack := w.tap.received(frame).Connack
			f.log("%s -> CONNACK %v, present %t", w.name, connack.Code, connack.SessionPresent)
			w.atNode, w.mayRead = func(frame []byte) { events(func(to connEvents) { w.feed(to, frame) }) }, wants
			answered(protocol.ReadConnack(connack.Code), &connack)
		}
	}
	if f.brokerDown {
		w.closeAtFarEnd()
		return w
	}
	w.atBroker = f.broker.Open()
	w.atFarEnd = func(frame []byte) {
		if frame == nil {
			f.fromBroker(f.broker.Closed(w.atBroker, f.now))
			return
		}
		f.brokerReads(w, frame)
		f.fromBroker(f.broker.Receive(w.atBroker, frame, f.now))
	}
	w.send(connect.Append(nil))
	return w
}

func (f *fleet) fromBroker(outputs []lenient.Output) {
	for _, out := range outputs {
		i := slices.IndexFunc(f.wires, func(w *wire) bool { return w.atBroker == out.Conn && !w.farClosed })
		switch {
		case i < 0:
		case out.Close:
			f.wires[i].closeAtFarEnd()
		default:
			f.brokerSends(f.wires[i], out.Data)
			f.wires[i].toNode = append(f.wires[i].toNode, out.Data)
		}
	}
}

func (f *fleet) brokerWires() []*wire {
	return slices.DeleteFunc(slices.Clone(f.wires), func(w *wire) bool { return w.atBroker == 0 || w.farClosed })
}
