package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestPolicyMistakesAndWarnings(t *testing.T) {
	const (
		deny      = "[[rule]]\naction = 'deny'\non = ['publish']\n"
		exception = "[[exception]]\naction = 'repair'\n"
	)
	dir := t.TempDir()
	for name, text := range map[string]string{"acl": "topic a\ntopic raed a\n", "broken.json": "{", "wrong.json": `{"type": 5}`} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for text, want := range map[string]string{
		deny + "topics = ['a/#/b']":                                    `line 1: rule[1]: topic "a/#/b": # must be the last level`,
		deny + "client_ids = []":                                       "line 1: rule[1]: the list of client ids is empty",
		deny + "networks = []":                                         "line 1: rule[1]: the list of networks is empty",
		deny + "qos = [3]":                                             "line 4: rule[1].qos[1]: must be at most 2",
		deny + "versions = ['4']":                                      `"4" is not one of "3.1", "3.1.1", "5.0"`,
		deny + "upstreams = ['mian']":                                  `line 4: rule[1].upstreams: no [[upstream]] is named "mian"; did you mean "main"?`,
		deny + "name = 'a'\n" + deny + "name = 'a'":                    `line 8: rule[2].name: "a" is the name of rule[1] too`,
		deny + "name = 'default'":                                      "line 1: rule[1]: the name is taken",
		deny + "unless_schema = 'absent.json'":                         "line 4: rule[1].unless_schema: ",
		deny + "unless_schema = 'broken.json'":                         "broken.json",
		deny + "unless_schema = 'wrong.json'":                          "wrong.json",
		deny + "cert_names = ['a']":                                    "line 1: warning: rule[1]: it can never match, as no listener asks for client certificates",
		deny + deny:                                                    `line 4: warning: rule[2]: "rule[2]" can never match: "rule[1]" always matches first`,
		"[[rule]]\naction = 'dney'\non = ['publish']":                  `line 2: rule[1].action: "dney" is not one of`,
		"[[rule]]\nclient_ids = ['a']":                                 "line 1: rule[1]: it needs an action",
		"[policy]\ndefault = 'deny'":                                   "line 2: warning: policy.default: no client can connect",
		"[policy]\nacl_file = 'acl'":                                   `acl, line 2: "raed" is not read, write, readwrite or deny`,
		"[policy]\nacl_file = 'absent'":                                "line 2: policy.acl_file: open ",
		"[bans]\nviolations = 1":                                       "line 2: bans.violations: must be 0 or at least 2",
		"[bans]\nduration = '1h'":                                      "line 1: warning: bans: no one is banned",
		exception + "checks = ['subscribe.flag']":                      `line 3: exception[1].checks: there is no check "subscribe.flag"; did you mean "subscribe.flags"?`,
		exception + "checks = ['packet.length']":                       "packet.length allows no exception",
		exception + "checks = ['id.zero']":                             "id.zero has no repair",
		exception + "checks = ['connack.maximum_qos']":                 `never applies to what the client sends; set from = "broker"`,
		exception + "checks = ['subscribe.flags']\nuntil = 2020-01-01": "line 4: warning: exception[1].until: the exception has ended",
	} {
		var got []string
		if c, err := Parse([]byte(completed(text)), dir); err != nil {
			got = strings.Split(err.Error(), "\n")
		} else {
			got = convertList(c.Warnings, Problem.String)
		}
		if len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%q:\n got %q\nwant %s", text, got, want)
		}
	}
}

func TestRuleKeysReachThePolicy(t *testing.T) {
	c := loadText(t, `
[policy]
messages_per_second = 5
bytes_per_second = "1KiB"
[[rule]]
action = "deny"
on = ["publish"]
versions = [5]
qos = [1]
min_payload_size = 1
max_payload_size = 2
unless_payload = "json"
messages_per_second = 0
max_subscriptions = 3
max_age = "1h"
[[exception]]
checks = ["suback.flags"]
action = "log"
upstreams = ["main"]
[[exception]]
checks = ["subscribe.flags"]
action = "repair"
upstreams = ["main"]
client_ids = ["*"]
`)
	b := c.Policy.Compiled().For(rules.Client{Version: packet.V5, Upstream: "main"})
	for payload, want := range map[string]bool{"": true, "x": false, "1": true, "xxx": true} {
		if d := b.Publish(rules.Message{Topic: []byte("t"), QoS: 1, Payload: []byte(payload)}); d.Allowed != want {
			t.Errorf("%q: %+v", payload, d)
		}
	}
	if got := b.Limits(); got != (rules.Limits{BytesPerSecond: 1024, MaxSubscriptions: 3}) || b.Hold().MaxAge != time.Hour {
		t.Errorf("limits %+v, hold %+v", got, b.Hold())
	}
	if _, ok := b.Exception("suback.flags", true, time.Now()); !ok {
		t.Error("an exception for an upstream alone is not on the broker's frames")
	}
	if e, _ := b.Exception("subscribe.flags", false, time.Now()); !e.Repair {
		t.Error("an exception for clients is not on their frames")
	}
}
