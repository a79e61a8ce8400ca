package bench

import (
	"cmp"
	"fmt"
	"net"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"time"
)

// startSessions starts the servers, and connects held devices that each subscribe to one stream.
func (t *trial) startSessions(n int, s setup) ([]*client, error) {
	s.persistent = true
	if err := t.start(s); err != nil {
		return nil, err
	}
	t.ledger.open(n, t.payload)
	devices := make([]*client, n)
	return devices, t.each(n, func(i int) (err error) {
		devices[i], err = t.subscriber(subscriberID(i), topicOf(i), 1, role{})
		return err
	})
}

func (t *trial) resumeSessions(n int) ([]*client, error) {
	devices := make([]*client, n)
	return devices, t.each(n, func(i int) (err error) {
		if devices[i], err = t.connect(subscriberID(i), role{}); err == nil && !devices[i].resumed {
			err = fmt.Errorf("the session of %s is gone", subscriberID(i))
		}
		return err
	})
}

// passOn has each device send a message to the next, which takes both of their links.
func (t *trial) passOn(devices []*client) error {
	return cmp.Or(
		t.each(len(devices), func(i int) error { return devices[i].send(t.ledger.streams[(i+1)%len(devices)]) }),
		t.await("acknowledgements", time.Millisecond, t.ledger.unacknowledged.Load))
}

// storm kills a broker that keeps nothing. The devices stay connected, and publish meanwhile.
type storm struct{ sessions int }

func (s storm) run(t *trial) error {
	devices, err := t.startSessions(t.scaled(s.sessions), setup{})
	if err != nil {
		return err
	}
	t.broker.Kill()
	if err := t.passOn(devices); err != nil {
		return err
	}
	spent, err := t.meter(func() error { return cmp.Or(t.broker.Start(), t.settle()) })
	if err != nil {
		return err
	}
	t.record("from the broker's start until all is delivered, ms", millis(spent.wall))
	t.record("CPU per session, µs", micros(spent.cpu)/float64(len(devices)))
	t.sleep(t.Quiet)
	return cmp.Or(t.recordMemory(memoryPerClient, resident, len(devices)), t.recordMemory(peakPerClient, peak, len(devices)))
}

// restart stops mqttwall in good order and starts it again at once, as an upgrade does.
type restart struct {
	sessions int
	// asleep has one device ignore that its connection is closed.
	asleep bool
}

func (r restart) run(t *trial) error {
	devices, err := t.startSessions(t.scaled(r.sessions), setup{admin: true, brokerLog: true})
	if err != nil {
		return err
	}
	links := linkWatch{left: map[string]time.Time{}}
	if _, err := t.subscriber("watcher", "$SYS/broker/log/#", 0, role{direct: true, onMessage: links.note}); err != nil {
		return err
	}
	for _, device := range devices {
		device.leaving.Store(true)
	}
	devices[0].asleep.Store(r.asleep)
	if err := r.stopAndStart(t); err != nil {
		return err
	}
	if err := t.await("links", time.Millisecond, func() int64 { return int64(len(devices) - len(links.sorted())) }); err != nil {
		return err
	}
	gaps := links.sorted()
	t.record("without a link, median session, ms", millis(gaps[len(gaps)/2]))
	t.record("without a link, slowest session, ms", millis(gaps[len(gaps)-1]))
	if devices, err = t.resumeSessions(len(devices)); err != nil {
		return err
	}
	return cmp.Or(t.passOn(devices), t.settle())
}

// stopAndStart counts from the signal, which is a little before the listener closes.
func (restart) stopAndStart(t *trial) error {
	signalled := time.Now()
	if err := cmp.Or(t.proxy.Signal(syscall.SIGTERM), t.proxy.Wait()); err != nil {
		return err
	}
	t.record("from SIGTERM to exit, ms", millis(time.Since(signalled)))
	if err := t.startAgain(); err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(t.ctx, "tcp", t.addr)
	if err != nil {
		return err
	}
	t.record("without a listener, ms", millis(time.Since(signalled)))
	return conn.Close()
}

// linkWatch reads from mosquitto's log how long each link was away.
type linkWatch struct {
	mu   sync.Mutex
	left map[string]time.Time
	gaps []time.Duration
}

var (
	linkLeft   = regexp.MustCompile(`Client (subscriber-\d+) (disconnected|closed its connection)`)
	linkJoined = regexp.MustCompile(`New client connected from \S+ as (subscriber-\d+) `)
)

func (w *linkWatch) note(line []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if match := linkLeft.FindSubmatch(line); match != nil {
		w.left[string(match[1])] = time.Now()
	} else if match := linkJoined.FindSubmatch(line); match != nil {
		if since, ok := w.left[string(match[1])]; ok {
			w.gaps = append(w.gaps, time.Since(since))
		}
	}
}

func (w *linkWatch) sorted() []time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	slices.Sort(w.gaps)
	return slices.Clone(w.gaps)
}
