package hold

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"time"
	"unicode/utf8"

	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/hold/cluster"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// peekTimeout is how long a client that would be relayed waits for a shared store.
const peekTimeout = 3 * time.Second

// Client is a connection whose CONNECT has passed the validator and the rules.
type Client struct {
	Conn net.Conn
	Peer *gate.Peer
	// Connect must not change afterwards.
	Connect *packet.Connect
	// Unreadable says that Connect is incomplete, which only observing lets through.
	Unreadable bool
	// Pending is what was read behind the CONNECT.
	Pending []byte
	Origin  upstream.Origin
	// OnClose is called when a connection that was held is gone.
	OnClose func()
}

// repeatable reports whether a link could log in as the client does. No one can
// for a client with enhanced authentication, and a name that is not text cannot be stored.
func (c *Client) repeatable() bool {
	return !c.enhancedAuth() && !c.Unreadable && utf8.Valid(c.Connect.ClientID) && utf8.Valid(c.Connect.Username)
}

func (c *Client) enhancedAuth() bool {
	_, enhanced := c.Connect.Properties.Bytes(packet.AuthenticationMethod)
	return enhanced
}

// unholdable refuses a client that has to be held, and cannot be.
func (c *Client) unholdable(cause *notice.Cause) *gate.Refusal {
	if c.enhancedAuth() {
		return c.refusal(packet.BadAuthenticationMethod, cause)
	}
	return c.refusal(packet.ClientIdentifierNotValid, cause)
}

// refusal audits a refusal in the client's name.
func (c *Client) refusal(code packet.Code, cause *notice.Cause) *gate.Refusal {
	record := auditRecord(notice.Notice{Cause: cause, Count: 1})
	record.Packet = packet.CONNECT.String()
	c.Peer.Record(record)
	if protocol.FailedLogin(code) {
		c.Peer.LoginFailed()
	}
	return &gate.Refusal{Code: code, Why: cause.Detail}
}

// refusalFrom is refusal for a session's or a broker's verdict.
func (c *Client) refusalFrom(verdict link.Refusal) *gate.Refusal {
	refusal := c.refusal(verdict.Code, verdict.Cause)
	refusal.Properties = verdict.Properties
	return refusal
}

func refusalForStop() *gate.Refusal {
	return &gate.Refusal{Code: packet.ServerUnavailable, Why: cluster.ErrStopping.Error()}
}

// Admitter brings a client to its session, which decides on it.
type Admitter struct{ host *host }

// Admit decides how a client is served. If held, its connection now belongs to
// its session. With neither that nor a refusal, the caller relays it.
func (ad Admitter) Admit(ctx context.Context, c *Client) (held bool, refusal *gate.Refusal) {
	arrival, translated := ad.arrivalOf(c)
	mustHold, cannotHold, noPlace := translated, notice.Untranslatable, notice.NoPlace
	if ad.host.policy.shares(arrival.Client.Upstream) {
		mustHold, cannotHold, noPlace = true, notice.NotForShared, notice.NoPlaceOnShared
	}
	if mustHold && !arrival.Hold {
		return false, c.unholdable(cannotHold)
	}
	for {
		a, refusal := ad.findSession(ctx, c, &arrival)
		if a == nil && refusal == nil && mustHold {
			refusal = c.refusal(packet.QuotaExceeded, noPlace)
		}
		if a == nil {
			return false, refusal
		}
		if d := a.awaitDecision(ctx, c, arrival); d.outcome != outcomeRetry {
			return d.outcome == outcomeHeld, d.refusal
		}
		select {
		case <-a.claim.Done():
		case <-ctx.Done():
			return false, c.refusal(packet.ServerUnavailable, notice.Timeout)
		}
	}
}

// arrivalOf also reports whether the client can reach its broker only through a link.
func (ad Admitter) arrivalOf(c *Client) (a session.Arrival, translated bool) {
	a = session.Arrival{Connect: c.Connect, Client: c.Peer.Client(), Origin: c.Origin}
	mode, broker := ad.host.policy.modeFor(a.Client), ad.host.policy.limitsOf(a.Client.Upstream)
	if mode == rules.HoldNone || c.Unreadable {
		return a, false
	}
	translated = !broker.Speaks(c.Connect.Version, c.Connect.Bridge)
	// A CONNACK has no way to decline what a CONNECT relies on.
	supplied := upstream.FeaturesOfConnect(c.Connect)&broker.Lacks != 0 && ad.host.groups.of(a.Client.Upstream).hasLinksToSpare()
	// Before 5.0 an id that the client never learns could not be resumed.
	unresumable := a.Client.ID == "" && a.Connect.Version != packet.V5 && a.Persistent()
	a.Hold = (mode == rules.HoldAll || a.Persistent() || translated || supplied) && c.repeatable() && !unresumable
	return a, translated
}

// newClientID returns 23 letters and digits, which every broker must accept (MQTT-3.1.3-5).
func newClientID() string {
	return "mqttwall" + rand.Text()[:15]
}

