//go:build linux

package bench

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/rig"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func tiny(t *testing.T, report io.Writer) Options {
	t.Helper()
	testbed.Need(t, string(mosquitto))
	testbed.Need(t, string(haproxy))
	return Options{
		Binary: testbed.Binary(t), Dir: t.TempDir(), Without: []string{string(nginx), string(nats)},
		Repeats: 1, Duration: 50 * time.Millisecond, Shrink: 500, Report: report, Progress: io.Discard,
	}
}

func TestEveryRowRuns(t *testing.T) {
	t.Parallel()
	for _, r := range rows() {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			o := tiny(t, io.Discard)
			s := r.sides[0]
			s.broker = mosquitto // the tests have no nats-server
			r.sides = []side{s}
			all, err := r.measure(t.Context(), &o)
			testbed.Must(t, err)
			for _, g := range r.goals {
				if len(all.values[cell{s.name, g.figure}]) == 0 {
					t.Errorf("%q was not measured", g.figure)
				}
			}
		})
	}
}

func TestReportComparesWithHAProxy(t *testing.T) {
	t.Parallel()
	var report strings.Builder
	o := tiny(t, &report)
	o.Rows = []string{"tls"}
	testbed.Must(t, Run(t.Context(), o))
	if text := report.String(); !strings.Contains(text, "mqttwall ÷ haproxy") || strings.Contains(text, "nginx") {
		t.Errorf("the report is:\n%s", text)
	}
}

func TestSharedRowTakesABrokerCommand(t *testing.T) {
	t.Parallel()
	var report strings.Builder
	o := tiny(t, &report)
	path, err := rig.LookPath(string(mosquitto))
	testbed.Must(t, err)
	// Without a config, mosquitto listens on loopback only.
	o.Rows, o.Broker, o.BrokerProfile = []string{"shared-broker"}, []string{path, "-p", PortMark}, "mosquitto"
	testbed.Must(t, Run(t.Context(), o))
	if text := report.String(); !strings.Contains(text, "beside the sleepers ÷ alone") {
		t.Errorf("the report is:\n%s", text)
	}
}

func TestGoalsNameSidesOfTheirRow(t *testing.T) {
	t.Parallel()
	for _, r := range rows() {
		var all results
		for i, s := range r.sides {
			for _, g := range r.goals {
				all.add(s.name, g.figure, float64(i+1))
			}
		}
		if judged := len(r.judge(&all)); judged != len(r.goals) {
			t.Errorf("%s: %d of %d goals can be judged", r.name, judged, len(r.goals))
		}
	}
}

func TestGoalsAreJudgedOnMedians(t *testing.T) {
	t.Parallel()
	var all results
	for side, values := range map[string][]float64{"a": {900, 40, 30}, "b": {10, 30}, direct: {10}} {
		for _, value := range values {
			all.add(side, p50, value)
		}
	}
	for g, want := range map[goal]string{
		{figure: p50, of: "a", over: "b", atMost: 2}:               "2.00 met",
		{figure: p50, of: "a", over: "b", less: direct, atMost: 2}: "3.00 MISSED",
		{figure: p50, of: "a", over: "b", atLeast: 3}:              "2.00 MISSED",
		{figure: p50, of: "a", atMost: 41}:                         "40.0 met",
	} {
		v := row{goals: []goal{g}}.judge(&all)[0]
		if got := v.value + " " + v.outcome; got != want {
			t.Errorf("%s: got %q, want %q", g, got, want)
		}
	}
}

func TestLedgerNoticesEveryFault(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		arrivals []int
		want     string
	}{
		"all is well":  {[]int{0, 1, 2}, ""},
		"lost":         {[]int{0, 2}, "message 2 of bench/0 arrived when 1 was due"},
		"last is lost": {[]int{0, 1}, "3 messages were sent and 2 delivered"},
		"repeated":     {[]int{0, 0, 1, 2}, "message 0 of bench/0 arrived when 1 was due"},
		"reordered":    {[]int{1, 0, 2}, "message 1 of bench/0 arrived when 0 was due"},
	} {
		var l ledger
		l.open(1, payloadSize)
		var payloads [3][payloadSize]byte
		for i := range payloads {
			l.stamp(payloads[i][:], l.streams[0])
			l.sent.Add(1)
		}
		var err error
		for i := 0; i < len(test.arrivals) && err == nil; i++ {
			err = l.check(payloads[test.arrivals[i]][:])
			l.delivered.Add(1)
		}
		if err == nil {
			err = l.balance()
		}
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}
