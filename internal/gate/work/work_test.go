package work

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mqttwall/mqttwall/rules"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig has decisions that report their topic as they begin, and end when they are told to.
type rig struct {
	*Pool
	begun  chan string
	finish chan struct{}
}

func newRig() rig { return rig{NewPool(2), make(chan string, 100), make(chan struct{})} }

type started struct {
	*Job
	message rules.Message
	woken   chan struct{}
}

func (r rig) start(topic string, size int, steps int64, lastTook time.Duration) started {
	s := started{message: rules.Message{Topic: []byte(topic), Payload: make([]byte, size)}, woken: make(chan struct{}, 2)}
	s.Job = r.Start(func(m rules.Message, a *rules.Allowance) rules.Decision {
		if a.Spend(steps) {
			if r.begun <- string(m.Topic); steps > quickSteps {
				<-r.finish
			}
		}
		return rules.Decision{Rule: string(m.Topic)}
	}, s.message, lastTook, func() { s.woken <- struct{}{} })
	return s
}

func (r rig) awaitWaiting(n int) {
	for waiting := -1; waiting != n; runtime.Gosched() {
		r.slow.mu.Lock()
		waiting = len(r.slow.waiting)
		r.slow.mu.Unlock()
	}
}

const costly = quickSteps + 1

func TestCheapJobsPassCostlyOnes(t *testing.T) {
	r := newRig()
	r.start("running", 10, costly, 0)
	order := []string{<-r.begun}
	r.start("repeat offender", 10, costly, time.Minute)
	r.start("large", 30_000, costly, 0)
	gone := r.start("gone", 10, costly, 0)
	r.start("small", 10, costly, 0)
	r.awaitWaiting(4)
	gone.Cancel()
	r.awaitWaiting(3)
	<-r.start("cheap", 10, 1, time.Minute).woken
	close(r.finish)
	for range 4 {
		order = append(order, <-r.begun)
	}
	if want := []string{"running", "cheap", "small", "large", "repeat offender"}; !slices.Equal(order, want) {
		t.Errorf("ran %q, want %q", order, want)
	}
}

func TestAJobWithoutRoomTakesNoCopyUntilItHasSome(t *testing.T) {
	r := newRig()
	r.start("first", 16<<20, costly, 0)
	<-r.begun
	absent := r.start("absent", 16<<20, 1, 0)
	if absent.State() != Busy || len(absent.Job.message) > 0 {
		t.Fatal("it has a copy beyond the room")
	}
	<-r.start("smaller", 100<<10, 1, 0).woken
	close(r.finish)
	<-absent.woken

	last := r.start("last", 16<<20, 1, 0)
	if <-last.woken; absent.State() != Lapsed || absent.Supply(absent.message) {
		t.Fatal("two jobs have the same room")
	}
	for !last.Supply(last.message) { // this machine was too slow
		last = r.start("last", 16<<20, 1, 0)
		if <-last.woken; last.State() == Done {
			return
		}
	}
	<-last.woken
	if d, _ := last.Result(); d.Rule != "last" {
		t.Errorf("decided %+v", d)
	}
}

func TestAPanicReachesWhoeverAsked(t *testing.T) {
	woken := make(chan struct{})
	j := NewPool(2).Start(func(rules.Message, *rules.Allowance) rules.Decision { panic("a bug") }, rules.Message{}, 0, func() { close(woken) })
	<-woken
	defer func() {
		if got := fmt.Sprint(recover()); !strings.HasPrefix(got, "a bug") {
			t.Errorf("recovered %q", got)
		}
	}()
	j.Result()
}

func TestLoopsThatOweRestTryNothing(t *testing.T) {
	p, tries := NewPool(2), 0
	decide := func(rules.Message, *rules.Allowance) rules.Decision {
		tries++
		return rules.Decision{}
	}
	_, first := p.Try(decide, rules.Message{})
	p.rested.Add(int64(time.Hour))
	if _, second := p.Try(decide, rules.Message{}); !first || second || tries != 1 {
		t.Errorf("decided %v and %v, in %d tries", first, second, tries)
	}
}
