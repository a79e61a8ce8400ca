package hold

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// dialTimeout bounds the wait for a dial slot, and again that for the CONNACK.
const dialTimeout = 10 * time.Second

// dialing is a connection to the broker that waits for its CONNACK.
type dialing struct {
	timeout  *time.Timer
	freeSlot func()
	// staying says that it is to become the link.
	staying bool
}

func (d *dialing) end() {
	d.timeout.Stop()
	d.freeSlot()
}

func (a *actor) dial(action session.Dial) {
	go func() {
		nc, freeSlot, err := a.connect(&action)
		attached := false
		a.do(func(now time.Time) {
			if attached = err == nil && a.term.valid(); attached {
				a.greet(nc, &action, freeSlot)
			} else {
				a.machine.DialFailed(now, false)
			}
		})
		if err == nil && !attached {
			_ = nc.Close() // nothing was sent on it
			freeSlot()
		}
	}()
}

func (a *actor) connect(action *session.Dial) (nc net.Conn, freeSlot func(), err error) {
	m := a.m
	up := m.upstreamNamed(action.Client.Upstream)
	if up == nil {
		m.opts.Logger.Error().Str("client_id", a.clientID).Str("upstream", action.Client.Upstream).
			Msg("a held session's upstream is not in the configuration; its link stays down")
		return nil, nil, fmt.Errorf("no upstream %q", action.Client.Upstream)
	}
	freeSlot = func() {}
	if action.Background {
		slots := a.group.dialSlots(up.Limits().MaxDials)
		patience := time.NewTimer(dialTimeout)
		defer patience.Stop()
		select {
		case slots <- struct{}{}:
			freeSlot = sync.OnceFunc(func() { <-slots })
		case <-patience.C:
			return nil, nil, errors.New("too many links are connecting")
		case <-a.done:
			return nil, nil, errStopping
		}
	}
	ctx, cancel := context.WithTimeout(m.ctx, dialTimeout)
	defer cancel()
	if nc, err = up.Dial(ctx, action.Origin); err != nil {
		freeSlot()
	}
	return nc, freeSlot, err
}

// greet sends the CONNECT.
func (a *actor) greet(nc net.Conn, action *session.Dial, freeSlot func()) {
	client := action.Client
	client.ID = a.clientID
	e := &endpoint{a: a, id: action.Conn, from: validate.FromBroker, peer: a.m.opts.Gate.NewLink(client)}
	e.limitTo(a.m.settingsFor(client).Broker.MaxPacketSize)
	e.dialing = &dialing{freeSlot: freeSlot, staying: !action.Connect.CleanStart}
	e.dialing.timeout = time.AfterFunc(dialTimeout, func() {
		a.do(func(now time.Time) {
			if e.dialing != nil {
				e.close(gate.ByWall, "")
				e.dialFailed(now, false)
			}
		})
	})
	e.conn = a.m.opts.Driver.Attach(nc, nil, e)
	a.endpoints = append(a.endpoints, e)
	e.send(action.Connect.Append(nil))
	e.conn.Resume()
}

func (e *endpoint) takeConnack(now time.Time, f *validate.Frame) {
	if f.Verdict != validate.Forward || !f.Readable || f.Header.Type != packet.CONNACK {
		e.close(gate.ByWall, "")
		e.dialFailed(now, false)
		return
	}
	e.mentioned = e.dialing.staying
	e.dialing.end()
	e.dialing = nil
	// A repaired CONNACK is read as repaired.
	var connack packet.Connack
	if err := connack.Parse(f.Bytes, e.peer.Protocol.Version()); err != nil {
		connack = f.Connack
	}
	e.a.machine.Connected(now, &connack)
}

func (e *endpoint) dialFailed(now time.Time, hungUp bool) {
	e.dialing.end()
	e.dialing = nil
	e.a.machine.DialFailed(now, hungUp)
}
