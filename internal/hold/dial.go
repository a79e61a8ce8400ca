package hold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/hold/cluster"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// dialTimeout bounds each of three waits: for a dial slot, for the connection and for the CONNACK.
const dialTimeout = 10 * time.Second

var (
	errHungUp    = errors.New("the broker closed the connection without a CONNACK")
	errNoConnack = errors.New("the broker's first packet is no valid CONNACK")
)

// dialer logs in to brokers: for links, and for login checks.
type dialer struct{ host *host }

// answered is a connection on which the broker has sent its CONNACK, accepting or not.
type answered struct {
	conn    net.Conn
	peer    *gate.Peer
	connack packet.Connack
	pending []byte // read behind the CONNACK
}

// logIn sends a CONNECT, unless ctx or term has ended by then, and waits for the answer.
func (d dialer) logIn(ctx context.Context, clientID string, dial *outbox.Dial, term *cluster.Term) (*answered, error) {
	h, client := d.host, dial.Client
	client.ID = clientID
	up := h.policy.upstreamNamed(client.Upstream)
	if up == nil {
		if dial.Background {
			h.Logger.Error().Str("client_id", clientID).Str("upstream", client.Upstream).
				Msg("a held session's upstream is not in the configuration; its link stays down")
		}
		return nil, fmt.Errorf("no upstream %q", client.Upstream)
	}
	if dial.Background {
		free, err := h.groups.of(client.Upstream).takeDialSlot(ctx, up.Limits().MaxDials)
		if err != nil {
			return nil, err
		}
		defer free()
	}
	connecting, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := up.Dial(connecting, dial.Origin)
	if err != nil {
		return nil, err
	}
	// A CONNECT for a session that is no longer this node's would evict its successor's link.
	if !term.Valid() || ctx.Err() != nil {
		_ = conn.Close() // nothing was sent on it
		return nil, cmp.Or(ctx.Err(), store.ErrLeaseLost)
	}
	a := &answered{conn: conn, peer: h.Gate.NewLink(client)}
	a.peer.SetUpstreamLimit(up.Limits().MaxPacketSize)
	if err := a.exchange(ctx, dial.Connect.Append(nil)); err != nil {
		h.Driver.Dismiss(conn, nil, nil)
		return nil, err
	}
	return a, nil
}

func (a *answered) exchange(ctx context.Context, connect []byte) error {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	a.peer.Sent(validate.FromClient, connect)
	// A broker may refuse and close before it has read all, so a failed write still leaves its answer to be read.
	_ = wire.Write(ctx, a.conn, connect)
	var f validate.Frame
	data, err := wire.ReadUntil(ctx, a.conn, func(data []byte) bool {
		return a.peer.Next(validate.FromBroker, data, &f) != validate.NeedMore
	})
	switch {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return errHungUp
	case f.Verdict != validate.Forward || !f.Readable || f.Header.Type != packet.CONNACK:
		return errNoConnack
	}
	a.connack, a.pending = f.Connack, data[f.Size:]
	return nil
}

// dial carries out a machine's Dial.
func (a *actor) dial(action outbox.Dial) {
	h := a.host
	ctx, cancel := context.WithCancel(h.life)
	a.cancelDial = cancel
	go func() {
		defer cancel()
		broker, err := h.dialer.logIn(ctx, a.claim.ClientID, &action, a.claim.Term)
		attached := false
		a.do(func(now time.Time) {
			if a.cancelDial = nil; err != nil {
				a.machine.DialFailed(now, errors.Is(err, errHungUp))
				return
			}
			e := &endpoint{a: a, id: action.Conn, from: validate.FromBroker, peer: broker.peer, mentioned: !action.Connect.CleanStart}
			e.limitTo(h.policy.sessionFor(action.Client).Broker.MaxPacketSize)
			a.attach(e, broker.conn, broker.pending)
			attached = true
			a.machine.Connected(now, &broker.connack)
		})
		if err == nil && !attached {
			h.Driver.Dismiss(broker.conn, nil, nil)
		}
	}()
}
