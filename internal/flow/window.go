// Package flow keeps mqttwall from flooding a broker.
//
// A broker keeps a short queue for each subscriber, and drops what does not fit without a word. A
// link acknowledges only after a commit, so it is a slow subscriber, and mqttwall itself could
// publish fast enough to overflow it. So all that is published at QoS 1 and 2 to one upstream, by
// links and by relayed clients, passes one [Window]:
//
//   - At most its size is unacknowledged at any time. That bounds what can be published before a
//     link is seen to have messages coming.
//   - While a link has, all that is published may be queueing up for it. So publishing may run only
//     the window's size ahead of that link's acknowledgements, until the link is shown to have
//     caught up; see [Subscriber]. The window narrows in that way, but never closes altogether.
package flow

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	tick = 2 * time.Millisecond
	// One message is let out each trickle, whatever the links do.
	trickle = 10 * time.Millisecond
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

	// published counts all messages that were given room.
	published int64
	busy      busyLinks
	// trickleDue says that the next message need not wait for the links. trickleAt is when the last one was let out.
	trickleDue bool
	trickleAt  time.Time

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
	if len(w.busy) == 0 {
		return room
	}
	lead := w.busy[0].accountedFor + int64(w.size) - w.published
	if w.trickleDue {
		lead = max(lead, 1)
	}
	return int(min(int64(room), lead))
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
	w.published, w.trickleDue = w.published+int64(n), false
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

// keepTicking runs onTick for as long as anyone waits.
func (w *Window) keepTicking() {
	if !w.ticking && len(w.waiting) > 0 {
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
	w.busy.dropUnsuspected(now)
	if now.Sub(w.trickleAt) >= trickle {
		w.trickleDue, w.trickleAt = true, now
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
