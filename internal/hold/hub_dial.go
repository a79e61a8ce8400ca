package hold

import (
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/hold/cluster"
	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/sharedlink"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate"
)

// dial opens one of the three connections, once the last frames of the one before it have arrived.
func (h *hub) dial(action sharedlink.Dial, term *cluster.Term) {
	dial := &outbox.Dial{Connect: action.Connect, Client: rules.Client{Upstream: h.name(), Version: action.Connect.Version}}
	// All three go to the same address of a pool.
	dial.Origin = upstream.Origin{ClientID: h.name(), TLS: true}
	l := &login{host: h.host, clientID: string(action.Connect.ClientID), dial: dial, term: term, answer: protocol.NotAsked}
	e := &endpoint{host: h.host, owner: h, id: action.Conn, from: validate.FromBroker, mentioned: action.Role != sharedlink.Aside}
	turn := h.host.LastFrames.Join(h.name(), &action.Connect, e.pending)
	turn.Wait(h.life)
	free := func() {}
	if action.Role == sharedlink.Aside {
		if free = h.side.take(h.life); free == nil {
			turn.Leave()
			return
		}
	}
	if up := h.host.policy.router.Named(h.name()); up != nil {
		if login := up.Login(); login != nil {
			login.Into(&dial.Connect)
		}
		l.connectForClient(h.life, up)
	}
	l.alsoOnClose(func() { free(); turn.Leave() })
	attached := h.do(func(now time.Time) {
		if l.conn == nil {
			h.machine.DialFailed(now, action.Conn, l.answer)
			return
		}
		e.peer, e.address, e.witness, e.onClose = l.peer, l.address, l.witness, l.onClose
		e.limitTo(h.host.policy.limitsOf(h.name()).MaxPacketSize)
		h.attach(e, l.conn, l.pending)
		h.machine.Connected(now, action.Conn, &l.connack)
		h.followAddresses()
	})
	if !attached {
		l.dismiss(nil)
	}
}

func (h *hub) followAddresses() {
	p := &h.host.policy
	left := func(e *endpoint) bool { return !p.hasAddress(h.name(), e.address) }
	if p.router.Named(h.name()) != nil && slices.ContainsFunc(h.endpoints, left) {
		h.machine.Relocate()
	}
}
