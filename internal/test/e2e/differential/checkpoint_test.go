package differential_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/rig"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// checkpoint is a place in the script at which the runs are compared.
type checkpoint struct {
	number int
	fault  string // the latest, if any
	calm   bool   // the fleet has acted again since that fault ended
}

func (c checkpoint) String() string {
	switch {
	case c.fault == "":
		return "before any fault"
	case c.calm:
		return fmt.Sprintf("at checkpoint %d, in the calm after %q", c.number, c.fault)
	}
	return fmt.Sprintf("at checkpoint %d, right after %q", c.number, c.fault)
}

func poll(limit time.Duration, condition func() bool) bool {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	for ctx.Err() == nil {
		if rig.Poll(ctx, condition) {
			return true
		}
	}
	return false
}

// settle waits until the traffic so far has arrived, and returns the clients
// that are stuck. Each client sends itself a message, twice: the first follows
// all that it has published, and the second all that the others have.
func (w *world) settle(limit time.Duration) (stuck []fact) {
	for range 2 {
		w.echoes++
		waiting := w.running()
		poll(limit, func() bool {
			waiting = slices.DeleteFunc(waiting, func(c *client) bool { return c.echo(w.echoes) })
			return len(waiting) == 0
		})
		for _, c := range waiting {
			stuck = append(stuck, fact{connected, c.id, "can send and receive (" + c.condition() + ")"})
		}
		if len(stuck) > 0 {
			break
		}
	}
	return stuck
}

// facts returns all that is true now.
func (w *world) facts() []fact {
	facts := w.ledger.all()
	for f := range w.stateFacts() {
		facts = append(facts, f)
	}
	return facts
}

// await waits until the required facts are true, and still are once the fleet
// has settled. It returns those that are missing.
func (w *world) await(required []fact, limit time.Duration) (missing []fact) {
	allTrue := func() bool {
		state := w.stateFacts()
		missing = slices.DeleteFunc(w.ledger.without(required), func(f fact) bool { return state[f] })
		return len(missing) == 0
	}
	for deadline := time.Now().Add(limit); ; {
		reached := poll(max(time.Until(deadline), time.Second), allTrue)
		if stuck := w.settle(max(limit, testbed.Patience)); len(stuck) > 0 {
			return append(missing, stuck...)
		}
		if allTrue() || !reached || time.Now().After(deadline) {
			return missing
		}
	}
}

// stateFacts returns the facts that are true now, and can become false again.
func (w *world) stateFacts() map[fact]bool {
	facts := map[fact]bool{}
	atBroker, running := w.readRetained(), w.running()
	for topic, value := range w.truth {
		what := fmt.Sprintf("has %q on %s", value, topic)
		if atBroker[topic] == value {
			facts[fact{retained, "the broker", what}] = true
		}
		for _, c := range running {
			if c.lastValue(topic) == value {
				facts[fact{lastValue, c.id, what}] = true
			}
		}
	}
	for _, c := range w.clients {
		if !c.wasRefused() {
			facts[fact{login, c.id, "is never refused with its valid password"}] = true
		}
	}
	for f, isTrue := range w.conditions {
		if isTrue() {
			facts[f] = true
		}
	}
	return facts
}

// staleValues describes, for a failure, who has an old value of a state topic.
func (w *world) staleValues() string {
	var text strings.Builder
	atBroker := w.readRetained()
	for _, topic := range slices.Sorted(maps.Keys(w.truth)) {
		note := func(who, value string) {
			if value != "" && value != w.truth[topic] {
				fmt.Fprintf(&text, "\nstale: %s has %q on %s", who, value, topic)
			}
		}
		note("the broker", atBroker[topic])
		for _, c := range w.running() {
			note(c.id, c.lastValue(topic))
		}
	}
	return text.String()
}

// readRetained asks the broker itself, as a new subscriber.
func (w *world) readRetained() map[string]string {
	if len(w.truth) == 0 {
		return nil
	}
	reader := testbed.Connect(w.t, w.broker.addr(), probe.Login(probe.Clean(packet.V311, inspector), inspector, w.passwords[inspector]))
	defer reader.Raw.Disconnect()
	// The end is marked by a retained message, because a live one can overtake the others.
	end := echoTopic(inspector)
	testbed.Must(w.t, reader.Raw.Publish(retainedMessage(end, 1, "end")))
	reader.Subscribe(0, statePrefix+"#", end)
	values := map[string]string{}
	for {
		m, err := reader.Raw.Receive()
		testbed.Must(w.t, err)
		if string(m.Topic) == end {
			return values
		}
		if m.Retain {
			values[string(m.Topic)] = string(m.Payload)
		}
	}
}
