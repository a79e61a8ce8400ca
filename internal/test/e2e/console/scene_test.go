// Package console_test drives the console in Chromium, against the built binary.
package console_test

import (
	"crypto/tls"
	_ "embed"
	"flag"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/test/chromium"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

var screenshots = flag.String("screenshots", "", "a `folder` for a picture of each view whose looks are checked")

var (
	//go:embed testdata/faint.js
	faintTexts string
	//go:embed testdata/cut.js
	cutElements string
)

// scene is one node, and a tab with its console.
type scene struct {
	*chromium.Tab
	t      *testing.T
	broker *lenient.Server
	node
}

type node struct {
	wall  *testbed.Wall
	admin string // host:port
	api   *api.Caller
}

func startBroker(t *testing.T) *lenient.Server {
	t.Helper()
	return testbed.StartLenient(t, lenient.Options{Faults: lenient.Faults{NoOfflineQueue: true}})
}

// startNode takes config that begins inside the table [admin].
func startNode(t *testing.T, broker *lenient.Server, extra string) node {
	t.Helper()
	wall, admin := testbed.NewWall(t), testbed.Addr(t)
	wall.Listens = append(wall.Listens, admin)
	wall.Configure(wall.Config(broker.Addr(), fmt.Sprintf("name = \"main\"\n[admin]\nlisten = %q\n%s", admin, extra)))
	wall.Start()
	token, err := api.ReadToken(filepath.Join(wall.Dir, "data", "admin.token"))
	testbed.Must(t, err)
	return node{wall, admin, api.NewCaller("http://"+admin, token, &tls.Config{})}
}

func newScene(t *testing.T, extra string, options ...chromedp.ExecAllocatorOption) *scene {
	t.Helper()
	tab, broker := chromium.Start(t, options...), startBroker(t)
	return &scene{tab, t, broker, startNode(t, broker, extra)}
}

// run runs a subtest in the same scene, since a browser is slow to start.
func (s *scene) run(name string, test func(*scene)) {
	s.t.Run(name, func(t *testing.T) { test(&scene{s.For(t), t, s.broker, s.node}) })
}

// load opens an address afresh, as a new visitor does.
func (s *scene) load(address string) {
	s.t.Helper()
	s.Do(chromedp.Navigate("about:blank"), chromedp.Navigate(address))
}

func (s *scene) logIn() {
	s.t.Helper()
	s.load(api.PageURL(s.api.Base, s.api.Token))
	s.AwaitText("#tiles", "Held sessions")
}

// visit goes to a place within the open console.
func (s *scene) visit(place string) {
	s.t.Helper()
	s.Await(fmt.Sprintf("location.hash = %q", place))
	view, _, _ := strings.Cut(strings.TrimPrefix(place, "view="), "&")
	s.AwaitText("#view-"+view, "")
}

func placeOf(clientID string) string {
	return "view=client&id=" + strings.ReplaceAll(url.QueryEscape(clientID), "+", "%20")
}

func (s *scene) visitClient(clientID string) {
	s.t.Helper()
	s.visit(placeOf(clientID))
	s.AwaitText("#client-name", clientID)
}

// press works a control by keyboard, so every test that uses it shows that the keyboard suffices.
func (s *scene) press(selector, text string) {
	s.t.Helper()
	s.Await(fmt.Sprintf("((e) => { e.focus(); return e === document.activeElement })(%s)", chromium.Find(selector, text)))
	s.Do(chromedp.KeyEvent("\r"))
}

// confirm agrees to the question in the dialog.
func (s *scene) confirm(question string) {
	s.t.Helper()
	s.AwaitText("#confirm-question", question)
	s.press("#confirm-yes", "")
	s.Await(`!document.querySelector("dialog[open]")`)
}

// typeInto replaces the text of a form's field. A final \r presses Enter.
func (s *scene) typeInto(form, keys string) {
	s.t.Helper()
	s.Await(fmt.Sprintf(`((e) => { e.focus(); e.select(); return e === document.activeElement })(document.querySelector("%s input"))`, form))
	// Each key takes three requests to the browser, so the text goes in at once.
	text, enter := strings.CutSuffix(keys, "\r")
	s.Await(fmt.Sprintf(`document.execCommand("insertText", false, %q)`, text))
	if enter {
		s.Do(chromedp.KeyEvent("\r"))
	}
}

// awaitRows waits until a table's rows begin with exactly these names.
func (s *scene) awaitRows(list string, names ...string) {
	s.t.Helper()
	s.Await(fmt.Sprintf(`document.querySelector("%[1]s").hasChildNodes() && [...document.querySelectorAll("%[1]s .lead .name")].map((e) => e.textContent).join("\n") === %[2]q`,
		list, strings.Join(names, "\n")))
}

func (s *scene) wantNo(selector, text string) {
	s.t.Helper()
	if found := chromium.Evaluate[string](s.Tab, chromium.Find(selector, text)+`?.outerHTML ?? ""`); found != "" {
		s.t.Errorf("the page has %.300s", found)
	}
}

// wantGoodLooks checks what is on screen, on a phone in the dark and on a desktop in the light.
func (s *scene) wantGoodLooks(name string) {
	s.t.Helper()
	for _, screen := range []struct {
		width  int64
		scheme string
	}{{chromium.Phone, "dark"}, {chromium.Desktop, "light"}} {
		s.Resize(screen.width)
		s.Prefer(screen.scheme)
		if cut := chromium.Evaluate[[]string](s.Tab, cutElements); len(cut) > 0 {
			s.t.Errorf("%s at %d px cuts off %q", name, screen.width, cut)
		}
		if faint := chromium.Evaluate[[]string](s.Tab, faintTexts); len(faint) > 0 {
			s.t.Errorf("%s in the %s has too little contrast in %q", name, screen.scheme, faint)
		}
		if *screenshots != "" {
			file := filepath.Join(*screenshots, fmt.Sprintf("%s-%d.png", name, screen.width))
			testbed.Must(s.t, os.WriteFile(file, chromium.Run(s.Tab, chromedp.FullScreenshot(100)), 0o600))
		}
	}
	if slip := chromium.Evaluate[string](s.Tab, `document.body.innerHTML.match(/.{0,80}(NaN|undefined|Infinity|\[object |>null|>false).{0,40}/)?.[0] ?? ""`); slip != "" {
		s.t.Errorf("%s shows a raw value in %s", name, slip)
	}
}

func (s *scene) deadLetters() []api.DeadLetter {
	s.t.Helper()
	items, err := api.List[api.DeadLetter](s.t.Context(), s.api, "dead-letters", nil)
	testbed.Must(s.t, err)
	return items
}

func held(clientID string) packet.Connect    { return probe.Persistent(packet.V311, clientID) }
func relayed(clientID string) packet.Connect { return probe.Clean(packet.V311, clientID) }

func (s *scene) connect(connect packet.Connect) *testbed.Client {
	s.t.Helper()
	return testbed.Connect(s.t, s.wall.Addr, connect)
}

func (s *scene) admits(connect packet.Connect) bool {
	s.t.Helper()
	client := testbed.Dial(s.t, s.wall.Addr)
	_, err := client.Raw.Connect(connect)
	client.Raw.Disconnect()
	return err == nil
}

// park leaves a session whose device is away, with a backlog on the topic.
func (s *scene) park(clientID, topic string, backlog ...string) {
	s.t.Helper()
	device := s.connect(held(clientID))
	device.Subscribe(1, topic)
	device.Raw.Disconnect()
	s.awaitAway(clientID, 0)
	for _, payload := range backlog {
		s.broker.Inject(probe.Message(topic, 1, payload))
	}
	s.awaitAway(clientID, len(backlog))
}

func (s *scene) awaitAway(clientID string, backlog int) {
	s.t.Helper()
	testbed.Eventually(s.t, "the device to be away, with its backlog", func() bool {
		session, err := api.Call[api.Session](s.t.Context(), s.api, http.MethodGet, "sessions/inspect", url.Values{"client_id": {clientID}})
		testbed.Must(s.t, err)
		return session.Device == "away" && session.ToDevice.Messages == backlog
	})
}

// violate has a client closed for publishing to cam/#, whose wildcard is byte 8 of the frame.
func (s *scene) violate(clientID string) {
	s.t.Helper()
	client := s.connect(relayed(clientID))
	client.SendHex("30 07 0005 63616d2f23")
	client.ExpectClose()
}
