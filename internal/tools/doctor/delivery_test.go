package doctor

import (
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestTheWindowAndQueueOfMosquitto(t *testing.T) {
	type row struct {
		config    string
		version   packet.Version
		intrusive bool
		want      Delivery
		advice    string
	}
	eachAtOnce(t, map[string]row{
		"default":   {"", packet.V311, true, Delivery{2000, 20, 1000}, "queue holds 1000 messages"},
		"gently":    {"", packet.V311, false, Delivery{100, 20, 80}, "lost nothing of a burst of 100"},
		"small":     {"max_inflight_messages 7\nmax_queued_messages 30", packet.V5, false, Delivery{100, 7, 30}, "delivery_window to 7."},
		"no window": {"max_inflight_messages 0", packet.V311, false, Delivery{100, 100, 0}, "delivery_window can be 100."},
	}, func(t *testing.T, r row) {
		options := optionsFor(testbed.StartMosquitto(t, testbed.MosquittoOptions{Config: r.config}).Addr, r.version)
		options.Intrusive, options.Only = r.intrusive, []string{"slow-subscriber"}
		report := examine(t, options)
		if report.Delivery == nil || *report.Delivery != r.want {
			t.Errorf("got %+v, want %+v", report.Delivery, r.want)
		}
		var out strings.Builder
		testbed.Must(t, report.WriteText(&out))
		if text := out.String(); !strings.Contains(text, r.advice) || !strings.Contains(text, "max_queued_messages") ||
			strings.Contains(text, "delivery_window") != (r.want.Window != 20) {
			t.Errorf("want the advice %q, and delivery_window only for a window other than 20", r.advice)
		}
	})
}
