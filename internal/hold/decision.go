package hold

import (
	"context"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/wait"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// decision is how an admission ends.
type decision struct {
	outcome outcome
	refusal *gate.Refusal
}

type outcome uint8

const (
	// outcomeRetry means that the actor finished first, and the next one decides.
	outcomeRetry outcome = iota
	outcomeHeld
	outcomeRelay
	outcomeRefused
)

// admission is the one CONNECT that an actor's machine is deciding on.
type admission struct {
	// client is nil once its goroutine has stopped waiting.
	client   *Client
	conn     outbox.ConnID
	upstream string
	decided  chan struct{}
	decision decision
}

// awaitDecision waits its turn, gives the client to the machine, and waits for what that says.
func (a *actor) awaitDecision(ctx context.Context, c *Client, arrival session.Arrival) decision {
	tooSlow := func() decision {
		return decision{outcomeRefused, c.refusal(packet.ServerUnavailable, notice.Timeout)}
	}
	turn := a.visit()
	if turn == nil {
		return decision{outcome: outcomeRetry}
	}
	defer a.endVisit()
	arrival.Judge = judge{c.Peer, a.resumeAfterTest}
	a.awaitLastFrames(ctx)
	select {
	case turn <- struct{}{}:
	case <-a.claim.Done():
		return decision{outcome: outcomeRetry}
	case <-ctx.Done():
		a.Wake() // it may have been acquired for this CONNECT
		return tooSlow()
	}
	ad, started := &admission{client: c, decided: make(chan struct{})}, false
	a.do(func(now time.Time) {
		a.prepareFor(&arrival)
		a.host.policy.chooseLogin(&arrival)
		ad.upstream = arrival.Client.Upstream
		if ad.conn, started = a.machine.Arrive(now, arrival); started {
			a.admission = ad
		}
	})
	if !started {
		<-turn
		return decision{outcome: outcomeRetry}
	}
	select {
	case <-ad.decided:
		return ad.decision
	case <-ctx.Done():
	}
	left := false
	a.do(func(now time.Time) {
		if left = a.admission == ad; left {
			ad.client = nil
			a.machine.Closed(now, ad.conn)
		}
	})
	if left {
		return tooSlow()
	}
	return ad.decision
}

func (a *actor) prepareFor(arrival *session.Arrival) {
	if _, exists := a.machine.Owner(); exists {
		if a.group.screeningEvicts() {
			settings := a.configure()
			settings.Broker.SkipScreening = true
			a.machine.Configure(settings)
		}
		a.host.compareWithOwner(a.machine, arrival)
		return
	}
	settings := a.host.policy.sessionFor(arrival.Client)
	settings.Host, settings.Hub = a, a.hubFor(arrival.Client.Upstream, &settings)
	a.machine.Configure(settings)
}

// compareWithOwner lets the user name change where a rule says so, and keeps the
// owner's session with its upstream, wherever the client is routed today.
func (h *host) compareWithOwner(machine *session.Machine, arrival *session.Arrival) {
	owner, _ := machine.Owner()
	arrival.Unproven = !h.Methods().MayStandFor(arrival.Client, owner)
	asOnSession := arrival.Client
	asOnSession.Upstream = owner.Upstream
	if owner.Username != arrival.Client.Username && h.policy.settings.Load().Rules.SameOwner(owner, asOnSession) {
		arrival.FormerUsername = &owner.Username
	}
	if machine.OwnedBy(*arrival) {
		arrival.Client = asOnSession
	}
}

// awaitLastFrames lets the device's connection be read before a new one can take over from it.
func (a *actor) awaitLastFrames(ctx context.Context) {
	const patience, poll = 250 * time.Millisecond, time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for unread := true; unread && ctx.Err() == nil; {
		unread = false
		a.inspect(func() {
			unread = slices.ContainsFunc(a.endpoints, func(e *endpoint) bool { return e.from == validate.FromClient && e.conn.Unread() })
		})
		if unread {
			wait.For(ctx, poll)
		}
	}
}

func (a *actor) decide(d decision) {
	a.admission.decision = d
	close(a.admission.decided)
	a.admission = nil
	<-a.turn
}

func (a *actor) accept(conn outbox.ConnID) {
	c := a.admission.client
	defer a.decide(decision{outcome: outcomeHeld})
	if c == nil {
		a.reconfigure()
		return
	}
	if client := c.Peer.Client(); client.Upstream != a.admission.upstream {
		client.Upstream = a.admission.upstream
		c.Peer.Identify(client)
	}
	a.attach(&endpoint{host: a.host, owner: a, id: conn, peer: c.Peer, from: validate.FromClient, onClose: c.OnClose, mentioned: true}, c.Conn, c.Pending)
	a.reconfigure()
	a.followSpace(0)
	c.Peer.Register(gate.Held, func(code packet.Code, why string) {
		a.do(func(now time.Time) { a.machine.Abort(now, conn, code, why) })
	})
	c.Peer.Connected()
}

func (a *actor) refuse(action outbox.Refusal) {
	refusal := refusalForStop()
	if c := a.admission.client; c != nil && action.Cause != nil {
		refusal = c.refusalFrom(link.Refusal{Code: action.Code, Properties: action.Properties, Cause: action.Cause})
	}
	a.decide(decision{outcomeRefused, refusal})
}
