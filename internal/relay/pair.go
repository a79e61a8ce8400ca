package relay

import (
	"net"
	"sync"

	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/flow"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/lastframes"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// maxBacklog is how much may wait for one side before whoever causes it is no longer read.
const maxBacklog = 64 << 10

var outputs = sync.Pool{New: func() any { return new(Output) }}

// Sockets are the two connections of a relay.
type Sockets struct {
	Client, Broker net.Conn
	// Pending is what the client sent behind its CONNECT, and Answer what has been read from the broker.
	Pending, Answer []byte
	// Window is the upstream's, if it has one.
	Window *flow.Window
	// Witness is told what the broker does, if there is one.
	Witness *upstream.Witness
	// Turn is the place of the broker's connection among those of the client id. The Pair leaves it.
	Turn *lastframes.Turn
	// Closed is called once both connections are closed.
	Closed func()
}

// Pair runs a Relay between two connections. Its arrays are indexed by side. The zero Pair stands
// for a client whose broker is still to be dialled.
type Pair struct {
	mu     sync.Mutex
	relay  Relay
	conns  [2]*wire.Conn
	alarm  wire.Alarm
	closed func()
	turn   *lastframes.Turn
	// witness is that of the broker's address.
	witness *upstream.Witness
	// waits[a][b] says that a is not read until the backlog toward b has drained.
	waits   [2][2]bool
	reading [2]bool
	open    uint8
	// accepted says that turn knows of the CONNACK.
	accepted bool
	// heldBack says that the relay stopped reading the client in the middle of what had come.
	heldBack bool
}

// Start takes over both connections, registers the Peer, and returns at once.
func (p *Pair) Start(driver *wire.Driver, sockets Sockets, o Opening) {
	p.closed, p.turn, p.open = sockets.Closed, sockets.Turn, 2
	p.witness = sockets.Witness
	p.witness.Opened()
	p.alarm.Ring, o.wake = p.ring, p.woken
	p.step(client, func(now wire.Instant, out *Output) {
		p.conns[client] = driver.Attach(sockets.Client, sockets.Pending, p)
		p.conns[broker] = driver.AttachBeside(p.conns[client], sockets.Broker, sockets.Answer, p)
		p.conns[broker].SetClass(budget.Delivery)
		o.Peer.Register(gate.Relayed, p.kick)
		p.relay.Open(o, now, out)
		p.relay.window = windowShare{window: sockets.Window, wake: p.windowHasRoom}
	})
}

// Pending reports whether anything that the client has sent is still on its way to the broker.
// Once the relay has ended, only the broker's close shows that it has handled everything.
func (p *Pair) Pending() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.conns[broker] == nil || p.relay.ended || p.heldBack || p.relay.request != nil ||
		p.conns[client].Unread() || p.conns[broker].Write(nil) > 0
}

// step runs one step of the relay and carries out its Output. Any backlog is put down to cause.
func (p *Pair) step(cause validate.Direction, run func(now wire.Instant, out *Output)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.relay.ended && !p.relay.willDue {
		p.conns[broker].Close() // in case judging the will has panicked
		return
	}
	out, _ := outputs.Get().(*Output)
	now := wire.Now()
	run(now, out)
	if !p.accepted && p.relay.peer.Protocol.Connected() {
		p.accepted = true
		p.turn.Accepted()
	}
	p.witness.Sent(out.Bytes(broker))
	for _, side := range [...]validate.Direction{broker, client} {
		if b := out.Bytes(side); len(b) > 0 {
			p.write(side, b, cause)
		}
	}
	out.Reset()
	outputs.Put(out)
	if p.relay.ended {
		p.alarm.Clear()
		p.setReading(broker, false)
		p.closeSockets()
		return
	}
	p.relay.SetCongested(p.waits[client] != [2]bool{}, now)
	readsBroker := p.waits[broker] == [2]bool{} && p.relay.ReadsBroker()
	p.relay.SetBrokerUnread(!readsBroker, now)
	p.setReading(client, p.relay.ReadsClient())
	p.setReading(broker, readsBroker)
	p.alarm.Set(p.relay.Deadline())
}

