package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
)

type sessionsMoveCmd struct {
	queryFlags
	sessionChoice
	From *string `placeholder:"UPSTREAM" help:"Only the sessions of this upstream, which may be gone from the config. Alone, it takes them all."`
	To   string  `required:"" placeholder:"UPSTREAM" help:"The name of the upstream that gets them."`
}

func (c *sessionsMoveCmd) Validate() error { return c.check(c.From != nil) }

func (c *sessionsMoveCmd) Run(ctx context.Context) error {
	caller, err := c.connect()
	if err != nil {
		return err
	}
	params := c.params()
	params.Set("to", c.To)
	if c.From != nil {
		params.Set("from", *c.From)
	}
	total := api.Move{Damaged: []api.Name{}}
	err = api.Walk(params, func(params url.Values) (string, error) {
		page, err := api.Call[api.Move](ctx, caller, http.MethodPost, "sessions/move", params)
		total.Moved += page.Moved
		total.AlreadyThere += page.AlreadyThere
		total.RoutedElsewhere += page.RoutedElsewhere
		total.UnknownFrom = page.UnknownFrom
		total.Damaged = append(total.Damaged, page.Damaged...)
		return page.Next, err
	})
	if failure, ok := errors.AsType[*api.Error](err); ok && failure.Status == http.StatusServiceUnavailable || err != nil && total.Moved > 0 {
		return fmt.Errorf("%w; some sessions may have moved, and running this again moves the rest", err)
	}
	if err != nil {
		return err
	}
	c.warn(&total)
	if err := c.report(&total); err != nil || len(total.Damaged) == 0 {
		return err
	}
	return exitStatus(1)
}

func (c *sessionsMoveCmd) warn(total *api.Move) {
	if total.UnknownFrom && matched(total) == 0 {
		fmt.Fprintf(os.Stderr, "mqttwall: warning: no session matches, and the config has no upstream %q\n", *c.From)
	}
	if total.RoutedElsewhere > 0 {
		fmt.Fprintf(os.Stderr, "mqttwall: warning: the routes send %d of these clients to another upstream, where their next session would begin; add a [[route]] to %q for them\n", total.RoutedElsewhere, c.To)
	}
	for _, name := range total.Damaged {
		fmt.Fprintf(os.Stderr, "mqttwall: the session of %s is damaged, and cannot be moved\n", logging.Cells(name.Exact()))
	}
}

func (c *sessionsMoveCmd) report(total *api.Move) error {
	switch {
	case c.JSON:
		return printJSON(total)
	case matched(total) == 0:
		return say("No session matches.")
	case total.AlreadyThere > 0:
		return say("Moved %d to %s, which had %d already.", total.Moved, logging.Cells(c.To), total.AlreadyThere)
	}
	return say("Moved %d to %s.", total.Moved, logging.Cells(c.To))
}

func matched(m *api.Move) int { return m.Moved + m.AlreadyThere + len(m.Damaged) }
