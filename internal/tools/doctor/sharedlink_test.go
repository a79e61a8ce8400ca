package doctor

import (
	"regexp"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// wantAdvice also requires the price and the keys exactly where a shared link is the answer.
func wantAdvice(t *testing.T, report *Report, want SharedLink, says string) {
	t.Helper()
	var out strings.Builder
	testbed.Must(t, report.WriteText(&out))
	text := strings.Join(strings.Fields(out.String()), " ")
	if report.SharedLink != want || !strings.Contains(text, says) {
		t.Errorf("got %+v, want %+v and %q in:\n%s", report.SharedLink, want, says, &out)
	}
	advised := want.Needed == NeedYes && want.Obstacle == ""
	for part, wanted := range map[string]bool{
		"ACL for each device": advised, "who is connected": advised, `# links = "shared"`: advised,
		"the whole fleet's largest burst": want.QueueBound,
	} {
		if strings.Contains(text, part) != wanted {
			t.Errorf("%q should be there: %t", part, wanted)
		}
	}
}

func examineLinks(t *testing.T, faults lenient.Faults, intrusive bool) *Report {
	options := optionsFor(testbed.StartLenient(t, lenient.Options{Faults: faults}).Addr(), packet.V311)
	options.Intrusive, options.Only = intrusive, []string{"second-connection", "versions", idleLinks}
	return examine(t, options)
}

func TestSharedLinkAdvice(t *testing.T) {
	type row struct {
		faults    lenient.Faults
		intrusive bool
		want      SharedLink
		says      string
	}
	eachAtOnce(t, map[string]row{
		"full": {lenient.Faults{MaxClients: 11}, true, SharedLink{Needed: NeedYes, Full: true},
			"needs a shared link: it ran out of connections after 10 idle ones"},
		"full, without 5.0": {lenient.Faults{MaxClients: 3, No5: true}, true, SharedLink{Needed: NeedYes, Full: true, QueueBound: true},
			"lacks MQTT 5.0"},
		"not intrusive": {lenient.Faults{MaxClients: 11}, false, SharedLink{Needed: NeedUnknown},
			"with --intrusive, and set --links"},
		"one per user": {lenient.Faults{UsernameAsClientID: true}, false, SharedLink{Needed: NeedUnknown, Obstacle: OnePerUser},
			"cannot serve a shared link: it lets a user have one connection"},
		"two in all": {lenient.Faults{MaxClients: 2}, true, SharedLink{Needed: NeedYes, Full: true, Obstacle: TooFewConnections},
			"cannot serve a shared link: it took only 2 of the 3"},
	}, func(t *testing.T, r row) {
		wantAdvice(t, examineLinks(t, r.faults, r.intrusive), r.want, r.says)
	})
}

func TestSharedLinkAdviceByThroughput(t *testing.T) {
	type row struct {
		status Status
		cost   Cost
		want   SharedLink
		says   string
	}
	eachAtOnce(t, map[string]row{
		"a quarter is left": {OK, Cost{Links: 2000, RateAlone: 400, RateWithLinks: 100}, SharedLink{Needed: NeedNo},
			"needs no shared link for up to 2,000 devices"},
		"less is left": {OK, Cost{Links: 2000, RateAlone: 400, RateWithLinks: 99}, SharedLink{Needed: NeedYes, Slowed: true},
			"needs a shared link: idle connections slow it badly"},
		"too few to tell": {OK, Cost{Links: 99, RateAlone: 400, RateWithLinks: 1}, SharedLink{Needed: NeedNo}, "needs no shared link for up to 99 devices"},
		"broken off":      {Unknown, Cost{Links: 7}, SharedLink{Needed: NeedUnknown}, "has no result"},
	}, func(t *testing.T, r row) {
		e := &examination{Options: optionsFor("broker.test", packet.V311), limits: upstream.DefaultLimits(), cost: r.cost}
		e.limits.Versions, e.findings = upstream.AllVersions, []Finding{{Check: idleLinks, Status: r.status}}
		wantAdvice(t, e.report(), r.want, r.says)
	})
}

func TestTheSharedLinksKeysMakeAConfig(t *testing.T) {
	t.Parallel()
	report := examineLinks(t, lenient.Faults{MaxClients: 11}, true)
	pasted(t, report)
	table := regexp.MustCompile(`(?m)^# (\w+ = )`).ReplaceAllString(report.Upstream, "$1")
	cfg, err := config.Parse([]byte("data_dir = 'd'\n[policy]\ndefault = 'allow'\n[[listener]]\nurl = 'mqtt://127.0.0.1:0'\n"+table), t.TempDir())
	testbed.Must(t, err)
	if u := cfg.Upstreams[0]; u.Links != "shared" || u.Username != "mqttwall" {
		t.Errorf("got %+v", u)
	}
}

func TestASlowRunIsRepeatedTwice(t *testing.T) {
	type row struct {
		runs []int
		want int
	}
	eachAtOnce(t, map[string]row{
		"fast":       {[]int{300}, 300},
		"two stalls": {[]int{1, 2, 300}, 300},
		"slow":       {[]int{10, 30, 20}, 30},
	}, func(t *testing.T, r row) {
		cost, left := Cost{Links: 2000, RateAlone: 400}, r.runs
		cost.measureWithLinks(func() (rate int) {
			if len(left) == 0 {
				t.Fatal("it ran once more")
			}
			rate, left = left[0], left[1:]
			return rate
		})
		if cost.RateWithLinks != r.want || len(left) > 0 {
			t.Errorf("it kept %d and left out %v, want %d", cost.RateWithLinks, left, r.want)
		}
	})
}
