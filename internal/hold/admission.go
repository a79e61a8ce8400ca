package hold

import (
	"context"
	"time"

	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// outcome is how an admission ends.
type outcome uint8

const (
	// outcomeRetry means that the actor finished first, and the next one decides.
	outcomeRetry outcome = iota
	outcomeHeld
	outcomeRelay
	outcomeRefused
)

var causeTooSlow = &session.Cause{Kind: session.Denied, Name: "session.timeout",
	Detail: "the broker or the store did not answer within connect_timeout"}

// admission is the one CONNECT that an actor is deciding on.
type admission struct {
	// arrival is nil once its goroutine has stopped waiting.
	arrival  *Arrival
	conn     session.ConnID
	upstream string
	version  packet.Version
	decided  chan struct{}
	outcome  outcome
	refusal  Refusal
}

// admit waits its turn, and then for the machine's decision.
func (a *actor) admit(ctx context.Context, arrival *Arrival, c session.Candidate) *admission {
	ad := &admission{arrival: arrival, version: c.Connect.Version, decided: make(chan struct{})}
	select {
	case a.turn <- struct{}{}:
	case <-a.done:
		return ad
	case <-ctx.Done():
		a.wake() // it may have been acquired for this CONNECT
		return a.tooSlow(arrival)
	}
	started := false
	a.do(func(now time.Time) {
		a.prepareFor(&c)
		ad.upstream = c.Client.Upstream
		if ad.conn, started = a.machine.Arrive(now, c); started {
			a.admission = ad
		}
	})
	if !started {
		<-a.turn
		return ad
	}
	select {
	case <-ad.decided:
		return ad
	case <-ctx.Done():
	}
	left := false
	a.do(func(now time.Time) {
		if left = a.admission == ad; left {
			ad.arrival = nil
			a.machine.Closed(now, ad.conn)
		}
	})
	if left {
		return a.tooSlow(arrival)
	}
	return ad
}

func (a *actor) tooSlow(arrival *Arrival) *admission {
	return &admission{outcome: outcomeRefused, refusal: *a.m.deny(arrival, packet.ServerUnavailable, causeTooSlow)}
}

// prepareFor keeps a session with its upstream, wherever its client is routed today.
func (a *actor) prepareFor(c *session.Candidate) {
	owner, exists := a.machine.Owner()
	if !exists {
		a.machine.Configure(a.m.settingsFor(c.Client))
	} else if renamed := a.m.opts.Router.Named(owner.Upstream) == nil && a.m.upstreamNamed(owner.Upstream) != nil; !renamed && a.machine.OwnedBy(c.Client) {
		c.Client.Upstream = owner.Upstream
	}
}

func (a *actor) decide(result outcome) {
	a.admission.outcome = result
	close(a.admission.decided)
	a.admission = nil
	<-a.turn
}

func (a *actor) accept(conn session.ConnID) {
	arrival := a.admission.arrival
	defer a.decide(outcomeHeld)
	if arrival == nil {
		return
	}
	e := &endpoint{
		a: a, id: conn, peer: arrival.Peer, from: validate.FromClient, release: arrival.Ended, paused: true, mentioned: true,
	}
	if client := e.peer.Client(); client.Upstream != a.admission.upstream {
		client.Upstream = a.admission.upstream
		e.peer.Identify(client)
	}
	e.conn = a.m.opts.Driver.Attach(arrival.Conn, arrival.Pending, e)
	a.endpoints = append(a.endpoints, e)
	a.reconfigure()
	e.peer.Register(gate.Held, func(code packet.Code, why string) {
		a.do(func(now time.Time) { a.machine.Abort(now, conn, code, why) })
	})
	e.peer.Connected()
}

func (a *actor) refuse(action session.Refusal) {
	ad := a.admission
	var connack packet.Connack
	_ = connack.Parse(action.Connack, ad.version) // the machine made it
	code := packet.ConnackCode(packet.V5, connack.Code)
	ad.refusal = Refusal{Code: code, Why: errStopping.Error()}
	if ad.arrival != nil && action.Cause != nil {
		ad.refusal = *a.m.deny(ad.arrival, code, action.Cause)
	}
	a.decide(outcomeRefused)
}
