package rules_test

import (
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/rules"
)

func parseACL(t failer, text string) *rules.ACL {
	t.Helper()
	acl, err := rules.ParseACL([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return acl
}

// What the lines mean is held to a real mosquitto in internal/test/e2e/policy.
func TestBothTheACLAndTheRulesMustAllow(t *testing.T) {
	t.Parallel()
	c := policyOf(deny("rule", rules.Publish, "a/ruled"), allow("open", rules.Publish))
	c.ACL = parseACL(t, "\ufeff# saved on Windows\r\nuser ann\r\ntopic write a/#\r\n")
	b := compile(t, c).For(rules.Client{Username: "ann"})
	for topic, want := range map[string]verdict{"a/x": {true, "open"}, "a/ruled": {false, "rule"}, "b": {false, rules.ACLRule}} {
		if d := b.Publish(on(topic)); (verdict{d.Allowed, d.Rule}) != want {
			t.Errorf("%s: got %+v, want %+v", topic, d, want)
		}
	}
	if !b.Subscribe([]byte("a/#"), 0).Allowed || b.Receive(on("a/x")).Allowed {
		t.Error("want the subscription granted and the delivery withheld")
	}
}

func TestEveryFaultyACLLineIsNamed(t *testing.T) {
	t.Parallel()
	_, err := rules.ParseACL([]byte("topic\ntopic a\nuser\ntopic a b\npattern read #/a\nann:secret\n"))
	if err == nil {
		t.Fatal("no error")
	}
	for _, want := range []string{"line 1: topic", "line 3: user needs", `line 4: "a" is not read`, "line 5: topic", "line 6: expected"} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("no %q in:\n%v", want, err)
		}
	}
	if strings.Contains(err.Error(), "secret") {
		t.Errorf("a line of a password file was quoted: %v", err)
	}
}

// FuzzParseACL also holds that line endings do not matter, and that a deny line
// at the end of a user's block wins whatever came before.
func FuzzParseACL(f *testing.F) {
	f.Add("topic read $SYS/#\nuser ann\ntopic deny a/+\ntopic a/#\npattern write %u/%c-x/#\n", "ann", "c", "ann/c-x/t")
	f.Add("pattern %%c%u%\n topic  readwrite \t a b \n", "a/b", "+", "a b")
	f.Fuzz(func(t *testing.T, text, user, id, topic string) {
		acl, err := rules.ParseACL([]byte(text))
		if err != nil {
			return
		}
		allowed := func(acl *rules.ACL, user string) bool {
			return compile(t, rules.Config{ACL: acl}).For(rules.Client{ID: id, Username: user}).Publish(on(topic)).Allowed
		}
		if allowed(acl, user) != allowed(parseACL(t, strings.ReplaceAll(text, "\n", "\r\n")), user) {
			t.Error("line endings changed the answer")
		}
		if !strings.HasPrefix(topic, "$") && allowed(parseACL(t, text+"\nuser ann\ntopic deny #\n"), "ann") {
			t.Error("allowed despite a deny line")
		}
	})
}
