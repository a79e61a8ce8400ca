package doctor

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

var translationChecks = strings.Fields(`versions overlap-copies shared-subscriptions subscription-ids no-local
	retain-as-published retain-handling assigned-ids receive-maximum will-properties`)

// examineTranslation runs the checks behind versions, lacks and copy_per_subscription. All must finish.
func examineTranslation(t *testing.T, addr string, version packet.Version) *Report {
	t.Helper()
	options := optionsFor(addr, version)
	options.Only = append([]string{"second-connection", "qos"}, translationChecks...)
	report := examine(t, options)
	wantAllFinished(t, report)
	return report
}

func wantAllFinished(t *testing.T, report *Report) {
	t.Helper()
	if len(report.LeftOver) > 0 || slices.ContainsFunc(report.Findings, func(f Finding) bool { return f.Status == Unknown }) {
		t.Error("want every check to finish and clean up")
	}
}

func wantFinding(t *testing.T, report *Report, check string, status Status, observed string) {
	t.Helper()
	if !slices.ContainsFunc(report.Findings, func(f Finding) bool {
		return f.Check == check && f.Status == status && strings.Contains(f.Observed, observed)
	}) {
		t.Errorf("want of %s: %s, %q", check, status, observed)
	}
}

func TestVersionsThatABrokerDoesNotSpeak(t *testing.T) {
	type row struct {
		faults          lenient.Faults
		asked, examined packet.Version
		observed        string
		spoken          string
	}
	const v31, v311, v5 = packet.V31, packet.V311, packet.V5
	eachAtOnce(t, map[string]row{
		"hangs up on 3.1":   {lenient.Faults{No31: true}, v31, v311, "hangs up on a CONNECT for 3.1;", "3.1.1 5.0 bridge"},
		"hangs up on 3.1.1": {lenient.Faults{HangUpOn311: true}, v311, v5, "hangs up on a CONNECT for 3.1.1;", "3.1 5.0 bridge"},
		"hangs up on 5.0":   {lenient.Faults{HangUpOn5: true}, v5, v311, "hangs up on a CONNECT for 5.0;", "3.1 3.1.1 bridge"},
		"refuses 5.0":       {lenient.Faults{No5: true}, v5, v311, "refuses a CONNECT for 5.0;", "3.1 3.1.1 bridge"},
		"misreads 5.0":      {lenient.Faults{Misreads5: true}, v5, v311, "for 5.0, but not with a CONNACK of that version", "3.1 3.1.1 bridge"},
		"only 5.0":          {lenient.Faults{No31: true, No311: true}, v311, v5, "refuses a CONNECT for 3.1.1;", "5.0 bridge"},
		"only 3.1":          {lenient.Faults{HangUpOn311: true, HangUpOn5: true}, v311, v31, "hangs up on a CONNECT for 3.1.1;", "3.1 bridge"},
		"no bridges":        {lenient.Faults{NoBridges: true}, v311, v311, "hangs up on a CONNECT for a 3.1.1 bridge;", "3.1 3.1.1 5.0"},
		"echoes to bridges": {lenient.Faults{IgnoreNoLocal: true}, v311, v311, "sends a 3.1.1 bridge its own messages back", "3.1 3.1.1 5.0"},
		"echoes to its only client": {
			lenient.Faults{IgnoreNoLocal: true, UsernameAsClientID: true}, v311, v311, "its own messages back", "3.1 3.1.1 5.0",
		},
	}, func(t *testing.T, r row) {
		broker := testbed.StartLenient(t, lenient.Options{Faults: r.faults})
		options := optionsFor(broker.Addr(), r.asked)
		options.Intrusive = false
		report := examine(t, options)
		spoken := strings.Fields(r.spoken)
		wantFinding(t, report, "versions", Note, r.observed)
		wantFinding(t, report, "versions", Note, "set "+listSetting("versions", spoken))
		if got := pasted(t, report).Versions.Names(); !slices.Equal(got, spoken) || report.Version != r.examined.String() {
			t.Errorf("want the versions %v, examined over %s", spoken, r.examined)
		}
		if !r.faults.UsernameAsClientID && (report.NeedsHeldSessions != NeedNo || report.Delivery == nil) {
			t.Error("want the checks of sessions and delivery to run")
		}
		wantAllFinished(t, report)
		wantNothingLeft(t, broker)
	})
}

func TestBrokerThatCannotBeExamined(t *testing.T) {
	type row struct {
		options  lenient.Options
		cause    string
		connects int
	}
	eachAtOnce(t, map[string]row{
		"wrong password": {lenient.Options{Users: map[string]string{"doc": "other"}}, "over MQTT 3.1.1: refused with CONNACK", 1},
		"wrong password in the spoken version": {
			lenient.Options{Users: map[string]string{"doc": "other"}, Faults: lenient.Faults{HangUpOn311: true}}, "over MQTT 5.0: refused with CONNACK", 2,
		},
		"hangs up on all": {
			lenient.Options{Faults: lenient.Faults{No31: true, HangUpOn311: true, HangUpOn5: true}}, "closed; no other version gets in either", 3,
		},
		"no round trip": {
			lenient.Options{Faults: lenient.Faults{HangUpOn311: true, ForbiddenRunes: "/"}}, "over MQTT 5.0: the subscription to doctor/", 3,
		},
	}, func(t *testing.T, r row) {
		broker := testbed.StartLenient(t, r.options)
		_, err := Examine(t.Context(), optionsFor(broker.Addr(), packet.V311))
		if connects := len(broker.Received(packet.CONNECT)); err == nil || !strings.Contains(err.Error(), r.cause) || connects != r.connects {
			t.Errorf("got %v after %d CONNECTs, want %q after %d", err, connects, r.cause, r.connects)
		}
	})
}