func (p *Pair) write(side validate.Direction, frames []byte, cause validate.Direction) {
	p.relay.peer.Wrote(side.Reverse(), frames)
	if conn := p.conns[side]; conn.Congested(conn.Write(frames), maxBacklog) {
		if p.waits[cause][side] = true; side == broker {
			p.witness.Congested()
		}
	}
}

func (p *Pair) closeSockets() {
	if !p.relay.willDue {
		p.conns[broker].Close()
	}
	p.conns[client].Close()
}

func (p *Pair) setReading(side validate.Direction, on bool) {
	switch {
	case p.reading[side] == on:
	case on:
		p.conns[side].Resume()
	default:
		p.conns[side].Pause()
	}
	p.reading[side] = on
}

// sideOf needs no lock in Received and Drained, which cannot come before Start has resumed.
func (p *Pair) sideOf(c *wire.Conn) validate.Direction {
	if c == p.conns[client] {
		return client
	}
	return broker
}

// Received is part of wire.Handler.
func (p *Pair) Received(c *wire.Conn, data []byte) (consumed int) {
	from := p.sideOf(c)
	if from == broker {
		p.witness.Heard()
	}
	p.step(from, func(now wire.Instant, out *Output) {
		consumed = p.relay.Receive(from, data, now, out)
		if from == client {
			p.heldBack = consumed < len(data) && !p.relay.ReadsClient()
		}
	})
	return consumed
}

// Drained is part of wire.Handler.
func (p *Pair) Drained(c *wire.Conn) {
	side := p.sideOf(c)
	p.step(side, func(wire.Instant, *Output) { p.waits[client][side], p.waits[broker][side] = false, false })
}

// Starved is part of wire.Handler.
func (p *Pair) Starved(c *wire.Conn) {
	p.step(client, func(wire.Instant, *Output) { p.relay.Starved(p.sideOf(c)) })
}

// Closed is part of wire.Handler.
func (p *Pair) Closed(c *wire.Conn, cause error) {
	defer p.countClosed(c)
	by, why := p.lost(c, cause)
	p.step(client, func(_ wire.Instant, out *Output) { p.relay.Lost(p.sideOf(c), by, why, out) })
}

// lost is no step, as a fault is to be audited even if the relay has ended while the socket was draining.
func (p *Pair) lost(c *wire.Conn, cause error) (gate.Party, string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.relay.peer.Lost(p.sideOf(c), cause)
}

// countClosed closes the other connection too, in case the step has panicked.
func (p *Pair) countClosed(c *wire.Conn) {
	p.mu.Lock()
	if p.sideOf(c) == broker {
		p.turn.Leave()
		p.witness.Closed(p.accepted && p.relay.brokerLeft)
	}
	p.closeSockets()
	p.open--
	last := p.open == 0
	p.mu.Unlock()
	if last {
		p.closed()
	}
}

func (p *Pair) windowHasRoom() {
	p.step(client, func(wire.Instant, *Output) { p.relay.window.waits = false })
}

func (p *Pair) woken() {
	defer p.contain()
	p.step(client, func(_ wire.Instant, out *Output) { p.relay.Woken(out) })
}

func (p *Pair) ring() {
	defer p.contain()
	p.step(client, func(now wire.Instant, out *Output) {
		p.alarm.Clear()
		p.relay.Tick(now, [2]bool{client: p.conns[client].Unread(), broker: p.conns[broker].Unread()}, out)
	})
}

// contain does for the goroutines of the alarm and of payload tests what the driver does for its own.
func (p *Pair) contain() {
	if cause := wire.Recovered(recover()); cause != nil {
		p.kick(packet.UnspecifiedError, cause.Error())
	}
}

func (p *Pair) kick(code packet.Code, why string) {
	p.step(client, func(_ wire.Instant, out *Output) { p.relay.Close(code, gate.ByWall, why, out) })
}
