// Package soak sends numbered messages both ways through real processes while it
// kills them and cuts their sockets, and then checks that mqttwall kept its promises.
//
//	device ── forwarder ── mqttwall ── forwarder with a tap ── broker ── service
package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/rig"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Options shape a run.
type Options struct {
	Faults  int
	Seed    uint64        // decides the faults and their timing, not the scheduling
	Limit   time.Duration // no fault begins after this long
	Settle  time.Duration // at the end, what has not moved for this long is lost; at most and by default rig.Patience
	Devices int
	Version packet.Version
	Dir     string // takes configs, data and logs
	Binary  string

	// Broker is a command that listens on 127.0.0.1:{port}. The default is mosquitto.
	Broker []string
	// Mosquitto holds further lines of mosquitto's config.
	Mosquitto string
	Traits
	// Profile is the broker's. The default is that of mosquitto, if that is the broker.
	Profile string
	// Upstream holds further keys of the [[upstream]] table.
	Upstream string
	// Shared puts all devices on a shared link.
	Shared bool
	// Only leaves out the faults whose names it does not match.
	Only *regexp.Regexp

	Deploy   func(Site) (Deployment, error)
	Progress func(number int, fault string)
}

// Result is what a run found.
type Result struct {
	Verdict
	Faults       map[string]int // injected, by name
	BrokerDeaths int            // that no fault asked for
	Writers      int            // how often a session had a new one; zero for a single node
}

type run struct {
	Options
	ctx     context.Context
	random  *rand.Rand
	journal journal
	queues  queues
	result  Result

	broker       *rig.Process
	links, front *rig.Forwarder
	deployment   Deployment

	devices, services  []*peer
	publishing, piling atomic.Bool
	lastLink, openTaps atomic.Int64
	// These ask the taps for one cut each.
	cutPublisher, cutReceiver atomic.Bool
}

// Run performs a soak. An error means that it could not go on, for instance
// because messages stopped flowing; broken promises are in the result.
func Run(ctx context.Context, options Options) (Result, error) {
	r := &run{Options: options, ctx: ctx, random: rand.New(rand.NewPCG(options.Seed, 0))}
	r.result.Faults = map[string]int{}
	port, err := rig.ReservePort()
	if err != nil {
		return r.result, err
	}
	defer port.Free()
	if r.broker, err = r.prepareBroker(port); err != nil {
		return r.result, err
	}
	defer r.broker.Kill()
	if err := r.broker.Start(); err != nil {
		return r.result, err
	}
	if r.links, err = rig.Forward(port.Addr(), r.newTap); err != nil {
		return r.result, err
	}
	defer r.links.Close()
	if r.deployment, err = r.Deploy(Site{Dir: r.Dir, Binary: r.Binary, Upstream: r.upstream()}); err != nil {
		return r.result, err
	}
	defer r.deployment.Close()
	if r.front, err = rig.Forward(r.deployment.Addr(), nil); err != nil {
		return r.result, err
	}
	defer r.front.Close()
	defer r.startPeers(port.Addr())()

	if err = r.torment(); err == nil {
		err = r.drain()
	}
	if err == nil {
		var overflows []string
		overflows, err = r.overflows()
		r.result.Violations = append(overflows, r.result.Violations...)
	}
	if err == nil {
		var faults []string
		r.result.Writers, faults, err = r.deployment.Writers()
		r.result.Violations = append(r.result.Violations, faults...)
	}
	if err != nil || len(r.result.Violations) > 0 {
		err = errors.Join(ctx.Err(), err, r.saveJournal())
	}
	return r.result, err
}

func (r *run) upstream() string {
	if len(r.Broker) == 0 {
		r.Profile = cmp.Or(r.Profile, "mosquitto")
	}
	table := fmt.Sprintf("[[upstream]]\nurl = 'mqtt://%s'\n", r.links.Addr())
	if r.Profile != "" {
		table += fmt.Sprintf("profile = %q\n", r.Profile)
	}
	if r.Shared {
		table = fmt.Sprintf("[policy]\ndefault = 'allow'\n%slinks = 'shared'\nshared_topics = ['soak/+/%s']\n", table, down)
	}
	return table + r.Upstream + "\n"
}

func (r *run) startPeers(broker string) (stop func()) {
	ctx, cancel := context.WithCancel(r.ctx)
	var all sync.WaitGroup
	for device := range r.Devices {
		r.devices = append(r.devices, &peer{run: r, device: device, isDevice: true, addr: r.front.Addr()})
		r.services = append(r.services, &peer{run: r, device: device, addr: broker})
	}
	for _, p := range r.peers() {
		all.Go(func() { p.live(ctx) })
	}
	return func() { cancel(); all.Wait() }
}

