package flow_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/mqttwall/mqttwall/internal/flow"
	"github.com/mqttwall/mqttwall/internal/hold/wait"
)

// sender has messages without end, and can wait to be woken.
type sender struct {
	flow.Publisher
	wakes wait.Signal
}

func newSender(w *flow.Window) *sender {
	s := &sender{wakes: wait.NewSignal()}
	s.Publisher = flow.Publisher{Window: w, Wake: s.wakes.Send}
	return s
}

// takeAll returns how many messages the window lets out now.
func (s *sender) takeAll(replay bool) (n int) {
	for s.Take(replay) {
		n++
	}
	return n
}

// publishFor publishes to a broker that acknowledges at once, and returns how many messages that made.
func (s *sender) publishFor(d time.Duration, replay bool) (n int) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Millisecond) {
		n += s.takeAll(replay)
		s.InFlight(0)
	}
	return n
}

// inBubble runs a test on a clock of its own.
func inBubble(t *testing.T, size, replayRate int, test func(*testing.T, *flow.Window, *sender)) {
	synctest.Test(t, func(t *testing.T) {
		w := new(flow.Window)
		w.Configure(size, replayRate)
		s := newSender(w)
		defer s.Leave()
		test(t, w, s)
	})
}

func receive(link *flow.Subscriber, n int) {
	for range n {
		link.Received()
	}
}

func TestPublishersShareOneWindowInTurn(t *testing.T) {
	inBubble(t, 10, 0, func(t *testing.T, w *flow.Window, first *sender) {
		second := newSender(w)
		defer second.Leave()
		if a, b := first.takeAll(false), second.takeAll(false); a != 10 || b != 0 {
			t.Fatalf("they sent %d and %d", a, b)
		}
		first.InFlight(4)
		<-second.wakes
		if a, b := first.takeAll(false), second.takeAll(false); a != 3 || b != 3 {
			t.Errorf("of the room for six, they got %d and %d", a, b)
		}
	})
}

func TestAPublisherThatHangsBlocksNobodyForLong(t *testing.T) {
	inBubble(t, 10, 0, func(t *testing.T, w *flow.Window, hanging *sender) {
		for range 10 {
			hanging.Take(false)
		}
		other, start := newSender(w), time.Now()
		defer other.Leave()
		if other.Take(false) {
			t.Fatal("the window was not full")
		}
		if <-other.wakes; !other.Take(false) || time.Since(start) > time.Second {
			t.Errorf("it waited %v", time.Since(start))
		}
	})
}

func TestALinkThatIsBehindGetsLessThanItAcknowledges(t *testing.T) {
	inBubble(t, 256, 0, func(t *testing.T, w *flow.Window, s *sender) {
		link := w.Subscribe(20)
		defer link.Leave()
		const rounds = 100
		sent := 0
		for range rounds {
			receive(link, 20)
			sent += s.publishFor(time.Millisecond, false)
			link.Acknowledged(20)
		}
		if sent < rounds*5 || sent > rounds*15 {
			t.Errorf("%d were published while the link took %d", sent, rounds*20)
		}
	})
}

func TestTheWindowNeverClosesAndWidensAgain(t *testing.T) {
	inBubble(t, 256, 0, func(t *testing.T, w *flow.Window, s *sender) {
		link := w.Subscribe(20)
		defer link.Leave()
		receive(link, 20)
		if n := s.publishFor(time.Second, false); n < 50 || n > 110 {
			t.Errorf("%d were published in a second while the link acknowledged nothing", n)
		}
		link.Acknowledged(20)
		s.publishFor(time.Second, false)
		if n := s.takeAll(false); n != 256 {
			t.Errorf("the window has come back to %d", n)
		}
	})
}

func TestALinkWithRoomNarrowsNothing(t *testing.T) {
	inBubble(t, 256, 0, func(t *testing.T, w *flow.Window, s *sender) {
		link := w.Subscribe(20)
		defer link.Leave()
		receive(link, 16)
		if n := s.takeAll(false); n != 256 {
			t.Errorf("the window is %d", n)
		}
	})
}

func TestTheReplayRateSparesLiveTraffic(t *testing.T) {
	inBubble(t, 256, 200, func(t *testing.T, w *flow.Window, s *sender) {
		if n := s.publishFor(2*time.Second, true); n < 380 || n > 420 {
			t.Errorf("%d were replayed in two seconds", n)
		}
		live := newSender(w)
		defer live.Leave()
		if n := live.publishFor(time.Second, false); n < 10_000 {
			t.Errorf("%d live messages were published in a second", n)
		}
	})
}

func TestAPublisherThatHangsAndGoesOnSendingLeavesRoomForOthers(t *testing.T) {
	inBubble(t, 256, 0, func(t *testing.T, w *flow.Window, hanging *sender) {
		other := newSender(w)
		defer other.Leave()
		sent := 0
		for range 3000 {
			hanging.takeAll(false)
			sent = other.publishFor(time.Millisecond, false)
		}
		if sent += other.publishFor(time.Millisecond, false); sent < 200 {
			t.Errorf("the other got out %d messages in two milliseconds", sent)
		}
	})
}
