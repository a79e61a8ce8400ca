package hold

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/flow"
	"github.com/mqttwall/mqttwall/internal/hold/cluster"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/sharedlink"
	"github.com/mqttwall/mqttwall/internal/store"
)

// actor is one session's machine with its connections. It has no goroutine:
// whoever brings an event takes the lock and does what follows from it.
type actor struct {
	host  *host
	claim *cluster.Claim

	mu          sync.Mutex
	group       *group
	identity    *session.Identity // under which it is counted, if it is
	account     account
	queuedBytes int64
	// hub and member are set while the session is on a shared link.
	hub    *hub
	member *sharedlink.Member
	over   bool

	// While the session sleeps it has sleeper in place of running, until wakeAt at the latest; see sleep.go.
	*running
	sleeper *session.Sleeper
	wakeAt  atomic.Int64 // Unix seconds; 0 while it runs
}

// running is the part of an actor that a sleeping session does without.
type running struct {
	socketSet

	// turn lets one CONNECT in at a time, and visitors counts those that use it.
	turn     chan struct{}
	visitors int

	reserved    *reservation // until Start
	publisher   flow.Publisher
	machine     *session.Machine
	admission   *admission
	cancelDial  context.CancelFunc // nil unless a dial is under way
	commitBegan wire.Instant       // 0 unless a commit is under way
	linkState   link.State
	// waiters wait for all that the machine has asked for so far to be stored.
	waiters []chan<- struct{}

	queued     bool // the committer will take a Ready
	committing bool // it has taken one, and is not done with it

	idle               bool // it is on its group's list of links that could be shed
	wasShed            bool // and its link has not been back since
	orphan             bool // it was reported as having no upstream
	reconnectScheduled bool
	storeFull          bool // as the machine was told
	linkCounted        bool // as that of an absent device
}

func (a *actor) run(machine *session.Machine) {
	a.running = &running{machine: machine, turn: make(chan struct{}, 1)}
	a.alarm.Ring = func() { a.doIfAwake(func(time.Time) { a.alarm.Clear() }) }
	a.publisher.Wake, a.tested = a.windowHasRoom, a.resumeAfterTest
}

// These implement owner.
func (a *actor) mutex() *sync.Mutex    { return &a.mu }
func (a *actor) sockets() *socketSet   { return &a.socketSet }
func (a *actor) events() connEvents    { return a.machine }
func (a *actor) upstreamGroup() *group { return a.group }

// do runs event under the lock, and then all that follows from it. It reports
// whether the actor was still there to take it.
func (a *actor) do(event func(now time.Time)) (ran bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.doLocked(event)
}

// doIfAwake is do for an event that a sleeping session can miss.
func (a *actor) doIfAwake(event func(now time.Time)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.sleeper == nil {
		a.doLocked(event)
	}
}

func (a *actor) doLocked(event func(now time.Time)) (ran bool) {
	if a.over {
		return false
	}
	defer a.contain()
	// Times are stored, so they must follow the wall clock when that is set after the start.
	now := time.Now()
	if a.sleeper != nil {
		a.wake(now)
	}
	a.excuseStall(now, a.commitBegan)
	a.machine.SetFrugal(a.host.Memory.Traffic.Tight())
	event(now)
	a.settle(now)
	return true
}

// inspect runs f, which changes nothing, under the lock of an actor that still runs.
func (a *actor) inspect(f func()) (ran bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.sleeper != nil {
		return a.doLocked(func(time.Time) { f() })
	}
	if !a.over {
		f()
	}
	return !a.over
}

// contain keeps a panic to one session, which then starts again from the store.
func (a *actor) contain() {
	cause := recover()
	if cause == nil {
		return
	}
	a.host.Logger.Error().Str("client_id", a.claim.ClientID).Str("panic", fmt.Sprint(cause)).
		Bytes("stack", debug.Stack()).Msg("a held session panicked, and starts again from the store")
	if a.member != nil {
		a.host.Audit.Write(audit.Record{Event: audit.Session, Rule: notice.Gap.Name, ClientID: a.claim.ClientID, Detail: "The session misses the shared link's messages until it has started again."})
	}
	if a.finish("its session met an internal error") {
		time.AfterFunc(time.Second, func() { a.host.node.Unclaim(a.claim) })
	}
}

func (a *actor) settle(now time.Time) {
	for !a.over {
		a.machine.Advance(now)
		if a.reportLink() {
			continue
		}
		if a.committing || a.machine.Work() != outbox.SendOnly {
			break
		}
		a.carryOut(a.machine.Ready())
	}
	if a.over {
		return
	}
	a.account.update(a.host.Memory, a.machine)
	a.countBytes(a.machine.QueuedBytes())
	a.countLink()
	work := a.machine.Work()
	if !a.committing && (work != outbox.NoWork || len(a.waiters) > 0) {
		if !a.queued {
			a.queued = true
			a.host.committer.add(a)
		}
		if work != outbox.StoreOnly || len(a.waiters) > 0 || a.machine.Stopped() {
			a.host.committer.hurry()
		}
	}
	if !a.committing && !a.queued && a.machine.Stopped() {
		a.finish("its session is stopping")
		a.host.node.Unclaim(a.claim)
		return
	}
	a.publisher.InFlight(a.machine.Unanswered())
	a.reportIdle()
	a.scheduleReconnect()
	if a.followHub(); !a.sleep() {
		a.resume(a.machine.Deadline())
	}
}

// reportLink tells the upstream's group of the link, and reports whether that let it proceed.
func (a *actor) reportLink() bool {
	state := a.machine.LinkState()
	if state == a.linkState {
		return false
	}
	from := a.linkState
	a.linkState = state
	if !a.group.links.report(a, from, state, a.machine.Summary().Subscriptions > 0) {
		return false
	}
	a.machine.Proceed()
	return true
}

// takeReady is the committer's.
func (a *actor) takeReady() (p pending, ok bool) {
	ok = a.do(func(time.Time) {
		p = pending{writer: a, ready: a.machine.Ready(), waiters: a.waiters}
		a.queued, a.committing, a.waiters = false, true, nil
		a.commitBegan = wire.Now()
		a.account.bound.Store(false)
		a.account.committing = bounded(p.ready.Stores() + p.ready.Sends())
	})
	return p, ok
}

func (a *actor) committed(p pending, fenced bool) {
	a.do(func(now time.Time) {
		if a.committing, a.account.committing = false, 0; a.commitBegan.Overslept(wire.Now()) {
			a.excuseAll(now) // they have been waiting for what leaves only now
		}
		a.commitBegan = 0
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

func (a *actor) storeClaim() store.Claim { return a.claim.Claim }

func (a *actor) diskIsFull() bool { return a.do(func(time.Time) { a.cutLink("the store is full") }) }
