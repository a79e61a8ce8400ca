package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
	"github.com/mqttwall/mqttwall/internal/wait"
)

type sessionsReleaseCmd struct {
	queryFlags
	sessionChoice
	Wait config.Duration `placeholder:"DURATION" help:"Wait this long, such as 10m, for them to drain, and exit with 1 if any remains."`
}

func (c *sessionsReleaseCmd) Validate() error { return c.check(false) }

func (c *sessionsReleaseCmd) Run(ctx context.Context) error {
	caller, err := c.connect()
	if err != nil {
		return err
	}
	total := api.Release{Shared: map[string]int{}}
	err = api.Walk(c.params(), func(params url.Values) (string, error) {
		page, err := api.Call[api.Release](ctx, caller, http.MethodPost, "sessions/release", params)
		total.Matched, total.HeldAgain = total.Matched+page.Matched, total.HeldAgain+page.HeldAgain
		for upstream, n := range page.Shared {
			total.Shared[upstream] += n
		}
		return page.Next, err
	})
	if err != nil {
		return err
	}
	c.warn(&total)
	if total.Items, err = c.await(ctx, caller, total.Shared); err != nil {
		return err
	}
	overdue := c.Wait > 0 && len(total.Items) > 0
	if err := c.report(&total); err != nil || !overdue && len(total.Shared) == 0 {
		return err
	}
	return exitStatus(1)
}

func (c *sessionsReleaseCmd) warn(total *api.Release) {
	if total.HeldAgain > 0 {
		fmt.Fprintf(os.Stderr, "mqttwall: warning: the config still holds %d of these clients, and will hold them again when they next connect; set hold = \"none\" for them\n", total.HeldAgain)
	}
	for _, upstream := range slices.Sorted(maps.Keys(total.Shared)) {
		fmt.Fprintf(os.Stderr, "mqttwall: %d of these sessions cannot be released: the upstream %s has a shared link, so the broker has no session to leave them to; set links = \"own\" first\n",
			total.Shared[upstream], logging.Cells(upstream))
	}
}

// await returns what remains when the time is up. It waits for no session of the upstreams in refused.
func (c *sessionsReleaseCmd) await(ctx context.Context, caller *api.Caller, refused map[string]int) ([]api.Session, error) {
	deadline := time.Now().Add(c.Wait.Std())
	for pause, shown := 50*time.Millisecond, 0; ; pause = min(2*pause, 2*time.Second) {
		remaining, err := c.remaining(ctx, caller)
		remaining = slices.DeleteFunc(remaining, func(s api.Session) bool { return refused[s.Upstream] > 0 })
		if err != nil || len(remaining) == 0 || !time.Now().Before(deadline) {
			return remaining, err
		}
		if len(remaining) != shown {
			shown = len(remaining)
			fmt.Fprintf(os.Stderr, "waiting for %d to drain\n", shown)
		}
		if !wait.For(ctx, min(pause, time.Until(deadline))) {
			return nil, errors.New("stopped waiting; the sessions go on draining")
		}
	}
}

func (c *sessionsReleaseCmd) remaining(ctx context.Context, caller *api.Caller) (sessions []api.Session, err error) {
	if c.ClientID == nil {
		sessions, err = api.List[api.Session](ctx, caller, "sessions", c.params())
	} else {
		sessions = make([]api.Session, 1)
		sessions[0], err = api.Call[api.Session](ctx, caller, http.MethodGet, "sessions/inspect", c.params())
		if failure, ok := errors.AsType[*api.Error](err); ok && failure.Status == http.StatusNotFound {
			err = nil
		}
	}
	// One that waits for nothing is over, or the new session of a client that came back.
	return slices.DeleteFunc(sessions, func(s api.Session) bool { return s.WaitsFor == "" }), err
}

func (c *sessionsReleaseCmd) report(total *api.Release) error {
	if c.JSON {
		return printJSON(total)
	}
	if total.Matched == 0 {
		return say("No session matches.")
	}
	refused, empty := 0, "Nothing remains."
	for _, n := range total.Shared {
		refused += n
	}
	if refused > 0 {
		empty = fmt.Sprintf("Nothing is draining, and a shared link keeps %d.", refused)
	}
	fmt.Printf("Released %d of %d.\n", max(total.Matched-refused-len(total.Items), 0), total.Matched)
	return table[api.Session]{
		header: "STILL DRAINING,TO DEVICE,TO BROKER,WAITS FOR,AWAY SINCE", empty: empty,
		row: func(s api.Session) []string {
			return []string{s.Exact(), fmt.Sprint(s.ToDevice.Messages), fmt.Sprint(s.ToBroker.Messages), s.WaitsFor, stamp(s.AwaySince)}
		},
	}.print(total.Items)
}
