package bench

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/rig"
	"github.com/mqttwall/mqttwall/internal/wait"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// setup is what servers and clients must agree on.
type setup struct {
	version    packet.Version // 3.1.1 if 0
	payload    int            // payloadSize if 0
	tls        bool
	webSocket  bool
	persistent bool
	// wideWindows raises max_inflight, the one default of mqttwall's that is changed.
	wideWindows bool
	rules       int
	admin       bool
	// nagle lets mosquitto join small packets, as it does by default.
	nagle bool
	// longQueue gives mosquitto a queue of four windows, so that mqttwall may publish a whole one.
	longQueue bool
	// brokerLog has mosquitto publish who connects and leaves.
	brokerLog bool
	// packetLog has mosquitto log every packet.
	packetLog bool
	// login gives all of the proxy's clients one user name and password.
	login bool
	// overloaded leaves mosquitto at its defaults, and makes what is lost a figure and no failure.
	overloaded bool
	// config ends mqttwall's config file, and wrapper begins its command line.
	config  string
	wrapper []string
	// upstreamKeys go into mqttwall's [[upstream]].
	upstreamKeys string
	// beforeProxy, if set, runs while the broker is still alone.
	beforeProxy func() error
}

// trial is one run of one side, with processes and a folder of its own.
type trial struct {
	*Options
	setup
	side   side
	label  string
	dir    string
	record func(figure, float64)
	ctx    context.Context
	fail   context.CancelCauseFunc

	broker, proxy               *rig.Process
	brokerAddr, addr, adminAddr string // clients dial addr
	clientTLS                   *tls.Config
	startMemory                 float64
	ledger                      ledger

	mu   sync.Mutex
	undo []func()
}

func runTrial(ctx context.Context, o *Options, rowName string, s side, record func(figure, float64)) (err error) {
	t := &trial{Options: o, side: s, label: rowName + "-" + s.name, record: record}
	if t.dir, err = os.MkdirTemp(o.Dir, rowName+"-"); err != nil {
		return err
	}
	t.ctx, t.fail = context.WithCancelCause(ctx)
	err = s.work(t)
	if t.overloaded {
		err = cmp.Or(ctx.Err(), err)
	} else {
		err = cmp.Or(context.Cause(t.ctx), err, t.ledger.balance())
	}
	t.fail(nil)
	for _, undo := range slices.Backward(t.undo) {
		undo()
	}
	if err != nil {
		return fmt.Errorf("%w (the logs are in %s)", err, t.dir)
	}
	return os.RemoveAll(t.dir)
}

func (t *trial) atEnd(undo func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.undo = append(t.undo, undo)
}

func (t *trial) scaled(n int) int { return max(1, n/t.Shrink) }

// sleep reports false if the trial has failed meanwhile.
func (t *trial) sleep(d time.Duration) bool { return wait.For(t.ctx, d) }

// await waits until missing gives 0, for as long as its answer keeps changing.
func (t *trial) await(what string, every time.Duration, missing func() int64) error {
	last, since := missing(), time.Now()
	for last != 0 {
		if !t.sleep(every) {
			return context.Cause(t.ctx)
		}
		if now := missing(); now != last {
			last, since = now, time.Now()
		} else if time.Since(since) > rig.Patience {
			return fmt.Errorf("still missing %d %s after %s", last, what, rig.Patience)
		}
	}
	return nil
}

// settle waits until all that was sent has been acknowledged and delivered.
func (t *trial) settle() error {
	return cmp.Or(
		t.await("acknowledgements", time.Millisecond, t.ledger.unacknowledged.Load),
		t.await("deliveries", time.Millisecond, t.ledger.undelivered))
}

// each calls do for 0 to n-1, a few at a time, as devices that arrive together would.
func (t *trial) each(n int, do func(i int) error) error {
	const together = 32
	var next atomic.Int64
	var workers sync.WaitGroup
	for range together {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < n && t.ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				if err := do(i); err != nil {
					t.fail(err)
				}
			}
		})
	}
	workers.Wait()
	return context.Cause(t.ctx)
}

// measured is the process under test: the proxy, if there is one.
func (t *trial) measured() *rig.Process { return cmp.Or(t.proxy, t.broker) }

// cost is what some work took: by the clock, and of the measured process's CPU.
type cost struct{ wall, cpu time.Duration }

// meter runs work under any profiler that was asked for.
func (t *trial) meter(work func() error) (cost, error) {
	stopProfile, err := t.startProfile()
	if err != nil {
		return cost{}, err
	}
	before, beforeErr := cpuTime(t.measured().PID())
	start := time.Now()
	err = work()
	wall := time.Since(start)
	after, afterErr := cpuTime(t.measured().PID())
	return cost{wall, after - before}, cmp.Or(err, beforeErr, afterErr, stopProfile())
}

// recordMemory records as f how much each client has added to the process.
func (t *trial) recordMemory(f figure, kind memoryKind, clients int) error {
	size, err := memory(t.measured().PID(), kind)
	t.record(f, (size-t.startMemory)/1024/float64(clients))
	return err
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
