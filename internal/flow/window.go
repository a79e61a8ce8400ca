// Package flow keeps mqttwall from flooding a broker.
//
// A broker keeps a short queue for each subscriber, and drops what does not fit without a word. A
// link acknowledges only after a commit, so it is a slow subscriber, and mqttwall itself could
// publish fast enough to overflow it. So all that is published at QoS 1 and 2 to one upstream, by
// links and by relayed clients, passes one [Window]:
//
//   - At most its size is unacknowledged at any time. That bounds what can be published before a
//     link is seen to fall behind.
//   - While any link is behind, the window is narrow: it lets one message out for every two that
//     those links acknowledge, so the broker's queues shrink. It never closes altogether.
//   - Once all have caught up it widens in steps, since a link can seem to have when it has not.
package flow

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	tick = 2 * time.Millisecond
	// A narrow window lets out one message each trickle, whatever the links do.
	trickle = 10 * time.Millisecond
	// firstStep is how many messages the first step of widening lets out. Each further step doubles that.
	firstStep = 4
	// A link that has acknowledged all, and then gets nothing for quiet, has caught up.
	quiet = 250 * time.Millisecond
	// A publisher that has sent nothing for one or two generations no longer takes up room, so
	// that connections which hang cannot keep the others waiting.
	generation = 500 * time.Millisecond
	// Until those messages are acknowledged, it gets one part in hangingShare of the window.
	hangingShare = 16
)

// Window is safe for concurrent use. The zero value sets no limit until Configure.
type Window struct {
	subscribers atomic.Int64

	mu   sync.Mutex
	size int
	// inFlight counts by generation: the present one, and the one before.
	inFlight     [2]int
	generation   uint64
	generationAt time.Time

	// behind has the links that are, and since when each has had nothing to acknowledge.
	behind map[*Subscriber]time.Time
	// While step is above 0 the window is narrow, and only credit may be published.
	step      int
	credit    float64
	trickleAt time.Time

	replay  pace
	waiting []*Publisher
	ticking bool
}

// Configure sets how many messages may be unacknowledged, and how many stored ones may be replayed
// in a second. For both, 0 means no limit.
func (w *Window) Configure(size, replayRate int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.size, w.replay.perSecond = size, float64(replayRate)
	w.serve()
}

// HasSubscribers reports whether any link could be overflowed.
func (w *Window) HasSubscribers() bool { return w.subscribers.Load() > 0 }

// room returns how many messages may be published now.
func (w *Window) room() int {
	const unlimited = 1 << 20
	if w.size == 0 {
		return unlimited
	}
	room := w.size - w.inFlight[0] - w.inFlight[1]
	if w.step > 0 {
		room = min(room, int(w.credit))
	}
	return room
}

// grant gives a publisher up to n messages' room, and returns how much.
func (w *Window) grant(p *Publisher, n int) int {
	w.recount(p, p.held)
	n = min(n, w.room())
	if hangs := p.held > p.counted; hangs && w.size > 0 {
		n = min(n, max(1, w.size/hangingShare)-p.counted)
	}
	if n > 0 && p.replaying {
		n = w.replay.take(n)
	}
	if n <= 0 {
		return 0
	}
	if age := w.generation - p.generation; age == 1 {
		w.inFlight[1] -= p.counted
		w.inFlight[0] += p.counted
	}
	p.generation, p.held, p.counted = w.generation, p.held+n, p.counted+n
	w.inFlight[0] += n
	if w.step > 0 {
		w.credit -= float64(n)
	}
	return n
}

// recount lowers a publisher's messages in flight to held. The oldest are acknowledged first.
func (w *Window) recount(p *Publisher, held int) {
	counted := 0
	if age := w.generation - p.generation; age < uint64(len(w.inFlight)) {
		counted = min(p.counted, held)
		w.inFlight[age] -= p.counted - counted
	}
	p.held, p.counted = held, counted
}

// serve shares what room there is among those who wait, in turn.
func (w *Window) serve() {
	if len(w.waiting) == 0 || w.room() <= 0 {
		return
	}
	const maxShare = 32
	share := min(max(1, w.room()/len(w.waiting)), maxShare)
	var served, passedOver []*Publisher
	rest := w.waiting
	for ; len(rest) > 0 && w.room() > 0; rest = rest[1:] {
		p := rest[0]
		if p.granted = w.grant(p, share); p.granted == 0 {
			passedOver = append(passedOver, p) // it hangs, or waits for the replay rate
		} else {
			p.waits, served = false, append(served, p)
		}
	}
	if w.waiting = rest; len(passedOver) > 0 {
		w.waiting = slices.Concat(passedOver, rest)
	}
	if len(served) > 0 {
		// The caller may hold a lock that a publisher's wake takes.
		go func() {
			for _, p := range served {
				p.Wake()
			}
		}()
	}
}

// keepTicking runs onTick for as long as time can change anything.
func (w *Window) keepTicking() {
	if !w.ticking && (len(w.waiting) > 0 || w.step > 0) {
		w.ticking = true
		time.AfterFunc(tick, w.onTick)
	}
}

func (w *Window) onTick() {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if now.Sub(w.generationAt) >= generation {
		w.generation, w.generationAt, w.inFlight = w.generation+1, now, [2]int{0, w.inFlight[0]}
	}
	for s, idleSince := range w.behind {
		if !idleSince.IsZero() && now.Sub(idleSince) >= quiet {
			delete(w.behind, s)
		}
	}
	switch {
	case w.step == 0:
	case len(w.behind) > 0:
		if now.Sub(w.trickleAt) >= trickle {
			w.credit, w.trickleAt = max(w.credit, 1), now
		}
	case w.step >= w.size:
		w.step = 0
	default:
		w.credit, w.step = max(w.credit, float64(w.step)), 2*w.step
	}
	w.serve()
	w.ticking = false
	w.keepTicking()
}

// pace hands out a steady rate, in bursts of at most a twentieth of a second.
type pace struct {
	perSecond float64
	credit    float64
	at        time.Time
}

func (p *pace) take(n int) int {
	if p.perSecond == 0 {
		return n
	}
	now := time.Now()
	p.credit, p.at = min(p.credit+now.Sub(p.at).Seconds()*p.perSecond, 1+p.perSecond/20), now
	n = min(n, int(p.credit))
	p.credit -= float64(n)
	return n
}
