package hold

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	// peekTimeout is how long a client that would be relayed waits for a shared store.
	peekTimeout = 3 * time.Second
	peekAgain   = 20 * time.Millisecond
)

// peek returns the session that the shared store has for a candidate's id, or nil.
// While another node decides on the id's first CONNECT there is no owner to vet
// the candidate against, so it waits for that.
func (m *Manager) peek(ctx context.Context, c *session.Candidate) (*session.Session, error) {
	ctx, cancel := m.lease.term.Load().bound(ctx)
	defer cancel()
	for m.lease.valid() {
		stored, err := m.peekOnce(ctx, c)
		switch {
		case errors.Is(err, store.ErrNotFound):
			return nil, nil
		case err != nil:
			return nil, err
		case len(stored.State) > 0 || stored.Node == "" || stored.Node == m.opts.Store.Node():
			return m.decode(stored)
		case !sleep(ctx, peekAgain):
			return nil, ctx.Err()
		}
	}
	return nil, store.ErrLeaseLost
}

func (m *Manager) peekOnce(ctx context.Context, c *session.Candidate) (store.Session, error) {
	timeout := storeTimeout
	if !c.Hold {
		timeout = peekTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return m.opts.Store.Peek(ctx, c.Client.ID)
}

// vet keeps a stranger from making another node give a session up. The full
// admission follows once the session is here.
func (m *Manager) vet(ctx context.Context, arrival *Arrival, c *session.Candidate, remote *session.Session) *Refusal {
	owner, exists := remote.Owner()
	if !exists {
		return nil
	}
	remote.Configure(m.settingsFor(owner))
	cause, trial := remote.Vet(*c)
	if cause != nil {
		return m.deny(arrival, packet.NotAuthorized, cause)
	}
	if trial == nil {
		return nil
	}
	switch code, err := m.tryLogin(ctx, owner, c.Origin, trial); {
	case err != nil || code == packet.ServerUnavailable:
		return m.deny(arrival, packet.ServerUnavailable, session.CannotVerify)
	case code != packet.Success:
		return m.deny(arrival, code, session.LoginRefused)
	}
	return nil
}

// tryLogin returns the broker's answer to a CONNECT, as a 5.0 reason.
func (m *Manager) tryLogin(ctx context.Context, owner rules.Client, origin upstream.Origin, connect *packet.Connect) (packet.Code, error) {
	up := m.upstreamNamed(owner.Upstream)
	if up == nil {
		return 0, fmt.Errorf("no upstream %q", owner.Upstream)
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	nc, err := up.Dial(ctx, origin)
	if err != nil {
		return 0, err
	}
	t := &trial{peer: m.opts.Gate.NewLink(owner), answer: make(chan packet.Code, 1)}
	hello := connect.Append(nil)
	t.peer.Sent(validate.FromClient, hello)
	conn := m.opts.Driver.Attach(nc, nil, t)
	defer conn.Close()
	conn.Write(hello)
	conn.Resume()
	select {
	case code := <-t.answer:
		if code == packet.Success {
			conn.Write(new(packet.Disconnect).Append(nil, connect.Version))
		}
		return code, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// trial reads one CONNACK.
type trial struct {
	peer   *gate.Peer
	answer chan packet.Code
	once   sync.Once
}

func (t *trial) Received(c *wire.Conn, data []byte) int {
	var f validate.Frame
	if t.peer.Next(validate.FromBroker, data, &f) == validate.NeedMore {
		return 0
	}
	code := packet.ServerUnavailable
	if f.Verdict == validate.Forward && f.Readable && f.Header.Type == packet.CONNACK {
		code = packet.ConnackCode(packet.V5, f.Connack.Code)
	}
	c.Pause()
	t.once.Do(func() { t.answer <- code })
	return len(data)
}

func (t *trial) Drained(*wire.Conn) {}

func (t *trial) Closed(*wire.Conn, error) {
	t.once.Do(func() { t.answer <- packet.ServerUnavailable })
}