func (r *run) peers() []*peer { return slices.Concat(r.devices, r.services) }

func (r *run) linger() { time.Sleep(time.Duration(r.random.IntN(200)) * time.Millisecond) }

// torment injects the faults in shuffled rounds, so that a short run has each
// kind. Every other one, on average, strikes before the last has healed.
func (r *run) torment() error {
	err := r.await("every client to subscribe", func() bool {
		return !slices.ContainsFunc(r.peers(), func(p *peer) bool { return p.subscriptions.Load() == 0 })
	})
	if err != nil {
		return err
	}
	r.publishing.Store(true)
	faults, deadline, unhealed := r.faults(), time.Now().Add(r.Limit), 0
	if len(faults) == 0 {
		return fmt.Errorf("no fault has a name that matches %q", r.Only)
	}
	for n := 0; n < r.Faults && time.Now().Before(deadline); n++ {
		if n%len(faults) == 0 {
			r.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		}
		if unhealed++; n == 0 || unhealed > 2 || r.random.IntN(2) == 0 {
			if unhealed, err = 0, r.awaitFlow(); err != nil {
				return err
			}
		}
		if err := r.inject(n+1, faults[n%len(faults)]); err != nil {
			return err
		}
	}
	return r.awaitFlow()
}

func (r *run) inject(number int, fault Fault) error {
	r.linger()
	if err := errors.Join(r.ctx.Err(), r.tend()); err != nil {
		return err
	}
	if r.Progress != nil {
		r.Progress(number, fault.Name)
	}
	r.result.Faults[fault.Name]++
	if err := fault.Inject(r.linger); err != nil {
		return fmt.Errorf("fault %d, %s: %w", number, fault.Name, err)
	}
	return nil
}

func (r *run) await(what string, condition func() bool) (err error) {
	met := rig.Poll(r.ctx, func() bool {
		err = r.tend()
		return err != nil || condition()
	})
	if !met {
		return fmt.Errorf("gave up waiting for %s", what)
	}
	return err
}

// awaitFlow waits until each device's messages pass every stage again. Without
// it, a link that never came back would excuse the loss of everything after.
func (r *run) awaitFlow() error {
	stages := []kind{upAcked, upReceived, downAcked, downReceived}
	var goals []int
	for device := range r.Devices {
		for _, k := range stages {
			// More than what may have been on its way before the fault.
			goals = append(goals, r.journal.count(device, k)+2*window)
		}
	}
	for i, goal := range goals {
		device, k := i/len(stages), stages[i%len(stages)]
		what := fmt.Sprintf("more messages of device %d to be %q", device, kindNames[k])
		if err := r.await(what, func() bool { return r.journal.count(device, k) >= goal }); err != nil {
			return err
		}
	}
	return nil
}

// drain stops publishing and checks. A message that is still on its way looks
// lost, so it checks again until all is well or nothing moves any more.
func (r *run) drain() error {
	r.publishing.Store(false)
	err := r.await("the last acknowledgements", func() bool {
		return !slices.ContainsFunc(r.peers(), func(p *peer) bool { return !p.idle.Load() })
	})
	for checked, giveUp := 0, time.Now().Add(10*rig.Patience); err == nil; {
		if time.Now().After(giveUp) {
			return errors.New("messages keep flowing though no one publishes")
		}
		time.Sleep(10 * beat)
		events := r.journal.all()
		r.result.Verdict = check(events, r.Devices, r.Traits)
		if len(r.result.Violations) == 0 && len(events) == checked {
			break
		}
		checked = len(events)
		if len(r.result.Violations) > 0 && !r.movesBeyond(checked) {
			break
		}
		err = errors.Join(r.ctx.Err(), r.tend())
	}
	return err
}

func (r *run) movesBeyond(events int) bool {
	ctx, cancel := context.WithTimeout(r.ctx, cmp.Or(r.Settle, rig.Patience))
	defer cancel()
	return rig.Poll(ctx, func() bool { return len(r.journal.all()) > events })
}

func (r *run) saveJournal() error {
	var text strings.Builder
	for _, e := range r.journal.all() {
		fmt.Fprintln(&text, e)
	}
	return os.WriteFile(filepath.Join(r.Dir, "journal.txt"), []byte(text.String()), 0o600)
}
