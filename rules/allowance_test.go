package rules_test

import (
	"errors"
	"testing"

	"github.com/mqttwall/mqttwall/rules"
)

func TestTheTestsOfOneDecisionShareItsAllowance(t *testing.T) {
	observed := rules.Rule{Name: "observed", Action: rules.Deny, On: rules.Receive, Observe: true}
	observed.UnlessPayload = func([]byte) error { return errors.New("wrong") }
	observed.UnlessPayloadWithin = func(payload []byte, a *rules.Allowance) error {
		a.Spend(10)
		return observed.UnlessPayload(payload)
	}
	enforced := observed
	enforced.Name, enforced.Observe = "enforced", false
	policy, err := rules.New(rules.Config{Rules: []rules.Rule{observed, enforced}})
	if err != nil || policy.TestsPayloads(rules.Publish) || !policy.TestsPayloads(rules.Receive) {
		t.Fatal("it does not test payloads on Receive alone", err)
	}
	b, m := policy.For(rules.Client{}), rules.Message{Topic: []byte("t")}
	enough, short := rules.Allowance{Steps: 20}, rules.Allowance{Steps: 19}
	if d := b.ReceiveWithin(m, &enough); d != b.Receive(m) || d.Rule != "enforced" || enough.Exceeded() {
		t.Errorf("decided %+v with %d steps left", d, enough.Steps)
	}
	if b.ReceiveWithin(m, &short); !short.Exceeded() {
		t.Error("two tests of 10 steps took no more than 19")
	}
}
