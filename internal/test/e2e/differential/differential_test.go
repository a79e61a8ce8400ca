// Package differential_test runs scripted fleets twice under the same faults,
// once directly and once through the binary, and requires that nobody is worse
// off the second time. docs/internals/differential.md explains the method.
package differential_test

import (
	"flag"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

var (
	firstSeed   = flag.Uint64("seed", 1, "the first seed")
	seeds       = flag.Uint64("seeds", 1, "how many seeds to run")
	extraConfig = flag.String("config", "", "`TOML` to add after the url of the upstream")
	native      = flag.Bool("native", false, "give every client a version that the broker speaks, so that none is translated")
	patience    = flag.Duration("patience", testbed.Patience, "how long mqttwall may take to catch up with the direct run")
)

// scenario is all that the two runs have in common.
type scenario struct {
	broker brokerKind
	fleet  fleet
	faults faultSet
	seed   uint64
	// linksToRun each have a run through mqttwall, which is compared with the one direct run.
	linksToRun []links
}

func TestNeverWorseThanDirect(t *testing.T) {
	t.Parallel()
	// A run mostly waits, so more run at once than t.Parallel would allow.
	var runs errgroup.Group
	runs.SetLimit(3 * runtime.GOMAXPROCS(0))
	for _, s := range scenarios() {
		runs.Go(func() error {
			t.Run(s.String(), func(t *testing.T) {
				baseline := s.direct(t)
				for _, l := range s.linksToRun {
					t.Run(string(l), func(t *testing.T) {
						if found := s.throughWall(t, baseline, l, *extraConfig, *patience); found != nil {
							t.Error(found)
						}
					})
				}
			})
			return nil
		})
	}
	testbed.Must(t, runs.Wait())
}

func (s scenario) String() string {
	return fmt.Sprintf("%s/%s/%s/seed=%d", s.broker.name, s.fleet.name, s.faults.name, s.seed)
}

func scenarios() (all []scenario) {
	for b, broker := range brokerKinds() {
		for f, fleet := range fleets {
			if slices.Contains(broker.lacks, fleet.needs) {
				continue
			}
			for set, faults := range faultSets {
				for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
					all = append(all, scenario{broker, fleet, faults, seed, linksFor(uint64(b+f+set) + seed)})
				}
			}
		}
	}
	return all
}

// direct returns the facts that held at each checkpoint without mqttwall.
func (s scenario) direct(t *testing.T) (baseline [][]fact) {
	w := newWorld(t, s)
	defer w.close()
	w.play(func(at checkpoint) bool {
		if stuck := w.settle(testbed.Patience); len(stuck) > 0 {
			t.Fatalf("the direct run is stuck %s: %s", at, summary(stuck))
		}
		baseline = append(baseline, w.facts())
		return true
	})
	all := slices.Concat(baseline...)
	for _, kind := range s.fleet.shows {
		if !slices.ContainsFunc(all, func(f fact) bool { return f.kind == kind }) {
			t.Fatalf("the direct run has no fact of the kind %q, so there is nothing to compare", kind)
		}
	}
	t.Logf("the direct run has %d checkpoints, and %d facts at the last", len(baseline), len(baseline[len(baseline)-1]))
	return baseline
}

// difference is what the direct run had at a checkpoint, and the other did not get.
type difference struct {
	at      checkpoint
	missing []fact
	state   string
}

func (d *difference) String() string {
	return fmt.Sprintf("%s, this was true directly but not through mqttwall:%s%s", d.at, summary(d.missing), d.state)
}

// throughWall returns the first difference from the baseline that is not a known one, or nil.
func (s scenario) throughWall(t *testing.T, baseline [][]fact, l links, config string, patience time.Duration) (found *difference) {
	w := newWorld(t, s)
	defer w.close()
	w.addWall(l, config)
	w.play(func(at checkpoint) bool {
		required := baseline[at.number]
		if missing := w.await(required, patience); len(missing) > 0 {
			found = &difference{at, missing, w.staleValues() + w.versions()}
		}
		return found == nil
	})
	w.requireTranslation()
	return found
}

// A queue of one message loses commands that the broker would have kept.
func TestALossIsFound(t *testing.T) {
	t.Parallel()
	s := scenario{broker: mosquitto, fleet: sleepers, seed: 1}
	found := s.throughWall(t, s.direct(t), ownLinks, "[sessions]\nmax_messages = 1\n", 3*time.Second)
	if found == nil || !slices.ContainsFunc(found.missing, func(f fact) bool { return f.kind == message }) {
		t.Fatalf("want lost messages, got %v", found)
	}
}
