package console_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/chromium"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func (s *scene) wantAtTopOfEveryView(selector, text string) {
	s.t.Helper()
	for _, place := range []string{placeOf("meter"), "view=clients", "view=sessions", "view=violations", "view=blocks", "view=bans", "view=dead-letters", "view=overview"} {
		s.visit(place)
		s.Await(chromium.Find(selector, text) + `.getBoundingClientRect().bottom <= document.querySelector("nav").getBoundingClientRect().top`)
	}
}

func TestTrouble(t *testing.T) {
	t.Parallel()
	s := newScene(t, "")
	s.park("meter", "commands")
	s.logIn()
	s.wantNo("#warnings .banner", "")

	s.run("dropped messages and a broker that is down", func(s *scene) {
		s.connect(relayed("publisher")).Publish("commands", 0, "one", "two")
		s.wantAtTopOfEveryView("#warnings .banner", "2 messages dropped since the node started")
		s.broker.Stop()
		s.wantAtTopOfEveryView("#warnings .bad", "The broker ")
		s.wantGoodLooks("trouble")
	})

	s.run("a frozen node", func(s *scene) {
		s.visitClient("meter")
		// The page notes the time itself, so that a slow test does not count against it.
		s.Await(`new MutationObserver(() => { window.noticed ??= Date.now() }).observe(problem, { childList: true }) ?? true`)
		testbed.Must(s.t, s.wall.Signal(syscall.SIGSTOP))
		frozen := time.Now()
		s.AwaitText("#problem", "No contact with the node")
		if delay := time.UnixMilli(chromium.Evaluate[int64](s.Tab, "window.noticed")).Sub(frozen); delay > 10*time.Second {
			s.t.Errorf("the page took %s to notice", delay)
		}
		s.Await(`problem.textContent.includes("last update, at " + node.textContent.match(/updated (.*\d\d:\d\d:\d\d)/)[1])`)
		s.wantNo("#badges", "ready")
		s.wantGoodLooks("frozen")
		s.wantAtTopOfEveryView("#problem", "No contact with the node")
		testbed.Must(s.t, s.wall.Signal(syscall.SIGCONT))
		s.Await(`!problem.hasChildNodes()`)
	})

	s.run("a node that stops and returns", func(s *scene) {
		s.visitClient("meter")
		s.startTrace()
		s.wall.Stop()
		s.AwaitText("#problem", "No contact with the node")
		s.AwaitText("#trace-state .bad", "trace")
		s.AwaitText("#trace-toggle", "Start trace")
		s.wall.Start()
		s.Await(`!problem.hasChildNodes() && !document.querySelector(".stale")`)
	})
}
