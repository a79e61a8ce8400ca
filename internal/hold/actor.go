package hold

import (
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
)

// actor is one session's machine with its connections. It has no goroutine:
// whoever brings an event takes the lock and does what follows from it.
type actor struct {
	m        *Manager
	clientID string
	claim    store.Claim
	term     *term
	group    *group
	// turn admits one CONNECT at a time.
	turn chan struct{}
	// done is closed once the actor is finished and no longer registered.
	done chan struct{}

	mu          sync.Mutex
	machine     *session.Session
	endpoints   []*endpoint
	admission   *admission
	alarm       wire.Alarm
	linkState   session.LinkState
	queuedBytes int64
	// waiters wait for all that the machine has asked for so far to be stored.
	waiters []chan<- struct{}

	queued     bool // the committer will take a Ready
	committing bool // it has taken one, and is not done with it
	over       bool
}

func newActor(m *Manager, stored store.Session, machine *session.Session, term *term, owner rules.Client) *actor {
	a := &actor{
		m: m, clientID: stored.ClientID, claim: stored.Claim, term: term, machine: machine,
		group: m.groupOf(owner.Upstream), turn: make(chan struct{}, 1), done: make(chan struct{}),
	}
	a.alarm.Ring = func() { a.do(func(time.Time) { a.alarm.Clear() }) }
	return a
}

// do runs event under the lock, and then all that follows from it. It reports
// whether the actor was still there to take it.
func (a *actor) do(event func(now time.Time)) (ran bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.over {
		return false
	}
	defer a.contain()
	// Times are stored, so they must follow the wall clock when that is set after the start.
	now := time.Now()
	event(now)
	a.settle(now)
	return true
}

// wake does whatever is due.
func (a *actor) wake() {
	a.do(func(time.Time) {})
}

// contain keeps a panic to one session, which then starts again from the store.
func (a *actor) contain() {
	cause := recover()
	if cause == nil {
		return
	}
	a.m.opts.Logger.Error().Str("client_id", a.clientID).Str("panic", fmt.Sprint(cause)).
		Bytes("stack", debug.Stack()).Msg("a held session panicked, and starts again from the store")
	if a.finish("its session met an internal error") {
		time.AfterFunc(time.Second, func() { a.m.releases.add(a) })
	}
}

func (a *actor) settle(now time.Time) {
	for !a.over {
		a.machine.Advance(now)
		if a.reportLink() {
			continue
		}
		if a.committing || a.machine.Work() != session.SendOnly {
			break
		}
		a.carryOut(a.machine.Ready())
	}
	if a.over {
		return
	}
	work := a.machine.Work()
	if !a.committing && (work != session.NoWork || len(a.waiters) > 0) {
		if !a.queued {
			a.queued = true
			a.m.committer.add(a)
		}
		if work != session.StoreOnly || len(a.waiters) > 0 || a.machine.Stopped() {
			a.m.committer.hurry()
		}
	}
	if !a.committing && !a.queued && a.machine.Stopped() {
		a.finish("its session is stopping")
		a.m.releases.add(a)
		return
	}
	instant := wire.Now()
	for _, e := range a.endpoints {
		e.resumeIfWanted(instant)
	}
	if deadline := a.machine.Deadline(); !deadline.IsZero() {
		// Stored times follow the wall clock, which may be set; so look again now and then.
		a.alarm.Set(instant.Add(min(max(deadline.Sub(now), time.Millisecond), time.Hour)))
	}
}

// reportLink tells the upstream's group of the link, and reports whether that let it proceed.
func (a *actor) reportLink() bool {
	state := a.machine.LinkState()
	if state == a.linkState {
		return false
	}
	a.linkState = state
	if !a.group.report(a, state, a.machine.Summary().Subscriptions > 0) {
		return false
	}
	a.machine.Proceed()
	return true
}

// takeReady is the committer's.
func (a *actor) takeReady() (p pending, ok bool) {
	ok = a.do(func(time.Time) {
		p = pending{actor: a, ready: a.machine.Ready(), waiters: a.waiters}
		a.queued, a.committing, a.waiters = false, true, nil
		a.recountBytes()
	})
	return p, ok
}

func (a *actor) committed(p pending, fenced bool) {
	a.do(func(time.Time) {
		a.committing = false
		if fenced {
			a.drop("another node has taken its session")
			return
		}
		for _, stored := range p.waiters {
			close(stored)
		}
		a.carryOut(p.ready)
		if p.ready.Remove {
			a.drop("its session is over")
		}
	})
}

// drop finishes an actor whose claim is void, or about to be.
func (a *actor) drop(why string) {
	if a.finish(why) {
		a.m.unregister(a)
	}
}

// finish closes all that the actor has open, and reports whether it was still running.
func (a *actor) finish(why string) bool {
	if a.over {
		return false
	}
	a.over = true
	a.alarm.Clear()
	a.countBytes(0)
	a.group.report(a, session.LinkOff, false)
	for len(a.endpoints) > 0 {
		a.endpoints[0].abandon(why)
	}
	if a.admission != nil {
		a.decide(outcomeRetry)
	}
	return true
}

func (a *actor) finished() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.over
}

// reconfigure follows a reload.
func (a *actor) reconfigure() {
	owner, exists := a.machine.Owner()
	if !exists {
		return
	}
	settings := a.m.settingsFor(owner)
	a.machine.Configure(settings)
	for _, e := range a.endpoints {
		e.limitTo(settings.Broker.MaxPacketSize)
	}
	a.recheckOwner()
}

// recheckOwner applies today's rules, blocks and revocations to what was stored under yesterday's.
func (a *actor) recheckOwner() {
	owner, exists := a.machine.Owner()
	if !exists {
		return
	}
	if will, ok := a.machine.Will(); ok && !a.m.opts.Gate.NewLink(owner).MayLeave(will) {
		a.machine.DropWill()
	}
	if a.m.opts.Distrusted != nil && a.m.opts.Distrusted(owner) {
		a.revoke("its owner is blocked, or its certificate revoked")
	}
}
