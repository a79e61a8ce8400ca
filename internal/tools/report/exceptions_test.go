package report

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const baseConfig = `
[[listener]]
name = "edge"
url = "mqtt://127.0.0.1:1884"
[[upstream]]
url = "mqtt://127.0.0.1:1883"`

// policyWith appends the exceptions for a log to a config file, and loads that.
func policyWith(t *testing.T, log string) (policy *rules.Policy, exceptions string) {
	t.Helper()
	var text strings.Builder
	must(t, reportOf(t, log).WriteExceptions(&text, false))
	c, err := config.Parse([]byte(baseConfig+text.String()), t.TempDir())
	if err != nil || len(c.Warnings) > 0 {
		t.Fatalf("%v, %+v in:%s", err, c, &text)
	}
	return c.Policy.Compiled(), text.String()
}

func clientOf(r audit.Record) rules.Client {
	return rules.Client{Listener: r.Listener, ID: r.ClientID, Username: r.Username, Upstream: r.Upstream, Addr: r.Remote.Addr(), Version: packet.V311}
}

func excepts(policy *rules.Policy, c rules.Client, check string, fromBroker bool) bool {
	_, ok := policy.For(c).Exception(check, fromBroker, time.Now())
	return ok
}

func TestExceptionsCoverWhoWasSeenAndNoOneElse(t *testing.T) {
	const check = "subscribe.flags"
	var records []audit.Record
	for _, id := range []string{"meter-1", "*", `a\*`, `b\`, "q\"\n\x1b\u202e", "é😀", "", "bad\xff", strings.Repeat("long", 100)} {
		records = append(records, observed(check, id))
	}
	records[0].Username = "plant"
	policy, text := policyWith(t, logOf(t, records...))
	for _, r := range records {
		c := clientOf(r)
		if audit.Verbatim(c.ID) && c.ID != "" && len(c.ID) < 100 {
			c.Addr = netip.MustParseAddr("198.51.100.1") // a device with an id may move
		}
		if !excepts(policy, c, check, false) {
			t.Errorf("%q is not covered by:%s", r.ClientID, text)
		}
	}
	for name, change := range map[string]func(*rules.Client){
		"id":         func(c *rules.Client) { c.ID = "meter-2" },
		"similar id": func(c *rules.Client) { c.ID = `a\x` },
		"user":       func(c *rules.Client) { c.Username = "guest" },
		"listener":   func(c *rules.Client) { c.Listener = "public" },
		"version":    func(c *rules.Client) { c.Version = packet.V5 },
	} {
		c := clientOf(records[0])
		c.Addr = netip.MustParseAddr("192.0.2.8")
		change(&c)
		if excepts(policy, c, check, false) {
			t.Errorf("another %s is covered by:%s", name, text)
		}
	}
	if c := clientOf(records[0]); excepts(policy, c, "unsubscribe.flags", false) || excepts(policy, c, check, true) {
		t.Errorf("another check or direction is covered by:%s", text)
	}
}

func TestEveryCheckGetsAnExceptionThatLoadsOrAReasonWhyNot(t *testing.T) {
	var records []audit.Record
	for _, check := range validate.Checks() {
		for _, from := range []validate.Direction{validate.FromClient, validate.FromBroker} {
			if action := check.Default(from); action >= validate.ActionDrop {
				r := observed(check.Name(), "meter-1")
				r.From, r.WouldBe = from.String(), action.String()
				records = append(records, r)
			}
		}
	}
	policy, text := policyWith(t, logOf(t, records...))
	for _, r := range records {
		check, _ := validate.Lookup(r.Check)
		e, ok := policy.For(clientOf(r)).Exception(r.Check, r.From == audit.FromBroker, time.Now())
		if ok == check.Fixed() || ok && e.Repair != check.Repairable() || !ok && !strings.Contains(text, "# "+r.Check+" closes in every mode") {
			t.Errorf("%s from the %s: got %+v, %v", r.Check, r.From, e, ok)
		}
	}
}

func TestVersionThatCannotBeNamedIsLeftOut(t *testing.T) {
	r := observed("subscribe.flags", "a")
	r.Version = "level 6"
	if policy, text := policyWith(t, logOf(t, r, observed("subscribe.flags", "b"))); !excepts(policy, clientOf(r), r.Check, false) {
		t.Errorf("got:%s", text)
	}
}

func TestRecordsThatNameNoDeviceOpenNothing(t *testing.T) {
	log := strings.Replace(logOf(t, observed("subscribe.flags", "")), `"count":1`, `"count":9,"folded":"client"`, 1)
	if _, text := policyWith(t, log); strings.Contains(text, "[[exception]]") || !strings.Contains(text, "name no device") {
		t.Errorf("got:%s", text)
	}
}
