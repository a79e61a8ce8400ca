package hold

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
)

const (
	// shedWait bounds the wait for the broker to close a link that was shed.
	shedWait = 2 * time.Second
	// haltFor is how long no link is shed after one was in vain.
	haltFor = 3 * time.Second
	// maxSheds is how often one client tries, if other clients keep taking the place that was made for it.
	maxSheds = 4
	// tightFor is how long after the broker was last full the links of absent devices leave its free places alone.
	tightFor = 2 * time.Second

	restoreEvery = time.Second
	// The broker's limit may have risen, so after a time without trouble the links try whether it
	// has. That time doubles whenever it has not.
	minCalm = 10 * time.Second
	maxCalm = 5 * time.Minute
)

// room puts connected clients first. An absent device's link takes a connection that the device
// would not have without mqttwall. So when the broker has none to spare, the link of the device that
// has been away longest is shed. It is restored once there is ample room.
type room struct {
	group *group
	// open counts this node's connections to the broker, relayed ones included.
	open atomic.Int64
	// turn lets one client at a time try a place that was made for it.
	turn chan struct{}

	mu sync.Mutex
	// idle are the connected links whose devices are away, and since when.
	idle map[*actor]time.Time
	shed []*actor
	// capacity is how many connections were open when the broker was last full, at fullAt; 0 if it never was.
	capacity    int
	fullAt      time.Time
	calm        time.Duration
	calmSince   time.Time
	haltedUntil time.Time
	restoring   bool // a timer runs
}

func (r *room) init(g *group) {
	r.group, r.turn, r.idle, r.calm = g, make(chan struct{}, 1), map[*actor]time.Time{}, minCalm
}

// occupy counts a connection to the broker until free is called.
func (r *room) occupy() (free func()) {
	r.open.Add(1)
	return sync.OnceFunc(func() { r.open.Add(-1) })
}

// setIdle says since when a link could be shed; zero if it cannot.
func (r *room) setIdle(a *actor, awaySince time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if awaySince.IsZero() {
		delete(r.idle, a)
	} else {
		r.idle[a] = awaySince
	}
}

// connect runs attempt for a client. If the broker seems to be full, it sheds a link and tries
// again. Only a client that the broker then accepts keeps the place, so a stranger displaces nobody.
func (r *room) connect(ctx context.Context, attempt func() protocol.Answer) {
	answer := attempt()
	if !answer.MaybeFull() {
		return
	}
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return
	}
	for tries := 1; answer.MaybeFull() && tries <= maxSheds; tries++ {
		full := r.open.Load()
		victim := r.shedOne(ctx)
		if victim == nil {
			return
		}
		if answer = attempt(); answer == protocol.Accepted {
			r.noteFull(int(full))
			return
		}
		if takenByAnother := answer.MaybeFull() && r.open.Load() >= full; !takenByAnother {
			r.halt(victim)
			return
		}
	}
}

// shedOne returns the session whose link it has closed, once the broker has seen that.
func (r *room) shedOne(ctx context.Context) *actor {
	for {
		a := r.takeLongestAway()
		if a == nil {
			return nil
		}
		if closed := a.shed(); closed != nil {
			r.keepShed(a)
			select {
			case <-closed:
			case <-time.After(shedWait):
			case <-ctx.Done():
			}
			return a
		}
	}
}

func (r *room) takeLongestAway() (longest *actor) {
	g := r.group
	aboveFloor := g.links.connected() > g.host.policy.limitsOf(g.name).MinLinks
	r.mu.Lock()
	defer r.mu.Unlock()
	if !aboveFloor || time.Now().Before(r.haltedUntil) {
		return nil
	}
	var since time.Time
	for a, away := range r.idle {
		if longest == nil || away.Before(since) {
			longest, since = a, away
		}
	}
	if longest != nil {
		delete(r.idle, longest)
		r.fullAt = time.Now()
	}
	return longest
}

// halt undoes a shedding that did not help, or that served a client whom the broker refused.
func (r *room) halt(victim *actor) {
	r.mu.Lock()
	r.haltedUntil, r.fullAt = time.Now().Add(haltFor), time.Time{}
	r.mu.Unlock()
	r.forgetShed(victim)
	victim.restore()
}

func (r *room) noteFull(open int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.capacity, r.fullAt, r.calmSince = open, time.Now(), time.Now()
}

// stillFull takes back a link that was restored too soon.
func (r *room) stillFull(a *actor) {
	r.mu.Lock()
	if time.Since(r.calmSince) >= restoreEvery {
		r.calm = min(2*r.calm, maxCalm)
	}
	r.mu.Unlock()
	r.noteFull(int(r.open.Load()))
	r.keepShed(a)
}

// tight reports whether a free place at the broker is likely to be one that was made for a client.
func (r *room) tight() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Since(r.fullAt) < tightFor
}

func (r *room) keepShed(a *actor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.shed, a) {
		r.shed = append(r.shed, a)
	}
	if !r.restoring {
		r.restoring, r.calmSince = true, time.Now()
		time.AfterFunc(restoreEvery, r.restoreSome)
	}
}

func (r *room) forgetShed(a *actor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shed = slices.DeleteFunc(r.shed, func(other *actor) bool { return other == a })
}

// restoreSome gives back the room that there is beyond a tenth of the broker's capacity. The
// devices that left last come first.
func (r *room) restoreSome() {
	h := r.group.host
	spareFiles := h.files.ample()
	r.mu.Lock()
	margin := max(1, r.capacity/10)
	if r.capacity > 0 && time.Since(r.calmSince) >= r.calm {
		r.capacity, r.calmSince = max(r.capacity, int(r.open.Load()))+2*margin, time.Now().Add(-restoreEvery)
	}
	n := max(0, min(len(r.shed), spareFiles))
	if r.capacity > 0 {
		n = max(0, min(n, r.capacity-margin-int(r.open.Load())))
	}
	if time.Since(r.fullAt) < tightFor {
		n = 0
	}
	restored := slices.Clone(r.shed[len(r.shed)-n:])
	r.shed = slices.Delete(r.shed, len(r.shed)-n, len(r.shed))
	if r.restoring = len(r.shed) > 0 && h.life.Err() == nil; r.restoring {
		time.AfterFunc(restoreEvery, r.restoreSome)
	}
	r.mu.Unlock()
	for _, a := range restored {
		a.restore()
	}
}

// shed closes the link, and returns a channel that is closed when the broker has closed its side.
// It returns nil if the link is needed after all.
func (a *actor) shed() (closed chan struct{}) {
	a.do(func(time.Time) {
		if link := a.endpoint(a.machine.LinkConn()); link != nil && a.machine.Shed() {
			closed = make(chan struct{})
			link.gone, a.wasShed = closed, true
		}
		a.idle = false // room has taken it off its list
	})
	return closed
}

func (a *actor) restore() { a.do(func(time.Time) { a.machine.Restore() }) }

// reportIdle keeps the group's list of the links that could be shed.
func (a *actor) reportIdle() {
	since := a.machine.IdleSince()
	if idle := !since.IsZero(); idle != a.idle {
		a.idle = idle
		a.group.room.setIdle(a, since)
	}
}