func TestEachMissingFeatureAlone(t *testing.T) {
	type row struct {
		faults   lenient.Faults
		lacks    string
		status   Status
		observed string
	}
	eachAtOnce(t, map[string]row{
		"dead shares":        {lenient.Faults{DeadShares: true}, "shared_subscriptions", Fault, "nothing is delivered"},
		"dead shares in 3.x": {lenient.Faults{DeadShares: true, No5: true}, "shared_subscriptions", Note, "nothing is delivered"},
		"hangs up on shares": {lenient.Faults{HangUpOnShares: true}, "shared_subscriptions", Fault, "hangs up"},
		"identifiers":        {lenient.Faults{IgnoreSubscriptionIDs: true}, "subscription_ids", Fault, "without the identifier"},
		"no local":           {lenient.Faults{IgnoreNoLocal: true}, "no_local", Fault, "gets its own messages"},
		"as published":       {lenient.Faults{IgnoreRetainAsPublished: true}, "retain_as_published", Fault, "RETAIN is cleared"},
		"retain handling":    {lenient.Faults{IgnoreRetainHandling: true}, "retain_handling", Fault, "sent all the same"},
		"assigned id":        {lenient.Faults{NoAssignedID: true}, "assigned_ids", Fault, "is not told one"},
		"receive maximum":    {lenient.Faults{IgnoreReceiveMaximum: true}, "receive_maximum", Fault, "sends 5 unacknowledged"},
		"typed will":         {lenient.Faults{HangUpOnWillContentType: true}, "will_properties", Fault, "hangs up"},
		"stripped will":      {lenient.Faults{StripWillUserProperties: true}, "will_properties", Fault, "without its User Property"},
	}, func(t *testing.T, r row) {
		broker := testbed.StartLenient(t, lenient.Options{Faults: r.faults})
		report := examineTranslation(t, broker.Addr(), packet.V311)
		wantFinding(t, report, strings.ReplaceAll(r.lacks, "_", "-"), r.status, r.observed)
		if got := pasted(t, report).Lacks.Names(); !slices.Equal(got, []string{r.lacks}) {
			t.Errorf("lacks %v, want only %s", got, r.lacks)
		}
		wantNothingLeft(t, broker)
	})
}

func TestAnHonestNoNeedsNoEntry(t *testing.T) {
	type row struct {
		options         lenient.Options
		check, observed string
	}
	declaring := func(id packet.PropertyID, faults lenient.Faults) lenient.Options {
		return lenient.Options{Faults: faults, ConnackProperties: packet.Properties{}.WithUint(id, 0)}
	}
	eachAtOnce(t, map[string]row{
		"shares":         {declaring(packet.SharedSubscriptionAvailable, lenient.Faults{DeadShares: true}), "shared-subscriptions", "declares"},
		"identifiers":    {declaring(packet.SubscriptionIdentifierAvailable, lenient.Faults{IgnoreSubscriptionIDs: true}), "subscription-ids", "declares"},
		"refused in 3.x": {lenient.Options{Faults: lenient.Faults{No5: true, ForbiddenRunes: "$"}}, "shared-subscriptions", "refused with SUBACK"},
	}, func(t *testing.T, r row) {
		report := examineTranslation(t, testbed.StartLenient(t, r.options).Addr(), packet.V311)
		wantFinding(t, report, r.check, Note, r.observed)
		if strings.Contains(report.Upstream, "lacks") {
			t.Error("want no lacks")
		}
	})
}

func TestCopiesAreListedOnlyWhenClear(t *testing.T) {
	type row struct {
		faults   lenient.Faults
		want     upstream.Versions
		status   Status
		observed string
	}
	eachAtOnce(t, map[string]row{
		"in the spoken versions": {lenient.Faults{CopyPerSubscription: true, No311: true}, upstream.MQTT31 | upstream.MQTT5, Note, "a copy for each in 3.1; a copy for each in 5.0"},
		"a resend is no copy":    {lenient.Faults{ResendAfter: time.Nanosecond, Latency: 10 * time.Millisecond}, 0, OK, "one copy in 3.1.1"},
		"some copies are lost":   {lenient.Faults{CopyPerSubscription: true, Window: 1, MaxQueued: 2}, 0, Note, "no clear rule in 3.1.1"},
	}, func(t *testing.T, r row) {
		options := optionsFor(testbed.StartLenient(t, lenient.Options{Faults: r.faults}).Addr(), packet.V311)
		options.Only = []string{"versions", "overlap-copies"}
		report := examine(t, options)
		wantFinding(t, report, "overlap-copies", r.status, r.observed)
		if got := pasted(t, report).CopyPerSubscription; got != r.want {
			t.Errorf("got %v, want %v", got.Names(), r.want.Names())
		}
	})
}
