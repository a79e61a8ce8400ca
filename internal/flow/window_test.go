package flow_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mqttwall/mqttwall/internal/flow"
	"github.com/mqttwall/mqttwall/internal/wait"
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

// broker is mosquitto's queue for one link, behind a network and a machine that take their time.
type broker struct {
	link                         *flow.Subscriber
	queued, unacknowledged, peak int
	// toLink are messages, and as false the answers to probes. toBroker are acknowledgements, and probes.
	toLink, toBroker []bool
	stored, taken    int
	// perAcknowledgement is 1 by the book, and 20 in mosquitto 2.0.11.
	perAcknowledgement int
}

func (b *broker) publish(n int) {
	b.queued += n
	b.send(20 - b.unacknowledged)
	b.peak = max(b.peak, b.queued+b.unacknowledged)
}

func (b *broker) send(n int) {
	for ; b.queued > 0 && n > 0; b.queued, n = b.queued-1, n-1 {
		b.unacknowledged, b.toLink = b.unacknowledged+1, append(b.toLink, true)
	}
}

func (b *broker) read(n int) {
	for ; n > 0 && len(b.toBroker) > 0; n, b.toBroker = n-1, b.toBroker[1:] {
		if b.toBroker[0] {
			b.unacknowledged--
			b.send(b.perAcknowledgement)
		} else {
			b.toLink = append(b.toLink, false)
		}
	}
}

func (b *broker) deliver(n int) {
	for ; n > 0 && len(b.toLink) > 0; n, b.toLink = n-1, b.toLink[1:] {
		if b.toLink[0] {
			b.link.Received()
			b.stored++
		} else {
			b.link.ProbeAnswered()
			b.probe()
		}
	}
}

func (b *broker) commit() {
	b.toBroker = append(b.toBroker, slices.Repeat([]bool{true}, b.stored)...)
	b.link.Acknowledged(b.stored)
	b.taken, b.stored = b.taken+b.stored, 0
	b.probe()
}

func (b *broker) probe() {
	if b.link.Probe() {
		b.toBroker = append(b.toBroker, false)
	}
}

func TestALinksQueueStaysShortHoweverItsMessagesAreBatched(t *testing.T) {
	for seed := range uint64(20) {
		inBubble(t, 256, 0, func(t *testing.T, w *flow.Window, s *sender) {
			b, chance := &broker{link: w.Subscribe(20), perAcknowledgement: 1 + 19*int(seed%2)}, rand.New(rand.NewPCG(seed, 0))
			defer b.link.Leave()
			for range 3000 {
				b.publish(s.takeAll(false))
				// The socket that brings the publisher its acknowledgements is read no sooner than the link's.
				b.deliver(1 + chance.IntN(1+int(seed)))
				s.InFlight(0)
				if chance.IntN(3) == 0 {
					b.commit()
				}
				b.read(chance.IntN(30 - int(seed)))
				time.Sleep(time.Duration(chance.IntN(500)) * time.Microsecond)
			}
			if b.peak > 1000 || b.taken < 2000 {
				t.Errorf("seed %d: up to %d messages were queued, and the link took %d", seed, b.peak, b.taken)
			}
		})
	}
}

func TestTheWindowNeverClosesAndWidensAgain(t *testing.T) {
	inBubble(t, 256, 0, func(t *testing.T, w *flow.Window, s *sender) {
		link := w.Subscribe(20)
		defer link.Leave()
		receive(link, 20)
		if n := s.publishFor(time.Second, false) - 256; n < 50 || n > 110 {
			t.Errorf("%d were published in a second while the link acknowledged nothing", n)
		}
		if link.Acknowledged(20); !link.Probe() {
			t.Fatal("there is no probe")
		}
		link.ProbeAnswered()
		if n := s.takeAll(false); n != 256 {
			t.Errorf("the window has come back to %d", n)
		}
	})
}

func TestALinkThatOnlyWaitsForTheStoreHoldsNothingUpForLong(t *testing.T) {
	inBubble(t, 256, 0, func(t *testing.T, w *flow.Window, s *sender) {
		link := w.Subscribe(20)
		defer link.Leave()
		receive(link, 19)
		if n := s.publishFor(200*time.Millisecond, false); n < 10_000 {
			t.Errorf("%d were published", n)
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
