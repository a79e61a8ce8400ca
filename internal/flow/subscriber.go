package flow

import (
	"container/heap"
	"time"
)

// runTime is within how long a full window of messages arrives if the broker has that many. TCP
// may hold all but the first back for 40 ms.
const runTime = 100 * time.Millisecond

// Subscriber tells a Window how one link keeps up. Whoever serves the link calls one method at a time.
//
// The broker's queue cannot be seen from outside. But a broker sends a client a whole window of
// messages before it queues any. So a link that has had fewer has nothing queued once it has
// acknowledged them. A link that has had more is suspected of being behind, until a probe clears it.
//
// The probe is a PINGREQ, which the broker answers behind all that it could send at that moment. If
// fewer than a window's worth were then unacknowledged, its queue was empty. Timing plays no part in
// that, so neither a busy machine nor a slow network can mislead it.
//
// A suspected link's acknowledgements count only once a probe behind them is answered. mosquitto
// reads one packet from each connection in turn, so twenty publishers outrun them twenty times.
type Subscriber struct {
	window *Window
	// full is how many unacknowledged messages show that the broker may have more.
	full                   int64
	received, acknowledged int64
	// credited is how many acknowledgements have let publishing go on.
	credited int64
	// run counts the messages since the link was last known to have nothing queued.
	run int64
	// What had been acknowledged, by the link and by the broker, when the probe under way was sent.
	probing                           bool
	acknowledgedAtProbe, takenAtProbe int64

	// The window's lock guards these. Of all that was published, accountedFor cannot be queued for the link.
	accountedFor int64
	runBegan     time.Time
	suspected    bool
	place        int // in the window's busyLinks, from 1; 0 if it is not there
}

// Subscribe registers a link to which the broker sends deliveryWindow messages before it waits.
func (w *Window) Subscribe(deliveryWindow int) *Subscriber {
	w.subscribers.Add(1)
	return &Subscriber{window: w, full: int64(max(1, deliveryWindow))}
}

// Received counts a message at QoS 1 or 2.
func (s *Subscriber) Received() {
	wasIdle := s.received == s.acknowledged
	s.received, s.run = s.received+1, s.run+1
	if !wasIdle && s.run != s.full {
		return
	}
	w := s.window
	w.mu.Lock()
	defer w.mu.Unlock()
	if now := time.Now(); !s.suspected && now.Sub(s.runBegan) > runTime {
		s.accountedFor, s.runBegan, s.run = w.published, now, s.received-s.acknowledged
	}
	// A window of messages may arrive in drops, and publishing goes on between them.
	s.suspected = s.suspected || s.run >= s.full || w.size > 0 && w.published-s.accountedFor >= int64(w.size)
	w.busy.put(s)
}

// Acknowledged counts messages whose last acknowledgement has been sent.
func (s *Subscriber) Acknowledged(n int) {
	done := min(int64(n), s.received-s.acknowledged)
	if done == 0 {
		return
	}
	w := s.window
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.acknowledged += done; !s.suspected {
		s.credit(s.acknowledged)
		s.refile()
	}
}

// credit gives none for what was published straight to the broker.
func (s *Subscriber) credit(acknowledged int64) {
	s.accountedFor, s.credited = min(s.accountedFor+acknowledged-s.credited, s.window.published), acknowledged
}

func (s *Subscriber) refile() {
	w := s.window
	if s.suspected || s.place > 0 && s.acknowledged < s.received {
		w.busy.put(s)
	} else {
		w.busy.remove(s)
	}
	w.serve()
}

// Probe reports whether a PINGREQ is to be sent now, behind all acknowledgements so far. Its
// PINGRESP must be reported to ProbeAnswered. Ask after each Acknowledged and ProbeAnswered.
func (s *Subscriber) Probe() bool {
	if s.probing || !s.suspected || s.credited == s.acknowledged && s.acknowledged < s.received {
		return false
	}
	w := s.window
	w.mu.Lock()
	defer w.mu.Unlock()
	s.probing = w.size > 0
	s.acknowledgedAtProbe, s.takenAtProbe = s.acknowledged, w.published-int64(w.inFlight[0]+w.inFlight[1])
	return s.probing
}

// ProbeAnswered takes the PINGRESP, behind all messages that came before it.
func (s *Subscriber) ProbeAnswered() {
	if !s.probing {
		return
	}
	w := s.window
	w.mu.Lock()
	defer w.mu.Unlock()
	s.probing = false
	s.credit(s.acknowledgedAtProbe)
	if unread := s.received - s.acknowledgedAtProbe; unread < s.full {
		s.accountedFor, s.runBegan = max(s.accountedFor, s.takenAtProbe), time.Now()
		s.run, s.suspected = unread, false
	}
	s.refile()
}

// Leave follows the end of the link's connection.
func (s *Subscriber) Leave() {
	w := s.window
	w.subscribers.Add(-1)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy.remove(s)
	w.serve()
}

// busyLinks is a heap of the links that may have messages queued. The first may have the most.
type busyLinks []*Subscriber

func (b *busyLinks) put(s *Subscriber) {
	if s.place == 0 {
		heap.Push(b, s)
	} else {
		heap.Fix(b, s.place-1)
	}
}

func (b *busyLinks) remove(s *Subscriber) {
	if s.place > 0 {
		heap.Remove(b, s.place-1)
	}
}

// dropUnsuspected lets publishing go on past links that merely wait for the store: a full window
// would have reached them by now.
func (b *busyLinks) dropUnsuspected(now time.Time) {
	for len(*b) > 0 && !(*b)[0].suspected && now.Sub((*b)[0].runBegan) > runTime {
		heap.Pop(b)
	}
}

func (b busyLinks) Len() int           { return len(b) }
func (b busyLinks) Less(i, j int) bool { return b[i].accountedFor < b[j].accountedFor }

func (b busyLinks) Swap(i, j int) {
	b[i], b[j] = b[j], b[i]
	b[i].place, b[j].place = i+1, j+1
}

func (b *busyLinks) Push(x any) {
	s, _ := x.(*Subscriber)
	*b = append(*b, s)
	s.place = len(*b)
}

func (b *busyLinks) Pop() any {
	last := len(*b) - 1
	s := (*b)[last]
	(*b)[last], *b, s.place = nil, (*b)[:last], 0
	return s
}
