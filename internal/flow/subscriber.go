package flow

import "time"

// Subscriber tells a Window how one link keeps up. Whoever serves the link calls one method at a time.
//
// The broker's queue cannot be seen from outside. But a broker sends a client only so many messages
// before it waits for their acknowledgement, so a link that has that many has more queued behind them.
type Subscriber struct {
	window *Window
	// full is how many unacknowledged messages show that the broker has more.
	full int
	// peak is the most that were unacknowledged since the last acknowledgement.
	unacknowledged, peak int
	behind               bool
}

// Subscribe registers a link to which the broker sends deliveryWindow messages before it waits.
func (w *Window) Subscribe(deliveryWindow int) *Subscriber {
	w.subscribers.Add(1)
	// The last of them may still be on the wire when the first are acknowledged.
	return &Subscriber{window: w, full: max(1, deliveryWindow*7/8)}
}

// Received counts a message at QoS 1 or 2.
func (s *Subscriber) Received() {
	s.unacknowledged++
	s.peak = max(s.peak, s.unacknowledged)
	if s.unacknowledged != s.full && (!s.behind || s.unacknowledged != 1) {
		return
	}
	w := s.window
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, known := w.behind[s]; known {
		w.behind[s] = time.Time{}
	} else if s.unacknowledged >= s.full {
		s.fallBehind()
	}
}

func (s *Subscriber) fallBehind() {
	w := s.window
	if w.size == 0 {
		return
	}
	if len(w.behind) == 0 {
		w.behind, w.step, w.credit = map[*Subscriber]time.Time{}, firstStep, 0
	}
	s.behind, w.behind[s] = true, time.Time{}
	w.keepTicking()
}

// Acknowledged counts messages whose last acknowledgement has been sent.
func (s *Subscriber) Acknowledged(n int) {
	if n = min(n, s.unacknowledged); n == 0 {
		return
	}
	wasFull := s.peak >= s.full
	s.unacknowledged -= n
	if s.peak = s.unacknowledged; !s.behind {
		return
	}
	w := s.window
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, known := w.behind[s]; !known || !wasFull {
		s.behind = false
		delete(w.behind, s)
		return
	}
	if s.unacknowledged == 0 {
		w.behind[s] = time.Now()
	}
	// Credit that nobody uses must not pile up into a burst.
	w.credit = min(w.credit+float64(n)/2/float64(len(w.behind)), float64(max(n, s.full)))
	w.serve()
}

// Leave follows the end of the link's connection.
func (s *Subscriber) Leave() {
	w := s.window
	w.subscribers.Add(-1)
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.behind, s)
}
