package bench

import (
	"cmp"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	bystanderPause        = 10 * time.Millisecond
	bystandersLost figure = "bystanders cut off or left waiting"
)

func worstTrip(via path) figure { return figure("worst round trip, " + via + ", ms") }

func medianTrip(via path) figure { return figure("median round trip, " + via + ", ms") }

// bystander sends small messages to itself, one at a time.
type bystander struct {
	*peer
	via      path
	topic    string
	stopping atomic.Bool
	stopped  chan struct{}
	trips    []time.Duration
	lost     bool
}

// startBystanders has one on each path. The direct one shows what the broker and the machine add.
func (t *trial) startBystanders() (all []*bystander, err error) {
	for _, via := range []path{relayedPath, heldPath, directPath} {
		b := &bystander{via: via, topic: "bystander/" + string(via), stopped: make(chan struct{})}
		if b.peer, err = t.join(via, "bystander-"+string(via), b.topic); err != nil {
			return nil, err
		}
		// The first trip may wait for the link, which is no doing of the load.
		_ = b.SetDeadline(time.Now().Add(t.patience()))
		if err := cmp.Or(b.roundTrip(0), b.SetDeadline(time.Time{})); err != nil {
			return nil, err
		}
		all = append(all, b)
	}
	for _, b := range all {
		go b.run()
	}
	return all, nil
}

func (b *bystander) run() {
	defer close(b.stopped)
	for n := 1; ; n++ {
		start := time.Now()
		b.lost = b.roundTrip(n) != nil
		b.trips = append(b.trips, time.Since(start)) // one that never ends took at least this long
		if b.lost || b.stopping.Load() {
			return
		}
		time.Sleep(bystanderPause)
	}
}

func (b *bystander) roundTrip(n int) error {
	number := strconv.Itoa(n)
	if _, err := b.Write(publication(b.topic, n, []byte(number))); err != nil {
		return err
	}
	for {
		d, err := b.receive()
		if err == nil {
			err = b.acknowledge(d)
		}
		if err != nil || string(d.payload) == number {
			return err
		}
	}
}

// stopBystanders lets each end its trip, and records them all.
func (t *trial) stopBystanders(all []*bystander) {
	for _, b := range all {
		b.stopping.Store(true)
		_ = b.SetDeadline(time.Now().Add(t.patience()))
	}
	var lost float64
	for _, b := range all {
		<-b.stopped
		_ = b.Close()
		slices.Sort(b.trips)
		t.record(worstTrip(b.via), millis(b.trips[len(b.trips)-1]))
		t.record(medianTrip(b.via), millis(b.trips[len(b.trips)/2]))
		if b.lost {
			lost++
		}
	}
	t.record(bystandersLost, lost)
}
