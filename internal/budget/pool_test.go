package budget_test

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/mqttwall/mqttwall/internal/budget"
)

const mib = 1 << 20

func newPool(limit int64) *budget.Pool {
	p := new(budget.Pool)
	p.SetLimit(limit)
	return p
}

// fill takes all that a class gets at that size, and returns how many that made.
func fill(p *budget.Pool, class budget.Class, size int) (n int) {
	for p.TryReserve(class, size) != nil {
		n++
	}
	return n
}

func TestLargeFramesLeaveRoomForSmallerOnesAndClientsForLinks(t *testing.T) {
	t.Parallel()
	var memory budget.Memory
	memory.SetTotal(budget.MemoryFor(0, math.MaxInt64))
	p := &memory.Traffic
	if n := fill(p, budget.FromClient, 16*mib); n != 4 || p.Tight() {
		t.Errorf("%d of the largest frames fit, and tight is %t", n, p.Tight())
	}
	for _, next := range []struct {
		class budget.Class
		size  int
	}{{budget.FromClient, mib}, {budget.FromClient, 10 << 10}, {budget.Delivery, 8 * mib}, {budget.Link, 16 * mib}} {
		if fill(p, next.class, next.size) == 0 {
			t.Errorf("there is no room left for %+v", next)
		}
	}
	if !p.Tight() || p.Used() > p.Limit() {
		t.Errorf("%d of %d bytes are used, and tight is %t", p.Used(), p.Limit(), p.Tight())
	}
}

func TestAFrameLargerThanThePoolGetsInAlone(t *testing.T) {
	t.Parallel()
	if n := fill(newPool(16*mib), budget.FromClient, 256*mib); n != 1 {
		t.Errorf("%d got in", n)
	}
}

func TestALaterClassGetsInWhateverTheEarlierOnesHold(t *testing.T) {
	t.Parallel()
	for _, limit := range []int64{16 * mib, 128 * mib} {
		for held := 10 << 10; held <= 16*mib; held *= 2 {
			p := newPool(limit)
			for _, class := range []budget.Class{budget.FromClient, budget.Delivery, budget.Link} {
				if fill(p, class, 16*mib)+fill(p, class, held) == 0 {
					t.Errorf("of %d bytes, class %d gets none beside frames of %d", limit, class, held)
				}
			}
			if p.Used() > limit+3*16*mib {
				t.Errorf("%d of %d bytes are used", p.Used(), limit)
			}
		}
	}
}

func TestASmallRequestDoesNotWaitBehindALargeOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(128 * mib)
		n := fill(p, budget.FromClient, 16*mib)
		granted := make(chan struct{})
		if p.Reserve(&budget.Reservation{Size: 16 * mib, Granted: func() { close(granted) }}) || !p.Tight() || p.Waiting() != 1 {
			t.Fatal("the large one does not wait")
		}
		if p.TryReserve(budget.FromClient, 16*mib) != nil || p.Await(t.Context(), budget.FromClient, 2*mib) == nil {
			t.Error("only the requests of its own lane must wait behind it")
		}
		p.Charge(-n * 16 * mib)
		<-granted
	})
}

func TestEveryoneIsServedWithinTheLimitAndAllComesBack(t *testing.T) {
	t.Parallel()
	p := newPool(32 * mib)
	var users sync.WaitGroup
	for seed := range uint64(16) {
		users.Go(func() {
			chance := rand.New(rand.NewPCG(seed, 0))
			for range 300 {
				ctx, cancel := context.WithCancel(t.Context())
				if chance.IntN(5) == 0 {
					cancel()
				}
				r := p.Await(ctx, budget.Class(chance.IntN(3)), 1<<chance.IntN(23))
				if used := p.Used(); used > p.Limit() {
					t.Errorf("%d bytes are reserved", used)
				}
				p.Free(r)
				p.Free(r)
				cancel()
			}
		})
	}
	if users.Wait(); p.Used() != 0 || p.Waiting() != 0 {
		t.Errorf("%d bytes are left, and %d wait", p.Used(), p.Waiting())
	}
}

func TestTheBudgetAndTheSoftLimitFollowTheContainer(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		setting, container, inUse int64
		sockets                   int
		budget, soft              int64
	}{
		{0, math.MaxInt64, 10 * mib, 0, 512 * mib, 384 * mib},
		{0, 4096 * mib, 10 * mib, 1280, 512 * mib, 394 * mib},
		{0, 160 * mib, 10 * mib, 0, 128 * mib, 96 * mib},
		{0, 160 * mib, 10 * mib, 100_000, 128 * mib, 120 * mib},
		{1024 * mib, math.MaxInt64, 1000 * mib, 0, 1024 * mib, 1250 * mib},
	} {
		total := budget.MemoryFor(c.setting, c.container)
		if soft := budget.SoftLimit(total, c.container, c.inUse, c.sockets); total != c.budget || soft != c.soft {
			t.Errorf("%+v: the budget is %d, and the soft limit %d", c, total, soft)
		}
	}
}

func TestOnlyALargeAndQuietHeapGetsLessHeadroom(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		inUse            int64
		sockets, percent int
	}{{60 * mib, 0, 100}, {80 * mib, 0, 20}, {1000 * mib, 0, 15}, {100 * mib, 2000, 100}} {
		if got := budget.HeadroomPercent(c.inUse, c.sockets); got != c.percent {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
