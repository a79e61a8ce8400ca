package rules_test

import (
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/rules"
)

func TestNamesAreOneOwnerOnlyUnderOneRule(t *testing.T) {
	t.Parallel()
	oneOwner := func(name, pattern string) rules.Rule {
		return rules.Rule{Name: name, OneOwner: true, Clients: rules.Group{Usernames: []string{pattern}}}
	}
	observed := oneOwner("valves", "valve-*")
	observed.Observe = true
	quota := rules.Rule{Name: "quota", Hold: rules.Hold{MaxMessages: 5}}
	policy, err := rules.New(rules.Config{Rules: []rules.Rule{quota, oneOwner("meters", "meter-*"), oneOwner("pumps", "pump-*"), observed}})
	if err != nil || len(policy.Warnings()) > 0 {
		t.Fatal(err, policy.Warnings())
	}
	for names, want := range map[[2]string]bool{
		{"meter-1", "meter-2"}: true, {"pump-1", "pump-2"}: true,
		{"meter-1", "pump-1"}: false, {"meter-1", "eve"}: false, {"ann", "eve"}: false, {"valve-1", "valve-2"}: false,
	} {
		if got := policy.SameOwner(rules.Client{Username: names[0]}, rules.Client{Username: names[1]}); got != want {
			t.Errorf("%q: got %t", names, got)
		}
	}
}

func TestOneOwnerNeedsUserNames(t *testing.T) {
	t.Parallel()
	if _, err := rules.New(rules.Config{Rules: []rules.Rule{{Name: "all", OneOwner: true}}}); err == nil || !strings.Contains(err.Error(), "user names") {
		t.Errorf("got %v", err)
	}
}