// findSession returns the actor that decides on a client. It returns none for one
// that is refused, and none for one that has no session and is to get none.
func (ad Admitter) findSession(ctx context.Context, c *Client, arrival *session.Arrival) (*actor, *gate.Refusal) {
	h := ad.host
	a := h.node.Sessions.Lookup(arrival.Client.ID)
	var elsewhere *session.Machine
	if a == nil && arrival.Client.ID != "" && h.node.Lease.Shared() {
		var err error
		if elsewhere, err = ad.peek(ctx, arrival); err != nil && (arrival.Hold || cluster.IsDamage(err)) {
			return nil, ad.refusalForStore(c, err)
		}
	}
	known := a != nil || elsewhere != nil
	var reserved *reservation
	if !known && arrival.Hold {
		reserved = ad.reserve(c.Peer)
		defer reserved.freeIfUnused()
	}
	switch {
	case !known && reserved == nil:
		return nil, nil
	case known && !c.repeatable():
		return nil, c.refusal(packet.NotAuthorized, notice.EnhancedAuth)
	case arrival.Client.ID == "":
		arrival.Client.ID, arrival.AssignedID = newClientID(), true
		c.Peer.Identify(arrival.Client)
	}
	arrival.SideClientID = newClientID()
	if a != nil {
		return a, nil
	}
	if elsewhere != nil {
		if refusal := ad.checkBeforeClaim(ctx, c, arrival, elsewhere); refusal != nil {
			return nil, refusal
		}
		h.hubs.awaitLink(ctx, arrival.Client.Upstream)
	}
	a, err := h.node.Acquire(ctx, arrival.Client.ID, h.builder(reserved))
	if err != nil {
		return nil, ad.refusalForStore(c, err)
	}
	return a, nil
}

// peek returns the session that the shared store has for the client's id, or nil.
func (ad Admitter) peek(ctx context.Context, arrival *session.Arrival) (*session.Machine, error) {
	timeout := cluster.StoreTimeout
	if !arrival.Hold {
		timeout = peekTimeout
	}
	stored, err := ad.host.node.Peek(ctx, arrival.Client.ID, timeout)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return ad.host.decode(stored)
}

// checkBeforeClaim keeps a stranger from making another node give a session up.
func (ad Admitter) checkBeforeClaim(ctx context.Context, c *Client, arrival *session.Arrival, elsewhere *session.Machine) *gate.Refusal {
	h := ad.host
	h.policy.configure(elsewhere)
	asking := *arrival
	h.compareWithOwner(elsewhere, &asking)
	h.policy.chooseLogin(&asking)
	verdict, logins := elsewhere.CheckBeforeClaim(asking)
	if verdict == nil && logins != nil {
		verdict = ad.askBroker(ctx, arrival.Client.ID, logins)
	}
	if verdict != nil {
		return c.refusalFrom(*verdict)
	}
	return nil
}

// askBroker returns nil if the broker accepts the client. A refusal under a side id stands unless
// the stored credentials fare no better there.
func (ad Admitter) askBroker(ctx context.Context, clientID string, logins *link.FirstLogins) *link.Refusal {
	ask := func(dial *outbox.Dial) *login {
		l := &login{host: ad.host, clientID: clientID, dial: dial, term: ad.host.node.Lease.Term()}
		if dial.OnSide {
			ad.host.hubs.of(dial.Client.Upstream).side.check(ctx, l)
			return l
		}
		if l.run(ctx); l.answer == protocol.Accepted {
			l.dismiss(new(packet.Disconnect).Append(nil, dial.Connect.Version))
		}
		l.dismiss(nil)
		return l
	}
	turnedAway := func(l *login) bool { return l.answer == protocol.Refused || l.answer == protocol.HungUp }
	last := ask(cmp.Or(logins.Screening, logins.Trial))
	if logins.Screening != nil && turnedAway(last) && (logins.Control == nil || ask(logins.Control).answer == last.answer) {
		last = ask(logins.Trial)
	}
	switch last.answer {
	case protocol.Accepted:
		return nil
	case protocol.Refused, protocol.Redirected, protocol.Busy:
		return new(link.RefusalOf(&last.connack))
	case protocol.WrongVersion:
		return &link.Refusal{Code: packet.UnsupportedProtocolVersion, Cause: notice.WrongVersion}
	}
	return &link.Refusal{Code: packet.ServerUnavailable, Cause: notice.CannotVerify}
}

// refusalForStore turns away a client whose session cannot be had.
func (ad Admitter) refusalForStore(c *Client, err error) *gate.Refusal {
	switch {
	case errors.Is(err, cluster.ErrStopping) || ad.host.node.Sessions.Closed():
		return refusalForStop()
	case cluster.IsDamage(err):
		return c.refusal(packet.ServerUnavailable, notice.Damaged)
	}
	refusal := c.refusal(packet.ServerUnavailable, notice.NoStore)
	refusal.Why += ": " + err.Error()
	return refusal
}

// reserve returns nil if the client's upstream has all the links it may, or its identity all the sessions.
func (ad Admitter) reserve(peer *gate.Peer) *reservation {
	h := ad.host
	r := &reservation{group: h.groups.of(peer.Client().Upstream), identity: session.IdentityOf(peer.Client())}
	record := audit.Record{Event: audit.Session}
	switch {
	case !r.group.reserve():
		record.Rule, record.Detail = "session.max_links", "The upstream has all the links it may, so this client is not held."
	case !h.identities.reserve(r.identity, h.policy.settings.Load().MaxPerIdentity):
		r.group.count(-1)
		record.Rule, record.Detail = "budget.identity", "This user name and certificate have max_per_identity sessions, so this client is not held."
	default:
		return r
	}
	peer.Record(record)
	return nil
}

func (r *reservation) freeIfUnused() {
	if r != nil && !r.used {
		r.group.count(-1)
		r.group.host.identities.free(&r.identity)
	}
}
