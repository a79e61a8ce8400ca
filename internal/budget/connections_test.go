package budget_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mqttwall/mqttwall/internal/budget"
)

func newConnections(maxPending int) *budget.Connections {
	c := &budget.Connections{Memory: newPool(mib)}
	c.Configure(budget.ConnectionLimits{OpenFiles: 1024, MaxPending: maxPending})
	return c
}

// acquire gives up after a minute. An evicted place frees itself, as its connection would.
func acquire(t *testing.T, c *budget.Connections) (place *budget.Place, short budget.Shortage) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	known := make(chan *budget.Place, 1)
	place = c.Acquire(ctx, func() { (<-known).Free() }, func(s budget.Shortage) { short = s })
	known <- place
	return place, short
}

func TestLinksLeaveFilesForLoginsAndYieldToClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, links, clients := newConnections(1000), 0, 0
		for c.TakeLink() {
			links++
		}
		first, _ := acquire(t, c)
		if links != 672 || c.SpareLinks() != 0 {
			t.Errorf("%d links fit, and a stranger leaves %d to spare", links, c.SpareLinks())
		}
		if first.LoggedIn(); c.SpareLinks() != -2 {
			t.Errorf("after its login, %d links are to spare", c.SpareLinks())
		}
		first.Free()
		c.CountLinks(-links)
		place, short := acquire(t, c)
		for ; place != nil; place, short = acquire(t, c) {
			place.LoggedIn()
			clients++
		}
		if clients != 384 || short != budget.OfFiles {
			t.Errorf("%d clients fit, and then %q", clients, short)
		}
	})
}

func TestOnlyAConnectionWithoutAConnectMakesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, start := newConnections(2), time.Now()
		waitsForBroker, _ := acquire(t, c)
		waitsForBroker.Heard()
		waitsForItsTurn, _ := acquire(t, c)
		time.AfterFunc(20*time.Second, waitsForItsTurn.Excuse())
		newcomer, short := acquire(t, c)
		if newcomer == nil || short != budget.OfLogins || time.Since(start) != 20*time.Second+budget.LoginPatience {
			t.Fatalf("the newcomer met %q, and waited %v", short, time.Since(start))
		}
		newcomer.Heard()
		if another, _ := acquire(t, c); another != nil {
			t.Error("a connection that had sent its CONNECT made way")
		}
	})
}

func TestALargeLoginWaitsForMemoryUntilItIsEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newConnections(2)
		first, _ := acquire(t, c)
		second, _ := acquire(t, c)
		if first.Received(t.Context(), 100<<10, 0) != nil || second.Received(t.Context(), 16<<10, 0) != nil {
			t.Fatal("there was room for one large login, and a small one needs none")
		}
		first.Heard()
		go acquire(t, c)
		if second.Received(t.Context(), 100<<10, 0) == nil {
			t.Error("there was room for two")
		}
		if first.LoggedIn(); c.Memory.Used() != 0 || c.Memory.Waiting() != 0 {
			t.Errorf("%d bytes are left", c.Memory.Used())
		}
	})
}
