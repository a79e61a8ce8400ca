package session_test

import (
	"bytes"
	"slices"

	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// driver keeps to the machine's contract, and takes every liberty that it leaves.
type driver struct {
	machine  *session.Machine
	settings session.Settings
	host     *host
	key      keyring
	disk     memoryDisk
	full     bool

	// committing is the Ready that is on its way to the disk, and stored the one that has reached it.
	committing, stored *outbox.Ready
	loads              []*load

	pipes  []*pipe
	conns  map[outbox.ConnID]*pipe
	moves  []move
	judged validate.Frame
}

// load is read at one moment and answered at a later one.
type load struct {
	store.Range
	read bool
	rows []store.Entry
}

func (w *world) start() {
	w.conns, w.loads = map[outbox.ConnID]*pipe{}, nil
	machine, err := session.Decode(clientID, w.disk.powerCut(), w.key, w.rng.Uint64())
	if err != nil {
		w.fail("%v", err)
	}
	w.machine = machine
	machine.Configure(w.settings)
	machine.SetStoreFull(w.full)
	machine.Restart(w.now)
}

// arrive returns nil if the client has to try again later.
func (w *world) arrive(c *packet.Connect, hold bool) *pipe {
	if w.machine == nil {
		w.start()
	}
	candidate := arrivalFor(c)
	candidate.Hold = hold && !w.settings.NoLongerHeld
	// The edge knows ann's password, and hers is the upstream's login too.
	candidate.AsUpstream = w.settings.UpstreamLogin && credentials(c) == "ann:"+w.broker.Users["ann"]
	conn, ok := w.machine.Arrive(w.now, candidate)
	if !ok {
		return nil
	}
	p := w.open(conn, c, validate.FromBroker)
	p.verified = candidate.AsUpstream
	p.tap.crossed = w.settings.ResendAfter > 0 && c.Version != packet.V5
	frame := c.Append(nil)
	p.tap.received(frame)
	if w.tracing {
		w.log("%v -> %s level=%d", p, describe(split(frame, c.Version)[0]), c.Version)
	}
	if string(c.Username) == "ann" && string(c.Password) != "guess" && (c.CleanStart || !candidate.Persistent()) {
		w.endedAt = w.step
	}
	w.advance()
	return p
}

func (w *world) advance() {
	if w.machine == nil {
		return
	}
	for rounds := 0; ; rounds++ {
		w.machine.Advance(w.now)
		if next := w.machine.Deadline(); next.IsZero() || next.After(w.now) {
			break
		} else if rounds == 2 {
			w.fail("liveness: the deadline stays at %v", next.Sub(epoch))
		}
	}
	if err := w.machine.CheckMemory(); err != nil {
		w.fail("memory: %v", err)
	}
}

func (w *world) driverMoves(moves []move) []move {
	switch {
	case w.machine == nil:
		return moves
	case w.committing != nil:
		moves = append(moves, move{do: (*world).sync})
	case w.stored != nil:
		moves = append(moves, move{do: (*world).carryOut})
	case w.machine.Work() != outbox.NoWork:
		moves = append(moves, move{do: (*world).takeReady})
	case w.machine.Stopped():
		moves = append(moves, move{do: func(w *world, _ *pipe) { w.restart() }})
	}
	if len(w.loads) > 0 {
		moves = append(moves, move{do: (*world).load})
	}
	if w.machine.ReconnectDue() {
		moves = append(moves, move{do: (*world).reconnect})
	}
	if w.machine.LinkState() == link.Waiting {
		moves = append(moves, move{do: (*world).proceed})
	}
	return moves
}

func (w *world) takeReady(*pipe) {
	work := w.machine.Work()
	ready := w.machine.Ready()
	w.checkRecord(&ready)
	if w.committing = &ready; work == outbox.SendOnly {
		ready.Changes = nil
		w.sync(nil)
		w.carryOut(nil)
	}
	w.advance()
}

// checkRecord fails if the record in memory has a change that ready does not store.
func (w *world) checkRecord(ready *outbox.Ready) {
	stored := w.disk[store.State][recordKey]
	for _, c := range ready.Changes {
		if c.Table == store.State && c.Key == recordKey {
			stored = c.Value
		}
	}
	if want := w.machine.RecordRow(); want != nil && !bytes.Equal(stored, want) {
		w.fail("the store has the record %s, and the machine %s", stored, want)
	}
}

func (w *world) sync(*pipe) {
	w.stored, w.committing = w.committing, nil
	w.account(w.stored)
}

func (w *world) carryOut(*pipe) {
	ready := w.stored
	w.stored = nil
	for _, action := range ready.Actions {
		switch a := action.(type) {
		case outbox.Send:
			w.send(w.conns[a.Conn], a.Frames)
			w.checkExchanges(a)
		case outbox.Close:
			w.log("close %v: %s", w.conns[a.Conn], a.Why)
			w.lose(w.conns[a.Conn])
		case outbox.Refusal:
			w.refuse(w.conns[a.Conn], a)
			w.lose(w.conns[a.Conn])
		case outbox.Relay:
			w.log("relay %v", w.conns[a.Conn])
			w.lose(w.conns[a.Conn])
		case outbox.Dial:
			w.dial(a)
		case outbox.Load:
			w.loads = append(w.loads, &load{Range: a.Rows})
		}
	}
	if ready.Remove {
		for _, p := range w.pipes {
			if !p.machineGone {
				w.fail("the session is removed, and %v left open", p)
			}
		}
		w.machine = nil
	}
	w.advance()
}

func (w *world) send(p *pipe, data []byte) {
	if p.machineGone || p.tap == nil {
		return
	}
	frames, err := p.tap.sent(data)
	if err != nil {
		w.fail("toward %v %v", p, err)
	}
	for _, f := range frames {
		if w.tracing {
			w.log("%v <- %s", p, describe(f))
		}
		if limit := w.settings.Broker.MaxPacketSize; p.toBroker && limit > 0 && len(f.Raw) > limit {
			w.fail("%s is too large for the broker", describe(f))
		}
	}
	if !p.outboundEnds {
		p.outbound = append(p.outbound, frames...)
	}
}

// checkExchanges fails unless a Send lists the PUBLISH in its frames, as the driver relies on.
func (w *world) checkExchanges(send outbox.Send) {
	var want []outbox.Exchange
	for _, f := range split(send.Frames, w.conns[send.Conn].connect.Version) {
		if f.Type == packet.PUBLISH && f.Publish.QoS > 0 {
			want = append(want, outbox.Exchange{ID: f.Publish.ID, QoS: f.Publish.QoS, Dup: f.Publish.Dup})
		}
	}
	if !slices.Equal(send.Exchanges, want) {
		w.fail("a Send lists %v, and holds %v", send.Exchanges, want)
	}
}

func (w *world) refuse(p *pipe, refusal outbox.Refusal) {
	if p.tap != nil {
		w.send(p, p.tap.refusal(refusal))
	}
}

func (w *world) dial(a outbox.Dial) {
	if a.AsUpstream {
		(&upstream.Login{Username: "ann", Password: []byte(w.broker.Users["ann"])}).Into(&a.Connect)
	}
	if !w.settings.Broker.Speaks(a.Connect.Version, a.Connect.Bridge) {
		w.fail("the broker does not speak the level of %s", describe(split(a.Connect.Append(nil), a.Connect.Version)[0]))
	}
	p := w.open(a.Conn, &a.Connect, validate.FromClient)
	p.dialling, p.tap.crossed = true, w.broker.WrapIDsAt == 3 || w.broker.ResendAfter > 0
	w.send(p, a.Connect.Append(nil))
	if w.brokerDown {
		p.inboundEnds, p.farGone = true, true
	} else {
		p.brokerConn = w.broker.Open()
	}
}

func (w *world) load(*pipe) {
	l := w.loads[0]
	if !l.read {
		// A short read is what large rows would cause.
		l.MaxEntries = pick(w, 1, 2, l.MaxEntries, l.MaxEntries)
		l.read, l.rows = true, w.disk.read(l.Range)
		return
	}
	w.loads = w.loads[1:]
	w.machine.Loaded(l.Table, l.rows)
	w.advance()
}

func (w *world) proceed(*pipe) {
	w.machine.Proceed()
	w.advance()
}

func (w *world) reconnect(*pipe) {
	w.willsWaived = true
	w.machine.Reconnect(w.now)
	w.advance()
}

// crash loses the machine. A commit that is under way may or may not have reached the disk.
func (w *world) crash() {
	if w.machine == nil {
		return
	}
	if w.committing != nil && w.oneIn(2) {
		w.sync(nil)
	}
	w.log("crash")
	for _, p := range w.pipes {
		w.cut(p)
	}
	w.restart()
}

func (w *world) restart() {
	w.log("restart")
	for _, p := range w.pipes {
		w.lose(p)
	}
	w.committing, w.stored = nil, nil
	w.start()
	w.advance()
}

func (w *world) stop() {
	if w.machine != nil {
		w.log("stop")
		pick(w, w.machine.Stop, w.machine.Stop, w.machine.HandOver)(w.now)
		w.advance()
	}
}

func (w *world) setFull(full bool) {
	w.log("store full: %v", full)
	if w.full = full; w.machine != nil {
		w.machine.Configure(w.settings)
		w.machine.SetStoreFull(full)
		w.advance()
	}
}

func (w *world) congest(p *pipe, congested bool) {
	if !p.machineGone {
		w.log("%v congested: %v", p, congested)
		w.machine.Congested(p.conn, congested)
		w.advance()
	}
}
