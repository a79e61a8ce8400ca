package hold

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/hold/cluster"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
)

// reservation is a place under max_links and max_per_identity, taken for a session that is about to be made.
type reservation struct {
	group    *group
	identity session.Identity
	used     bool
}

// builder makes actors. reserved is nil unless a client has asked for a new session.
func (h *host) builder(reserved *reservation) cluster.Builder[*actor] {
	return func(stored store.Session, claim *cluster.Claim) (*actor, error) {
		machine, err := h.decode(stored)
		if err != nil {
			return nil, err
		}
		a := &actor{host: h, claim: claim}
		a.run(machine)
		a.reserved = reserved
		return a, nil
	}
}

// Claim implements cluster.Session, as do the other exported methods here.
func (a *actor) Claim() *cluster.Claim { return a.claim }

func (a *actor) Start(register func() bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !register() {
		return
	}
	if a.reserved != nil {
		a.group, a.identity = a.reserved.group, &a.reserved.identity
		a.reserved.used, a.reserved = true, nil
	} else {
		a.group = a.host.groups.of(a.machine.Upstream().Name)
		a.group.count(+1)
	}
	a.publisher.Window = &a.group.window
	// Otherwise one session could end each node in turn that claims it.
	defer a.contain()
	a.followSpace(0)
	a.reconfigure()
	now := time.Now()
	a.machine.Restart(now)
	a.countBytes(a.machine.QueuedBytes())
	a.reportLink()
	if order, joins := a.machine.Join(); joins {
		// It has no other links to wait for, and may go to sleep before the next is read.
		if a.give(order); a.linkState == link.Off {
			a.settle(now)
		}
	}
}

func (a *actor) Wake() { a.doIfAwake(func(time.Time) {}) }

func (a *actor) Stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.over || a.sleeper == nil || !a.hub.Status().Closed {
		a.doLocked(func(now time.Time) { a.machine.Stop(now) })
	} else if a.finish("its session is stopping") {
		a.host.node.Unclaim(a.claim)
	}
}

func (a *actor) HandOver() {
	a.do(func(now time.Time) {
		// A device that is being admitted here came first.
		if a.admission == nil {
			a.machine.HandOver(now)
		}
	})
}

func (a *actor) Drop(why string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.drop(why)
}

func (a *actor) Finished() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.over
}

// drop finishes an actor whose claim is void, or about to be.
func (a *actor) drop(why string) {
	if a.finish(why) {
		a.host.node.Forget(a.claim)
	}
}

// finish closes all that the actor has open, and reports whether it was still running.
func (a *actor) finish(why string) bool {
	if a.over {
		return false
	}
	a.over = true
	a.countBytes(0)
	a.account.update(a.host.Memory, nil)
	a.host.identities.free(a.identity)
	if a.leaveHub(); a.running == nil {
		a.group.count(-1)
		return true
	}
	a.leaveGroup()
	if a.cancelDial != nil {
		a.cancelDial()
	}
	a.abandonAll(why)
	a.countLink()
	if a.admission != nil {
		a.decide(decision{outcome: outcomeRetry})
	}
	return true
}

// reconfigure follows a reload.
func (a *actor) reconfigure() {
	owner, exists := a.machine.Owner()
	if !exists {
		return
	}
	owner.Username = a.host.Methods().NameOf([]byte(owner.Username))
	a.machine.RespellOwner(owner.Username)
	a.countFor(session.IdentityOf(owner))
	settings := a.configure()
	a.followUpstream(&settings)
	a.recheckOwner()
}

// recheckOwner applies today's rules, blocks and revocations to what was stored under yesterday's.
func (a *actor) recheckOwner() {
	owner, _ := a.machine.Owner()
	if will, ok := a.machine.Will(); ok && !a.judgeOf(owner).MayLeave(will) {
		a.machine.DropWill()
	}
	if a.host.Distrusted != nil && a.host.Distrusted(owner) {
		a.revoke("its owner is blocked or removed, or its certificate revoked")
	}
}

// judgeOf prefers the device's own Peer, which has tested the will's payload already.
func (a *actor) judgeOf(owner rules.Client) *gate.Peer {
	if e := a.device(); e != nil && session.IdentityOf(e.peer.Client()) == session.IdentityOf(owner) {
		return e.peer
	}
	return a.host.Gate.NewLink(owner)
}

func (a *actor) revoke(why string) {
	if sum := a.machine.Summary(); sum.Paused != link.PausedForCredentials {
		a.host.Gate.NewLink(sum.Owner).Record(audit.Record{
			Event: audit.Session, Rule: "session.revoked", Detail: notice.Sentence(why + "; the stored credentials are forgotten"),
		})
	}
	a.machine.Revoke(time.Now(), why)
}
