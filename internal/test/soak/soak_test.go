package soak

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/pgrig"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func shortRun(t *testing.T, version packet.Version) Options {
	t.Parallel()
	testbed.Need(t, "mosquitto")
	options := Options{
		Faults: 11, Seed: uint64(version), Limit: time.Minute, Devices: 2, Version: version,
		Dir: t.TempDir(), Binary: testbed.Binary(t), Deploy: Single,
	}
	t.Cleanup(func() {
		logs, _ := filepath.Glob(filepath.Join(options.Dir, "*", "mqttwall.log")) // The pattern is sound.
		for _, path := range logs {
			if log, err := os.ReadFile(path); t.Failed() && err == nil {
				t.Logf("%s:\n%s", path, log)
			}
		}
	})
	return options
}

// onBothLinks runs a test on own links, and on a shared one.
func onBothLinks(t *testing.T, version packet.Version, test func(*testing.T, Options)) {
	for name, shared := range map[string]bool{"own": false, "shared": true} {
		t.Run(name, func(t *testing.T) {
			options := shortRun(t, version)
			options.Shared = shared
			test(t, options)
		})
	}
}

func requireNoViolation(t *testing.T, options Options) Result {
	result, err := Run(t.Context(), options)
	testbed.Must(t, err)
	if len(result.Violations) > 0 || result.Up.Delivered == 0 || result.Down.Delivered == 0 {
		t.Fatal(result)
	}
	return result
}

func TestShortSoak(t *testing.T) {
	t.Parallel()
	for _, version := range []packet.Version{packet.V311, packet.V5} {
		t.Run(version.String(), func(t *testing.T) { requireNoViolation(t, shortRun(t, version)) })
	}
}

func TestShortSoakOfASharedLink(t *testing.T) {
	options := shortRun(t, packet.V311)
	options.Shared, options.Faults = true, 13 // one round
	requireNoViolation(t, options)
}

// A queue of two must drop messages while the devices are away, and the whole
// apparatus, not only the checker, must notice.
func TestSoakNoticesRealLoss(t *testing.T) {
	t.Parallel()
	onBothLinks(t, packet.V311, func(t *testing.T, options Options) {
		options.Upstream, options.Settle = "[sessions]\nmax_messages = 2", time.Second
		options.Faults, options.Devices = 2, 1
		result, err := Run(t.Context(), options)
		testbed.Must(t, err)
		if !strings.Contains(result.String(), "mqttwall acknowledged it, the device never got it") {
			t.Error(result)
		}
	})
}

func TestSoakNoticesAFullQueueAtTheBroker(t *testing.T) {
	options := shortRun(t, packet.V311)
	options.Mosquitto, options.Settle = "max_inflight_messages 1\nmax_queued_messages 1", time.Second
	options.Upstream, options.Faults, options.Devices = "max_inflight = 1", 0, 1
	result, err := Run(t.Context(), options)
	testbed.Must(t, err)
	if !strings.Contains(result.String(), "the broker's queue overflowed") {
		t.Error(result)
	}
}

func shortClusterRun(t *testing.T) Options {
	testbed.Need(t, pgrig.InitDB())
	testbed.Need(t, "haproxy")
	options := shortRun(t, packet.V5)
	options.Deploy, options.Limit = Cluster, 5*time.Minute
	return options
}

func TestShortSoakOfACluster(t *testing.T) {
	options := shortClusterRun(t)
	options.Faults = 14 // one of each kind
	if result := requireNoViolation(t, options); len(result.Faults) != options.Faults || result.Writers <= options.Devices {
		t.Error(result)
	}
}

// The broker and the network are spared, so that nothing can excuse a loss.
func TestANodesDeathAndADatabaseOutageLoseNothingOnASharedLink(t *testing.T) {
	options := shortClusterRun(t)
	options.Shared, options.Only, options.Faults = true, regexp.MustCompile("SIGKILL a node|past all leases"), 2
	result := requireNoViolation(t, options)
	if result.Down.Delivered != result.Down.Acknowledged || result.Writers <= options.Devices {
		t.Error(result)
	}
}
