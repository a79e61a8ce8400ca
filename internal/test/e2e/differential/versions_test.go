package differential_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

var allVersions = []packet.Version{packet.V31, packet.V311, packet.V5}

func (b brokerKind) speaks(v packet.Version) bool {
	return !slices.Contains(b.lacks, feature(v.String()))
}

// nearest relies on every broker speaking 3.1.1.
func (b brokerKind) nearest(v packet.Version) packet.Version {
	if b.speaks(v) {
		return v
	}
	return packet.V311
}

func (b brokerKind) lacksAVersion() bool { return !b.speaks(packet.V31) || !b.speaks(packet.V5) }

// translationKeys are the upstream's keys that have mqttwall translate for this broker.
func (b brokerKind) translationKeys() string {
	if !b.lacksAVersion() {
		return ""
	}
	var names []string
	for _, v := range allVersions {
		if b.speaks(v) {
			names = append(names, fmt.Sprintf("%q", v))
		}
	}
	keys := "versions = [" + strings.Join(names, ", ") + "]\n"
	if !b.speaks(packet.V5) && !slices.Contains(b.lacks, sharedSubscriptions) {
		keys += "grant_anyway = [\"shared_subscriptions\"]\n"
	}
	return keys
}

// drawVersion returns the version that a new client's firmware is written for. Those that
// go through mqttwall are dealt from a shuffled deck, so that any seed gives a fleet all three.
func (w *world) drawVersion(p profile) packet.Version {
	if p.besideBroker {
		return w.scenario.broker.nearest(allVersions[w.random.IntN(len(allVersions))])
	}
	if len(w.versionDeck) == 0 {
		w.versionDeck = w.random.Perm(len(allVersions))
	}
	drawn := allVersions[w.versionDeck[0]]
	w.versionDeck = w.versionDeck[1:]
	if *native {
		return w.scenario.broker.nearest(drawn)
	}
	return drawn
}

// requireTranslation fails unless, for each version that the broker lacks, a client got in with it.
func (w *world) requireTranslation() {
	for _, v := range allVersions {
		gotIn := func(c *client) bool { return c.gotInWith(v) }
		if !*native && !w.scenario.broker.speaks(v) && !slices.ContainsFunc(w.clients, gotIn) {
			w.t.Errorf("no client got in with %s, so nothing was translated from it", v)
		}
	}
}

// versions describes, for a failure, who speaks what.
func (w *world) versions() string {
	var text strings.Builder
	for _, v := range allVersions {
		fmt.Fprintf(&text, "\nspeaking %s:", v)
		for _, c := range w.clients {
			if c.speaks == v {
				text.WriteString(" " + c.id)
			}
		}
	}
	return text.String()
}

// A client that got in proves a translation only if the broker would not have had it.
func TestTheBrokersSpeakOnlyTheVersionsThatTheyAreSaidTo(t *testing.T) {
	t.Parallel()
	for _, kind := range builtInBrokers {
		t.Run(kind.name, func(t *testing.T) {
			addr := kind.start(t, map[string]string{inspector: "secret"}).addr()
			for _, v := range allVersions {
				_, err := testbed.Dial(t, addr).Raw.Connect(probe.Login(probe.Clean(v, inspector), inspector, "secret"))
				if accepted := err == nil; accepted != kind.speaks(v) {
					t.Errorf("a CONNECT of %s gave the error %v", v, err)
				}
			}
		})
	}
}
