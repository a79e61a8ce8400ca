package doctor

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

var users = map[string]string{"doc": "secret"}

func optionsFor(addr string, version packet.Version) Options {
	return Options{
		Target: Target{URL: "mqtt://" + addr}, Version: version, Username: "doc", Password: "secret",
		ClientIDPrefix: "doc", TopicPrefix: "doctor", Timeout: testbed.Patience, Intrusive: true, Links: 20,
	}
}

// eachAtOnce runs subtests side by side whatever -parallel is, as they mostly wait.
func eachAtOnce[T any](t *testing.T, cases map[string]T, test func(*testing.T, T)) {
	t.Parallel()
	var all sync.WaitGroup
	for name, c := range cases {
		all.Go(func() { t.Run(name, func(t *testing.T) { test(t, c) }) })
	}
	all.Wait()
}

func examine(t *testing.T, options Options) *Report {
	t.Helper()
	report, err := Examine(t.Context(), options)
	testbed.Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			_ = report.WriteText(t.Output())
		}
	})
	return report
}

// wantOnly requires these statuses, and OK of every other check that ran.
func wantOnly(t *testing.T, report *Report, want map[string]Status) {
	t.Helper()
	got := map[string]Status{}
	for _, f := range report.Findings {
		if f.Status != OK && f.Status != Skipped {
			got[f.Check] = f.Status
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// pasted returns the limits that the report's table gives when put in a config.
func pasted(t *testing.T, report *Report) upstream.Limits {
	t.Helper()
	cfg, err := config.Parse([]byte("data_dir = 'd'\n[[listener]]\nurl = 'mqtt://127.0.0.1:0'\n"+report.Upstream), t.TempDir())
	testbed.Must(t, err)
	return cfg.Routing().Upstreams[0].Limits
}

func wantNothingLeft(t *testing.T, broker *lenient.Server) {
	t.Helper()
	testbed.Eventually(t, "the broker to hold nothing", func() bool { return broker.Holdings() == lenient.Holdings{} })
}

func TestWellBehavedBrokerHasNoFault(t *testing.T) {
	eachAtOnce(t, probe.Versions, func(t *testing.T, version packet.Version) {
		broker := testbed.StartLenient(t, lenient.Options{Users: users})
		report := examine(t, optionsFor(broker.Addr(), version))
		wantOnly(t, report, nil)
		skipped := slices.ContainsFunc(report.Findings, func(f Finding) bool { return f.Status == Skipped })
		if report.NeedsHeldSessions != NeedNo || skipped != (version == packet.V31) {
			t.Errorf("needs held sessions: %s; skipped a check: %t", report.NeedsHeldSessions, skipped)
		}
		if want := "[[upstream]]\nurl = \"mqtt://" + broker.Addr() + "\"\n"; report.Upstream != want {
			t.Error("want no setting but the URL")
		}
		wantNothingLeft(t, broker)
	})
}

func TestFaultsOfWolfMQTT(t *testing.T) {
	eachAtOnce(t, map[string]packet.Version{"3.1.1": packet.V311, "5.0": packet.V5}, func(t *testing.T, version packet.Version) {
		broker := testbed.StartLenient(t, lenient.Options{Faults: lenient.WolfMQTT(), Users: users})
		report := examine(t, optionsFor(broker.Addr(), version))
		want := map[string]Status{"overlap": Note, "overlap-copies": Note, "will-size": Note}
		for name := range strings.FieldsSeq(`versions session-present offline-queue resend resend-pubrel qos2-duplicates retained
			subscribe-flags unsubscribe-flags qos3 packet-id-0 topic-utf8 topic-nul wrong-password filters packet-size
			shared-subscriptions subscription-ids no-local retain-as-published retain-handling assigned-ids receive-maximum will-properties`) {
			want[name] = Fault
		}
		wantOnly(t, report, want)

		profile := upstream.Profiles()["wolfmqtt-2.0"]
		profile.MaxLinks, profile.MaxDials = 0, upstream.DefaultLimits().MaxDials
		if got := pasted(t, report); got != profile || report.NeedsHeldSessions != NeedYes {
			t.Errorf("needs held sessions: %s; limits %+v, want %+v", report.NeedsHeldSessions, got, profile)
		}
		wantNothingLeft(t, broker)
	})
}

func TestEachFaultAlone(t *testing.T) {
	type row struct {
		faults                   lenient.Faults
		check, observed, setting string
	}
	eachAtOnce(t, map[string]row{
		"no DUP":       {lenient.Faults{ResendWithoutDup: true}, Resend, "sent again with DUP 0", ""},
		"short queue":  {lenient.Faults{MaxQueued: 5}, backlog, "2000 acknowledged, 5 delivered", ""},
		"no QoS 2":     {lenient.Faults{CloseOnQoS2: true}, "qos", "QoS 1", "max_qos = 1"},
		"no 5.0":       {lenient.Faults{No5: true}, "versions", "speaks 3.1, 3.1.1", ""},
		"one per user": {lenient.Faults{UsernameAsClientID: true}, "second-connection", "only one", "screening = false"},
		"drops QoS 2":  {lenient.Faults{MaxUnreleased: 7}, "qos2-window", "50 acknowledged, 7 delivered", "max_inflight = 7"},
		"closes at 9":  {lenient.Faults{CloseAtUnreleased: 9}, "qos2-window", "at most 8;", "max_inflight = 8"},
		"odd size":     {lenient.Faults{MaxPacketSize: 1500}, "packet-size", "at most 1500 bytes", `max_packet_size = "1500B"`},
		"lower QoS":    {lenient.Faults{FirstSubscriptionQoS: true}, "overlap", "delivered below", ""},
		"few clients":  {lenient.Faults{MaxClients: 11}, "links", "10 accepted", "max_links = 9"},
	}, func(t *testing.T, r row) {
		options := optionsFor(testbed.StartLenient(t, lenient.Options{Faults: r.faults}).Addr(), packet.V311)
		options.Only = []string{r.check}
		report := examine(t, options)
		if f := report.Findings[0]; f.Status == OK || !strings.HasPrefix(f.Observed, r.observed) || !strings.Contains(report.Upstream, r.setting) {
			t.Errorf("want %q and the setting %q", r.observed, r.setting)
		}
		pasted(t, report)
	})
}

func TestNothingIntrusiveUnlessAsked(t *testing.T) {
	t.Parallel()
	// This broker takes any frame, so whatever is malformed shows in its record.
	broker := testbed.StartLenient(t, lenient.Options{Faults: lenient.Faults{AcceptBadFlags: true, AcceptBadPublish: true}})
	options := optionsFor(broker.Addr(), packet.V311)
	options.Intrusive = false
	wantOnly(t, examine(t, options), nil)
	for _, r := range broker.Received() {
		withoutID := r.ClientID == "" || strings.HasPrefix(r.ClientID, "lenient-")
		strange := len(r.Raw) > 200 || !strings.HasPrefix(r.ClientID, "doc") && !withoutID
		switch r.Type {
		case packet.PUBLISH:
			topic := string(r.Publish.Topic)
			strange = strange || r.Publish.QoS > 2 || !strings.HasPrefix(topic, "doctor/") || strings.ContainsAny(topic, "\x00+") || !utf8.ValidString(topic)
		case packet.CONNECT:
			strange = strange || string(r.Connect.Password) != "secret"
		default:
			strange = strange || r.Flags != r.Type.Flags()
		}
		if strange {
			t.Errorf("%s sent %s", r.ClientID, r.Frame)
		}
	}
}

func TestInterruptCleansUp(t *testing.T) {
	t.Parallel()
	broker := testbed.StartLenient(t, lenient.Options{})
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	options := optionsFor(broker.Addr(), packet.V311)
	options.Only = []string{Resend}
	// From here on the check waits for an acknowledgement that never comes.
	options.Progress = func(int, int, string) { broker.Change(func(o *lenient.Options) { o.IgnorePublishes = true }) }
	result := make(chan error)
	go func() { _, err := Examine(ctx, options); result <- err }()
	testbed.Eventually(t, "a lasting session", func() bool {
		return slices.ContainsFunc(broker.Received(packet.CONNECT), func(r lenient.Received) bool { return !r.Connect.CleanStart })
	})
	interrupt()
	if err := <-result; err == nil || !strings.Contains(err.Error(), "nothing was left") {
		t.Errorf("got %v", err)
	}
	wantNothingLeft(t, broker)
}

func TestLargestFindsEveryLimit(t *testing.T) {
	for limit := 1; limit <= 130; limit++ {
		known := 1
		got, failure := largest(1, 128, func(size int) *Finding {
			if size > 2*known {
				t.Fatalf("limit %d: tried %d after %d", limit, size, known)
			} else if size > limit {
				return &Finding{}
			}
			known = size
			return nil
		})
		if got != min(limit, 128) || (failure == nil) != (limit >= 128) {
			t.Errorf("limit %d: got %d, %v", limit, got, failure)
		}
	}
}
