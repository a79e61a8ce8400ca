package hold

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/flow"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/hold/cluster"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/sharedlink"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/wait"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate"
)

// hub drives a shared link. Whoever brings an event of a socket takes the lock, as with an actor. A
// goroutine of its own takes the mail to the sessions, as one message may be for all of them.
type hub struct {
	host *host
	// life ends when the hub has finished.
	life   context.Context //nolint:containedctx // it bounds the hub's dials and goroutines
	end    context.CancelFunc
	status atomic.Pointer[sharedlink.Status]
	// due has the goroutine look for mail. changed has it tell the sessions of a new status.
	due     wait.Signal
	changed atomic.Bool
	side    sideSlot
	// storedBodies is the key up to which all bodies are stored, together with all rows that refer to them.
	storedBodies atomic.Uint64
	// upstream is replaced when that is renamed. spare says that another hub serves its sessions.
	upstream atomic.Pointer[session.Upstream]
	spare    atomic.Bool

	mu sync.Mutex
	socketSet
	machine   *sharedlink.Hub
	group     *group
	publisher flow.Publisher
	// claim and term are set once the hub is active.
	claim store.Claim
	term  *cluster.Term
	// committing counts the deliveries that are with the committer.
	committing int
	// charged and bodyBytes are its parts of the node's memory and of its queued bytes.
	charged   int
	bodyBytes int64
	over      bool
}

func newHub(node *host, of session.Upstream) *hub {
	h := &hub{host: node, due: wait.NewSignal(), group: node.groups.of(of.Name)}
	h.life, h.end = context.WithCancel(node.node.Lease.Term().Context())
	h.upstream.Store(&of)
	h.side.init(h)
	h.alarm.Ring = func() { h.do(func(time.Time) { h.alarm.Clear() }) }
	h.publisher = flow.Publisher{Window: &h.group.window, Wake: h.windowHasRoom}
	var seed [32]byte
	_, _ = rand.Read(seed[:]) // it never fails
	h.machine = sharedlink.NewHub(h.settings(), seed)
	h.status.Store(h.machine.Status())
	return h
}

func (h *hub) name() string { return h.upstream.Load().Name }

// serves reports whether a member of this upstream stays with the hub.
func (h *hub) serves(upstream string, shared bool) bool {
	return h.name() == upstream && (!shared || !h.spare.Load())
}

func (h *hub) settings() sharedlink.Settings {
	p, of := &h.host.policy, h.upstream.Load()
	s := sharedlink.Settings{
		Upstream: of.Name, Addresses: of.Addresses, Broker: p.limitsOf(of.Name), Window: &h.publisher, SessionExpiry: p.settings.Load().Session.Expiry,
	}
	if up := p.router.Named(of.Name); up == nil {
		s.NoUpstream = true
	} else if !h.spare.Load() {
		s.Topics = up.SharedTopics()
	}
	if h.host.node.Lease.Shared() {
		s.Recent = 2 * p.settings.Load().Lease
	}
	return s
}

// Status implements sharedlink.Host.
func (h *hub) Status() *sharedlink.Status { return h.status.Load() }

// These implement owner.
func (h *hub) mutex() *sync.Mutex            { return &h.mu }
func (h *hub) sockets() *socketSet           { return &h.socketSet }
func (h *hub) events() connEvents            { return h.machine }
func (h *hub) upstreamGroup() *group         { return h.group }
func (h *hub) makeRoomKnown(*validate.Frame) {}

// do runs event under the lock, and then all that follows from it. It reports whether the hub was still there to take it.
func (h *hub) do(event func(now time.Time)) (ran bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.over {
		return false
	}
	now := time.Now()
	h.excuseStall(now, 0)
	event(now)
	h.settle(now)
	return true
}

func (h *hub) inspect(f func()) (ran bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.over {
		f()
	}
	return !h.over
}

// enqueue leaves what follows from an event to the goroutine, so that many sessions' messages go out in one write.
func (h *hub) enqueue(event func()) {
	h.inspect(event)
	h.due.Send()
}

func (h *hub) settle(now time.Time) {
	for more := !h.over; more; more = more && !h.over {
		h.machine.Advance(now)
		ready := h.machine.Prompt()
		h.carryOut(ready)
		more = len(ready.Actions) > 0
	}
	if h.over {
		return
	}
	if status := h.machine.Status(); h.status.Swap(status) != status {
		h.changed.Store(true)
	}
	if h.machine.HasDelivery() || h.changed.Load() {
		h.due.Send()
	}
	h.account(h.machine.Memory(), h.machine.BodyBytes())
	h.publisher.InFlight(h.machine.Unanswered())
	h.resume(h.machine.Deadline())
}

func (h *hub) account(memory int, bodyBytes int64) {
	if memory != h.charged {
		h.host.Memory.Traffic.Charge(memory - h.charged)
	}
	h.host.space.queuedBytes.Add(bodyBytes - h.bodyBytes)
	h.charged, h.bodyBytes = memory, bodyBytes
}

func (h *hub) windowHasRoom() {
	h.do(func(now time.Time) {
		h.machine.Advance(now)
		h.publisher.Woken()
	})
}

func (h *hub) carryOut(ready outbox.Ready) {
	if h.term != nil && !h.term.Valid() {
		h.finish(store.ErrLeaseLost.Error())
		return
	}
	for _, action := range ready.Actions {
		switch action := action.(type) {
		case outbox.Send:
			if e := h.endpoint(action.Conn); e != nil {
				e.send(action)
			}
		case outbox.Close:
			h.closeAsAsked(action)
		case sharedlink.Dial:
			go h.dial(action, h.term)
		case sharedlink.ReadLink:
			go h.readLink(action)
		}
	}
	if ready.Counts.Any() {
		h.group.addCounts(&ready.Counts)
	}
	for _, n := range ready.Notices {
		h.host.Gate.NewLink(rules.Client{Upstream: h.name()}).Record(auditRecord(n))
		if n.Cause == h.machine.Status().Trouble {
			h.host.Logger.Error().Str("upstream", h.name()).Str("topic", n.Topic).Msg(n.Detail)
		}
	}
}

func (h *hub) closeAsAsked(action outbox.Close) {
	e := h.endpoint(action.Conn)
	if e == nil {
		return
	}
	if action.Silent {
		e.witness.GaveUp()
	}
	by := gate.ByWall
	if action.ByPeer {
		by = gate.ByBroker
	}
	e.close(by, action.Why)
}

func (h *hub) readLink(read sharedlink.ReadLink) {
	for {
		if rows, err := h.read(read.Link, read.Rows); err == nil {
			h.do(func(now time.Time) { h.machine.LinkRead(now, read, rows) })
			return
		}
		if !wait.For(h.life, cluster.StoreRetry) {
			return
		}
	}
}

// reconfigure follows a reload.
func (h *hub) reconfigure() {
	h.do(func(time.Time) {
		if g := h.host.groups.of(h.name()); g != h.group {
			h.publisher.Leave()
			h.group, h.publisher.Window = g, &g.window
		}
		settings := h.settings()
		h.machine.Configure(settings)
		for _, e := range h.endpoints {
			e.limitTo(settings.Broker.MaxPacketSize)
			e.resubscribe()
		}
		h.followAddresses()
	})
}

// finish closes all that the hub has open.
func (h *hub) finish(why string) {
	if h.over {
		return
	}
	h.over = true
	h.end()
	h.abandonAll(why)
	h.publisher.Leave()
	h.account(0, 0)
}

// Finished implements writer.
func (h *hub) Finished() bool { return !h.inspect(func() {}) }
