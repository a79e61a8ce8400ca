package operate_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/test/chromium"
	"github.com/mqttwall/mqttwall/internal/test/pgtest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// warnings returns what "mqttwall check" says of the config file besides that it is valid.
func (n *node) warnings() string {
	n.t.Helper()
	_, stderr, err := n.try("check", "--config", n.ConfigPath)
	if err != nil {
		n.t.Fatalf("check gave %v: %s", err, stderr)
	}
	return stderr
}

func (n *node) wantNoWarning() {
	n.t.Helper()
	if warnings := n.warnings(); warnings != "" {
		n.t.Errorf("check warns: %s", warnings)
	}
}

// unhealthyStatus requires that "mqttwall status" fails on a node that is ready, and returns its output.
func (n *node) unhealthyStatus() string {
	n.t.Helper()
	stdout, _, err := n.try("status")
	if ready, _ := n.request(http.MethodGet, "/readyz", ""); err == nil || ready != http.StatusOK {
		n.t.Errorf("/readyz gave %d, and status gave %v: %s", ready, err, stdout)
	}
	wantMatch(n.t, stdout, `^ready +yes, with warnings$`)
	return stdout
}

func TestCheckNamesTheSessionsThatAConfigWouldStrand(t *testing.T) {
	t.Parallel()
	for kind, storeTable := range map[string]func(*testing.T) string{
		"embedded": func(*testing.T) string { return "" },
		"postgres": func(t *testing.T) string {
			t.Helper()
			return fmt.Sprintf("[store]\nurl = %q\n", pgtest.Database(t, pgtest.Start(t)))
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			table := storeTable(t)
			s := startTwoBrokers(t, table)
			s.leaveSession(inFleet(persistent("a\u202e")))
			for i := range 12 {
				s.leaveSession(inFleet(persistent(fmt.Sprintf("meter-%02d", i))))
			}
			s.run("sessions", "move", "meter-00", "--to", "new")
			judge := func() {
				for _, harmless := range []string{
					upstreamTable("renamed", s.former) + upstreamTable("new", s.next),
					upstreamTable("main", s.next) + upstreamTable("new", s.next),
				} {
					s.configureWith(harmless + table)
					s.wantNoWarning()
				}
				s.configureWith(upstreamTable("new", s.next) + table)
				wantMatch(t, s.warnings(), `\A.*: warning: this config lacks the upstream of 12 of the held sessions.*\n`+
					`  "a\\u202e" of upstream "main"\n(  "meter-0[1-9]" of upstream "main"\n){9}  and 2 more\n\z`)
			}
			device := testbed.Resume(t, s.Addr, inFleet(persistent("meter-01")))
			judge()
			device.Ping()
			s.run("status")
			s.Kill()
			judge()
		})
	}
}

func TestStrandedSessionIsShownAndCanBeMoved(t *testing.T) {
	t.Parallel()
	for how, apply := range map[string]func(*twoBrokers){
		"reload": func(s *twoBrokers) {
			_, stderr, err := s.try("reload")
			testbed.Must(s.t, err)
			wantMatch(s.t, stderr, `warning: the config lacks the upstream of 1 of the held sessions`)
		},
		"restart": func(s *twoBrokers) { s.Stop(); s.start() },
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			s, meter := startTwoBrokers(t, ""), inFleet(persistent("meter"))
			s.leaveSession(meter)
			s.command(s.former, "meter", "one")
			s.configureWith(upstreamTable("new", s.next))
			apply(s)

			s.awaitMetrics(`paused_links{reason="no_upstream",upstream="main"} 1`)
			wantMatch(t, s.unhealthyStatus(), `^warning +the config lacks the upstream of 1 .*\nstranded +"meter" of upstream "main"$`)
			if s.admits(meter) {
				t.Error("the device of a stranded session was let in")
			}

			s.former.Stop()
			wantMatch(t, s.run("sessions", "move", "--from", "main", "--to", "new"), `^Moved 1 to new\.$`)
			s.awaitLink("meter", "new")
			_, stderr, err := s.try("sessions", "move", "--from", "mian", "--to", "new")
			testbed.Must(t, err)
			wantMatch(t, stderr, `warning: no session matches, and the config has no upstream "mian"`)
			wantMatch(t, s.run("status"), `^ready +yes$`)
			s.wantNoWarning()
			s.command(s.next, "meter", "two")
			testbed.Resume(t, s.Addr, meter).Receive("one", "two")
		})
	}
}

func TestPageNamesStrandedSessions(t *testing.T) {
	t.Parallel()
	b, s := chromium.Start(t), startTwoBrokers(t, "")
	const markup = `<img src=x onerror="window.ran=1">`
	s.leaveSession(inFleet(persistent(markup)))
	for i := range 11 {
		s.leaveSession(inFleet(persistent(fmt.Sprint("meter-", i))))
	}
	s.configureWith(upstreamTable("new", s.next))
	s.run("reload")

	b.Do(chromedp.Navigate(strings.TrimSpace(s.run("status", "--page"))))
	b.AwaitText("#badges .warn", "ready, with warnings")
	b.AwaitText("#warnings .banner", "lacks the upstream of 12")
	b.AwaitText("#warnings li", markup+" of upstream main")
	b.AwaitText("#warnings li", "and 2 more")
	b.Await(`!window.ran && !document.querySelector("main img, #warnings img")`)

	s.run("sessions", "move", "--all", "--to", "new")
	b.AwaitText("#badges .good", "ready")
	b.Await(`!warnings.hasChildNodes()`)
}

func TestShedLinkIsAWarning(t *testing.T) {
	t.Parallel()
	broker, n := testbed.StartMosquitto(t, testbed.MosquittoOptions{Config: "max_connections 4"}), newNode(t, nil)
	n.configureWith(upstreamTable("main", broker))
	n.start()
	n.leaveSession(persistent("sleeper"))
	n.leaveSession(persistent("kept-for-min_links"))
	testbed.Eventually(t, "the broker to be full", func() bool {
		_, err := testbed.Dial(t, broker.Addr).Raw.Connect(probe.Clean(packet.V311, ""))
		return errors.Is(err, probe.ErrClosed)
	})
	testbed.Connect(t, n.Addr, probe.Clean(packet.V311, "newcomer"))

	n.awaitMetrics(`paused_links{reason="shed",upstream="main"} 1`)
	wantMatch(t, n.unhealthyStatus(), `^warning +1 of the links are shed `)
}

func TestAbsentMemberOfASharedSubscriptionIsNoWarning(t *testing.T) {
	t.Parallel()
	s := startTwoBrokers(t, "")
	worker := testbed.Connect(t, s.Addr, inFleet(probe.Persistent(packet.V5, "worker")))
	worker.Subscribe(1, "$share/workers/jobs")
	worker.Raw.Disconnect()
	s.awaitSession("worker", "the pause", func(s api.Session) bool { return s.Paused == "shared_filter" })

	s.awaitMetrics(`paused_links{reason="shared_filter",upstream="main"} 1`, `paused_links{reason="credentials",upstream="main"} 0`)
	wantMatch(t, s.run("status"), `^ready +yes\n(.*\n)*paused +1 for shared_filter$`)
}
