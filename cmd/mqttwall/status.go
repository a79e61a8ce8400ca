package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
)

type statusCmd struct {
	queryFlags
	Page bool `help:"Print only the address of the console, with the token in it."`
}

func (c *statusCmd) Run(ctx context.Context) error {
	caller, err := c.connect()
	if err != nil {
		return err
	}
	status, err := askStatus(ctx, caller)
	if err == nil && !c.Page {
		status, err = awaitProbes(ctx, caller, status)
	}
	switch {
	case err != nil:
		return err
	case c.Page:
		return say("%s", api.PageURL(caller.Base, caller.Token))
	case c.JSON:
		err = printJSON(status)
	default:
		err = printStatus(&status, caller.Base)
	}
	if err == nil && (status.Problem != "" || slices.ContainsFunc(status.Warnings, isOwnWarning)) {
		return exitStatus(1)
	}
	return err
}

// silenceLimit is how long a node may take to give a sign of life, before it is taken for frozen.
const silenceLimit = 15 * time.Second

var errSilent = fmt.Errorf("the node has not answered for %v", silenceLimit)

func askStatus(ctx context.Context, caller *api.Caller) (api.Status, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, silenceLimit, errSilent)
	defer cancel()
	return api.Call[api.Status](ctx, caller, http.MethodGet, "status", nil)
}

// isOwnWarning leaves out a broker that is down. The exit status serves as a health check, and a node
// must not be restarted for an outage that it is there to bridge.
func isOwnWarning(warning string) bool { return !strings.HasPrefix(warning, api.BrokerWarning) }

// awaitProbes asks again while an address that counts as up is being probed, as a frozen broker
// takes seconds to fail.
func awaitProbes(ctx context.Context, caller *api.Caller, status api.Status) (_ api.Status, err error) {
	const patience, pause = 10 * time.Second, 500 * time.Millisecond
	inDoubt := func(a api.Address) bool { return a.Up && a.Probing }
	for began := time.Now(); err == nil && slices.ContainsFunc(status.Upstreams, inDoubt) && time.Since(began) < patience; {
		time.Sleep(pause)
		status, err = askStatus(ctx, caller)
	}
	return status, err
}

func writeHealth(w io.Writer, s *api.Status) {
	switch {
	case s.Problem != "":
		fmt.Fprintf(w, "ready\tno: %s\n", logging.Printable(strings.ReplaceAll(s.Problem, "\n", "; ")))
	case len(s.Warnings) > 0:
		fmt.Fprintln(w, "ready\tyes, with warnings")
	default:
		fmt.Fprintln(w, "ready\tyes")
	}
	for _, warning := range s.Warnings {
		fmt.Fprintf(w, "warning\t%s\n", logging.Printable(warning))
	}
	for _, line := range s.Stranded.Lines() {
		fmt.Fprintf(w, "stranded\t%s\n", line)
	}
}

func writeSharedLink(w io.Writer, link api.SharedLink) {
	fmt.Fprintf(w, "shared link\t%s is %s: sessions %d, connections %d\n", logging.Cells(link.Upstream), link.State, link.Sessions, link.Connections)
	var topics []string
	for _, topic := range link.Topics {
		topics = append(topics, logging.Cells(topic))
	}
	fmt.Fprintf(w, "  topics\t%s\n", strings.Join(topics, ", "))
	if link.Problem != "" {
		fmt.Fprintf(w, "  problem\t%s\n", logging.Printable(link.Problem))
	}
}

func printStatus(s *api.Status, base string) error {
	w := newColumns()
	writeHealth(w, s)
	if s.Shared {
		fmt.Fprintf(w, "node\t%s, on PostgreSQL\n", logging.Cells(s.Node))
	}
	fmt.Fprintf(w, "started\t%s\nmode\t%s\nhold\t%s\n", stamp(s.Started), s.Mode, s.Hold)
	fmt.Fprintf(w, "clients\t%d relayed, %d held\n", s.Relayed, s.Held)
	fmt.Fprintf(w, "sessions\t%d, of which %d away and %d being released\n", s.Sessions, s.Away, s.Releasing)
	fmt.Fprintf(w, "links\t%d up, %d restoring, %d down, %d paused\n", s.Links["up"], s.Links["restoring"], s.Links["down"], s.Links["paused"])
	for _, reason := range slices.Sorted(maps.Keys(s.Paused)) {
		fmt.Fprintf(w, "paused\t%d for %s\n", s.Paused[reason], logging.Cells(reason))
	}
	writeQueues(w, s.ToDevice, s.ToBroker)
	if d := s.Dropped; d.Messages > 0 {
		fmt.Fprintf(w, "dropped\t%d in the last hour, the last at %s\n", d.Messages, stamp(d.Last))
	}
	for _, a := range s.Upstreams {
		health := "up"
		if !a.Up {
			health = fmt.Sprintf("down since %s: %s", stamp(a.Since), logging.Printable(a.Problem))
		}
		fmt.Fprintf(w, "upstream\t%s at %s is %s\n", logging.Cells(a.Upstream), a.URL, health)
	}
	for _, link := range s.SharedLinks {
		writeSharedLink(w, link)
	}
	for _, c := range s.Certificates {
		fmt.Fprintf(w, "certificate\t%s (%s) on %s expires %s\n", logging.Cells(strings.Join(c.Names, ",")), c.KeyType, c.Listener, stamp(c.NotAfter))
	}
	fmt.Fprintf(w, "status page\t%s/ (--page adds the token)\n", base)
	return w.Flush()
}
