package hold

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"unicode/utf8"

	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Arrival is a client whose CONNECT has passed the validator and the rules.
type Arrival struct {
	Conn net.Conn
	Peer *gate.Peer
	// Connect must not change afterwards.
	Connect *packet.Connect
	// Unreadable says that Connect is incomplete, which only observing lets through.
	Unreadable bool
	// Pending is what was read behind the CONNECT.
	Pending []byte
	Origin  upstream.Origin
	// Ended is called when a connection that Admit took is gone.
	Ended func()
}

// Refusal is why Admit turned a client away. The caller tells the client and closes.
type Refusal struct {
	Code packet.Code
	Why  string
}

var (
	causeEnhancedAuth = &session.Cause{Kind: session.Denied, Name: "session.enhanced_auth",
		Detail: "a client with enhanced authentication, or with a CONNECT that cannot be read, cannot use a client id that is held"}
	causeNoStore = &session.Cause{Kind: session.Denied, Name: "session.no_store",
		Detail: "the store does not answer, so the session cannot be resumed"}
)

// Admit decides how a client is served. If held, its connection now belongs to
// its session. With neither that nor a refusal, the caller relays it.
func (m *Manager) Admit(ctx context.Context, arrival *Arrival) (held bool, refusal *Refusal) {
	c := m.candidateFor(arrival)
	for {
		a, refusal := m.actorFor(ctx, arrival, &c)
		if a == nil {
			return false, refusal
		}
		switch ad := a.admit(ctx, arrival, c); ad.outcome {
		case outcomeHeld:
			return true, nil
		case outcomeRelay:
			return false, nil
		case outcomeRefused:
			return false, &ad.refusal
		case outcomeRetry:
		}
		select {
		case <-a.done:
		case <-ctx.Done():
			return false, m.deny(arrival, packet.ServerUnavailable, causeTooSlow)
		}
	}
}

func (m *Manager) candidateFor(arrival *Arrival) session.Candidate {
	c := session.Candidate{
		Connect: arrival.Connect, Client: arrival.Peer.Client(), Origin: arrival.Origin, Judge: judge{arrival.Peer},
	}
	switch m.holdFor(c.Client).Mode {
	case rules.HoldAll:
		c.Hold = true
	case rules.HoldPersistent:
		c.Hold = c.Persistent()
	}
	if !arrival.repeatable() {
		c.Hold = false
	}
	// Before 5.0 an id that the client never learns could not be resumed.
	if c.Client.ID == "" && c.Connect.Version != packet.V5 && c.Persistent() {
		c.Hold = false
	}
	return c
}

// repeatable reports whether a link could log in as the client does. No one can
// for a client with enhanced authentication, and a name that is not text cannot be stored.
func (a *Arrival) repeatable() bool {
	_, enhanced := a.Connect.Properties.Bytes(packet.AuthenticationMethod)
	return !enhanced && !a.Unreadable && utf8.Valid(a.Connect.ClientID) && utf8.Valid(a.Connect.Username)
}

// newClientID returns 23 letters and digits, which every broker must accept (MQTT-3.1.3-5).
func newClientID() string {
	return "mqttwall" + rand.Text()[:15]
}

// actorFor returns the actor that decides on a client. It returns none for one
// that is refused, and none for one that has no session and is to get none.
func (m *Manager) actorFor(ctx context.Context, arrival *Arrival, c *session.Candidate) (*actor, *Refusal) {
	a := m.lookup(c.Client.ID)
	var remote *session.Session
	if a == nil && c.Client.ID != "" && m.lease.shared() {
		var err error
		if remote, err = m.peek(ctx, c); err != nil && (c.Hold || isDamage(err)) {
			return nil, m.refuseForStore(arrival, err)
		}
	}
	switch known := a != nil || remote != nil; {
	case !known && (!c.Hold || m.pastLinkCap(arrival.Peer)):
		return nil, nil
	case known && !arrival.repeatable():
		return nil, m.deny(arrival, packet.NotAuthorized, causeEnhancedAuth)
	case c.Client.ID == "":
		c.Client.ID, c.AssignedID = newClientID(), true
		arrival.Peer.Identify(c.Client)
	}
	c.SideID = newClientID()
	if remote != nil {
		if refusal := m.vet(ctx, arrival, c, remote); refusal != nil {
			return nil, refusal
		}
	}
	if a != nil {
		return a, nil
	}
	a, err := m.acquire(ctx, c.Client.ID, c.Client)
	if err != nil {
		return nil, m.refuseForStore(arrival, err)
	}
	return a, nil
}

// refuseForStore turns away a client whose session cannot be had.
func (m *Manager) refuseForStore(arrival *Arrival, err error) *Refusal {
	switch {
	case errors.Is(err, errStopping) || m.isStopping():
		return &Refusal{Code: packet.ServerUnavailable, Why: errStopping.Error()}
	case isDamage(err):
		return m.deny(arrival, packet.ServerUnavailable, causeDamaged)
	}
	refusal := m.deny(arrival, packet.ServerUnavailable, causeNoStore)
	refusal.Why += ": " + err.Error()
	return refusal
}

func (m *Manager) pastLinkCap(peer *gate.Peer) bool {
	name := peer.Client().Upstream
	up := m.upstreamNamed(name)
	if up == nil || up.Limits().MaxLinks == 0 || m.groupOf(name).sessions.Load() < int64(up.Limits().MaxLinks) {
		return false
	}
	peer.Record(audit.Record{
		Event: audit.Session, Rule: "session.max_links",
		Detail: "The upstream has all the links it may, so this client is relayed and not held.",
	})
	return true
}

// deny audits a refusal in the client's name.
func (m *Manager) deny(arrival *Arrival, code packet.Code, cause *session.Cause) *Refusal {
	m.audit(arrival.Peer, session.Notice{Cause: cause, Count: 1})
	if code == packet.NotAuthorized || code == packet.BadUsernameOrPassword {
		arrival.Peer.LoginFailed()
	}
	return &Refusal{Code: code, Why: cause.Detail}
}
