package console_test

import (
	"github.com/chromedp/chromedp"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func (s *scene) startTrace() {
	s.t.Helper()
	s.press("#trace-toggle", "Start trace")
	s.AwaitText("#trace-log", "The trace has started")
	s.AwaitText("#trace-state", "Tracing")
}

func trace(s *scene) {
	device, neighbour := s.connect(relayed("sensor*")), s.connect(relayed("sensor-2"))
	started := testbed.Record{"event": "admin", "action": "trace"}
	s.visitClient("sensor*")
	s.AwaitText("#trace-note", "audited")
	if records := s.wall.Audit(started); len(records) > 0 {
		s.t.Errorf("the view alone has started a trace: %v", records)
	}

	s.startTrace()
	s.wall.WaitAudit(started)
	neighbour.Publish("of/the/neighbour", 1, "other")
	device.Publish("readings/1", 1, "a secret")
	s.AwaitText("#trace-log > div", `client → mqttwallPUBLISH id=1 "readings/1"`)
	s.wantNo("#trace-log", "a secret")
	s.wantNo("#trace-log", "neighbour")

	for range 600 {
		device.Publish("flood", 0, "x")
	}
	device.Publish("flood/end", 0, "x")
	s.AwaitText("#trace-log", "flood/end")
	s.Await(`document.querySelectorAll("#trace-log > div").length === 500`)
	s.wantNo("#trace-log", "readings/1")

	s.press("#trace-toggle", "Stop trace")
	s.Do(chromedp.Focus("#trace-payloads"), chromedp.KeyEvent(" "))
	s.startTrace()
	device.Publish("readings/2", 1, "21.5 °C <img src=x>\u202e")
	s.AwaitText("#trace-log", "21.5 °C <img src=x>")
	s.Await(`!document.querySelector("main img") && !document.body.textContent.includes("\u202e")`)
	s.wantGoodLooks("trace")

	// The node takes four traces at once, so a fifth starts only if leaving has ended the others.
	for range 4 {
		s.visitClient("sensor-2")
		s.Await(`!document.querySelector("#trace-log > *, #trace-payloads:checked")`)
		s.visitClient("sensor*")
		s.startTrace()
	}
}
