package operate_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

type browser struct {
	t   testing.TB
	ctx context.Context

	mu       sync.Mutex
	problems []string
}

func startBrowser(t testing.TB) *browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testbed.Need(t, "chromium")), chromedp.DisableGPU, chromedp.WSURLReadTimeout(2*testbed.Patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := &browser{t: t, ctx: ctx}
	b.do(chromedp.EmulateViewport(1280, 900))
	console := chromedp.Console(ctx)
	go func() {
		for message, err := range console {
			if err != nil {
				return
			}
			// Failed requests are the test's own doing.
			if message.Source != "network" && (message.Type == "error" || message.Type == chromedp.ConsoleException) {
				b.mu.Lock()
				b.problems = append(b.problems, message.Text)
				b.mu.Unlock()
			}
		}
	}()
	t.Cleanup(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if len(b.problems) > 0 {
			t.Errorf("the console has %q", b.problems)
		}
	})
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	testbed.Must(b.t, chromedp.Do(b.ctx, steps...))
}

func evaluate[T any](b *browser, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	testbed.Must(b.t, err)
	return value
}

func (b *browser) await(condition string) {
	b.t.Helper()
	testbed.Eventually(b.t, condition, func() bool { return evaluate[bool](b, "Boolean("+condition+")") })
}

// awaitText waits until a visible element has the text.
func (b *browser) awaitText(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`[...document.querySelectorAll(%q)].some((e) => e.checkVisibility() && e.textContent.includes(%q))`, selector, text))
}

func (b *browser) prefer(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	testbed.Must(b.t, err)
}

func TestStatusPage(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	n := startNode(t, startBroker(t), fmt.Sprintf("[[listener]]\nurl = \"mqtts://%s\"\ntls = { local_ca = true }", testbed.Addr(t)))
	const markup = `<img src=x onerror="window.ran=1"></td><script>window.ran=1</script>&amp;'`
	n.park(persistent(markup), "t", "one", "two")
	for i := range 30 {
		n.park(persistent(fmt.Sprintf("meter-%02d", i)), "none")
	}
	n.violate("x" + markup)

	b.do(chromedp.Navigate(n.api.Base), chromedp.SendKeys("#token", "not-the-right-token\r"))
	b.awaitText("#problem", "not accepted")
	b.do(chromedp.SendKeys("#token", n.api.Token+"\r"))
	b.awaitText("#sessions tbody tr:first-child", markup)
	b.awaitText("#violations", "x"+markup)
	b.awaitText("#violations mark", "80")
	b.awaitText("#offenders", "x"+markup)
	b.awaitText("#upstreams", n.broker.Addr())
	b.awaitText("#certificates", "local_ca")
	b.await(`!sharing.checkVisibility()`)
	b.await(`!window.ran && !document.querySelector("main img, main script")`)
	b.await(`document.querySelectorAll(".chart .curve").length === 4 && !/NaN|undefined|Infinity/.test(board.innerHTML)`)
	b.await(`performance.getEntriesByType("resource").every((r) => r.name.startsWith(location.origin))`)

	// It follows by itself, and shows what is invisible.
	n.violate("late\u202ecomer")
	b.awaitText("#violations", `late\u{202e}comer`)
	b.await(`[...faults.querySelector(".bad .curve").points].some((p) => p.y < faults.querySelector(".grid").y1.baseVal.value)`)

	b.do(chromedp.Click("#all"))
	b.awaitText("#sessions", "meter-23")
	b.do(chromedp.Click("#next"))
	b.awaitText("#sessions tbody tr:first-child", "meter-24")
	b.do(chromedp.SendKeys("#filter", "r-07"))
	b.await(`sessions.querySelectorAll("tbody tr").length === 1 && sessions.textContent.includes("meter-07")`)

	const background = "getComputedStyle(document.body).backgroundColor"
	b.prefer("light")
	light := evaluate[string](b, background)
	b.prefer("dark")
	b.await(fmt.Sprintf("%s !== %q", background, light))

	b.do(chromedp.Reload())
	b.awaitText("#badges", "enforce")
	b.do(chromedp.Click("#logout"))
	b.awaitText("#login", "Admin token")
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(strings.TrimSpace(n.run("status", "--page"))))
	b.awaitText("#badges", "enforce")
	b.await(`location.hash === ""`)

	n.Stop()
	b.awaitText("#problem", "No answer")
	n.Start()
	b.await(`problem.hidden`)
}

func TestPageAllowsNothingForeign(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "")
	response, err := http.Get(n.api.Base)
	testbed.Must(t, err)
	defer response.Body.Close()
	policy := response.Header.Get("Content-Security-Policy")
	wantMatch(t, policy, `^default-src 'none';( [a-z-]+ '(none|self|script)';?)+$`)
	wantMatch(t, policy, `frame-ancestors 'none'`)
}
