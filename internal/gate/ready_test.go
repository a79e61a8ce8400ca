package gate_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// demanding has a slow rule that lets only one payload pass, and counts its tests.
func demanding(t *testing.T, want string, tests *atomic.Int32) gate.Settings {
	policy, err := rules.New(rules.Config{Rules: []rules.Rule{{
		Name: "form", Action: rules.Deny, On: rules.Publish | rules.Receive, Topics: []string{"tested"},
		UnlessPayload: func(payload []byte) error {
			if tests.Add(1); string(payload) != want {
				return errors.New("wrong")
			}
			return nil
		},
	}}})
	testbed.Must(t, err)
	return gate.Settings{Policy: policy}
}

func tested(payload string) rules.Message {
	return rules.Message{Topic: []byte("tested"), Payload: []byte(payload)}
}

func TestAPreparedAnswerIsOnlyForItsMessageAndItsRules(t *testing.T) {
	var tests atomic.Int32
	g := gate.New(demanding(t, "a", &tests), nil, zerolog.Nop())
	p, woken := connected(g, "dev"), make(chan struct{})
	wake := func() { woken <- struct{}{} }
	expect := func(what string, holds bool, wantTests int32) {
		t.Helper()
		if !holds || tests.Load() != wantTests {
			t.Fatalf("%s: %v after %d tests, want true after %d", what, holds, tests.Load(), wantTests)
		}
	}
	expect("another topic is ready", p.ReadyToReceive(rules.Message{Topic: []byte("other")}, wake), 0)

	m := tested("a")
	waits := !p.ReadyToReceive(m, wake)
	m.Payload[0] = 'x' // as the next read does
	<-woken
	expect("it waits, and then passes", waits && p.ReadyToReceive(tested("a"), wake) && p.MayReceive(tested("a")), 1)
	expect("a message that nobody asked about is refused", !p.MayReceive(tested("b")), 2)

	g.Configure(demanding(t, "b", &tests))
	waits = !p.ReadyToReceive(tested("a"), wake)
	<-woken
	expect("after a reload it waits, and is refused", waits && p.ReadyToReceive(tested("a"), wake) && !p.MayReceive(tested("a")), 3)
}

func TestAWillIsTestedOnceForEachSetOfRules(t *testing.T) {
	var tests atomic.Int32
	g := gate.New(demanding(t, "a", &tests), nil, zerolog.Nop())
	p, will := connected(g, "dev"), tested("a")
	refusal := p.MayConnect(&packet.Connect{Will: &packet.Will{Topic: will.Topic, Payload: will.Payload}})
	if refusal != nil || !p.ReadyToLeave(will, func() {}) || !p.MayLeave(will) || tests.Load() != 1 {
		t.Fatalf("refused with %v, or tested %d times", refusal, tests.Load())
	}
	if g.Configure(demanding(t, "b", &tests)); p.MayLeave(will) {
		t.Error("the old rules decided")
	}
}
