// Package chromium gives a test a headless browser that reaches only loopback.
package chromium

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/mqttwall/mqttwall/internal/test/rig"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// The widths of screens, in CSS pixels.
const (
	Desktop = 1280
	Phone   = 390
)

// Tab is a browser's tab whose failures fail the test, as does any error of a page's script.
type Tab struct {
	t   testing.TB
	ctx context.Context
}

const onlyLoopback = "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"

// Resolve is an option of Start that lets one host name lead to loopback.
func Resolve(name string) chromedp.ExecAllocatorOption {
	return chromedp.Flag("host-resolver-rules", "MAP "+name+" 127.0.0.1, "+onlyLoopback)
}

// Start runs Chromium until the test ends, or skips the test as testbed.Need does.
func Start(t testing.TB, extra ...chromedp.ExecAllocatorOption) *Tab {
	t.Helper()
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(testbed.Need(t, "chromium")), chromedp.DisableGPU, chromedp.WSURLReadTimeout(2 * testbed.Patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", onlyLoopback),
	}, extra)
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	// The browser lives as long as the context of its first action, so that one has no deadline.
	testbed.Must(t, chromedp.Do(ctx))
	tab := &Tab{t, ctx}
	tab.Resize(Desktop)
	tab.failOnScriptErrors()
	return tab
}

func (tab *Tab) failOnScriptErrors() {
	var mu sync.Mutex
	var problems []string
	messages := chromedp.Console(tab.ctx)
	go func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			// Failed requests are the test's own doing.
			if message.Source != "network" && (message.Type == "error" || message.Type == chromedp.ConsoleException) {
				mu.Lock()
				problems = append(problems, fmt.Sprintf("%s:%d: %s", message.URL, message.Line+1, message.Text))
				mu.Unlock()
			}
		}
	}()
	tab.t.Cleanup(func() {
		mu.Lock()
		defer mu.Unlock()
		if len(problems) > 0 {
			tab.t.Errorf("the browser has reported %q", problems)
		}
	})
}

// For returns the same tab for a subtest.
func (tab *Tab) For(t testing.TB) *Tab { return &Tab{t, tab.ctx} }

// Do runs steps.
func (tab *Tab) Do(steps ...chromedp.Action[chromedp.Void]) {
	tab.t.Helper()
	Run(tab, chromedp.Steps(steps...))
}

// Run runs an action that has a result.
func Run[T any](tab *Tab, action chromedp.Action[T]) T {
	tab.t.Helper()
	ctx, cancel := context.WithTimeout(tab.ctx, testbed.Patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	testbed.Must(tab.t, err)
	return value
}

// Evaluate returns the value of a script.
func Evaluate[T any](tab *Tab, script string) T {
	tab.t.Helper()
	return Run(tab, chromedp.Evaluate[T](script))
}

// Await waits until a script's value is true. The script may fail before that, as while a page loads.
func (tab *Tab) Await(condition string) {
	tab.t.Helper()
	var err error
	if !rig.Poll(context.Background(), func() (holds bool) {
		holds, err = chromedp.Run(tab.ctx, chromedp.Evaluate[bool]("Boolean("+condition+")"))
		return holds
	}) {
		tab.t.Fatalf("waited in vain for %.500s (error: %v); the page reads:\n%.4000s", condition, err, Evaluate[string](tab, "document.body.innerText"))
	}
}

// Find returns a script for the first visible element that has the text.
func Find(selector, text string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%q)].find((e) => e.checkVisibility() && e.textContent.includes(%q))`, selector, text)
}

// AwaitText waits until a visible element has the text.
func (tab *Tab) AwaitText(selector, text string) {
	tab.t.Helper()
	tab.Await(Find(selector, text))
}

// Resize sets the width of the screen.
func (tab *Tab) Resize(width int64) {
	tab.t.Helper()
	tab.Do(chromedp.EmulateViewport(width, 900))
}

// Prefer sets the colour scheme, "light" or "dark".
func (tab *Tab) Prefer(scheme string) {
	tab.t.Helper()
	_, err := chromedp.Call(tab.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	testbed.Must(tab.t, err)
}
