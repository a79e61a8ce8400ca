package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
)

type sessionsCmd struct {
	List     sessionsListCmd     `cmd:"" default:"withargs" help:"List the held sessions of all nodes."`
	Inspect  sessionsInspectCmd  `cmd:"" help:"Show one session, with its subscriptions."`
	Export   sessionsExportCmd   `cmd:"" help:"Print a session's queued messages as JSON lines."`
	Reassign sessionsReassignCmd `cmd:"" help:"Give a session, backlog and all, to another user name or certificate."`
	Move     sessionsMoveCmd     `cmd:"" help:"Take sessions to another upstream, with their queues and subscriptions."`
	Release  sessionsReleaseCmd  `cmd:"" help:"Let sessions drain and leave them to the broker, and report what remains."`
	Purge    sessionsPurgeCmd    `cmd:"" help:"End a session and drop its backlog. What it owes the broker is still delivered."`
}

type sessionArg struct {
	ClientID string `arg:"" help:"The session's client id."`
}

func (a sessionArg) params() url.Values { return url.Values{"client_id": {a.ClientID}} }

// sessionChoice names the sessions that a command changes.
type sessionChoice struct {
	ClientID *string `arg:"" optional:"" help:"One session's client id."`
	Match    *string `placeholder:"PATTERN" help:"The sessions whose client ids match; * stands for any text."`
	All      bool    `help:"Every session."`
}

// check refuses an empty client id or pattern, as an unset variable in a script must not widen a change.
func (c *sessionChoice) check(optional bool) error {
	given := len(slices.DeleteFunc([]bool{c.ClientID != nil, c.Match != nil, c.All}, func(given bool) bool { return !given }))
	empty := c.ClientID != nil && *c.ClientID == "" || c.Match != nil && *c.Match == ""
	if empty || given > 1 || given == 0 && !optional {
		return errors.New("give one of a client id, --match and --all")
	}
	return nil
}

func (c *sessionChoice) params() url.Values {
	switch {
	case c.ClientID != nil:
		return url.Values{"client_id": {*c.ClientID}}
	case c.Match != nil:
		return url.Values{"match": {*c.Match}}
	}
	return url.Values{"match": {"*"}}
}

type sessionsListCmd struct {
	queryFlags
	matchFlag
	Upstream string `placeholder:"UPSTREAM" help:"Only the sessions of this upstream, which may be gone from the config."`
}

func (c *sessionsListCmd) Run(ctx context.Context) error {
	params := c.params()
	if c.Upstream != "" {
		params.Set("upstream", c.Upstream)
	}
	return list(ctx, &c.queryFlags, "sessions", params, table[api.Session]{
		header: "CLIENT ID,USER,UPSTREAM,DEVICE,LINK,TO DEVICE,TO BROKER,RELEASE WAITS FOR,NODE", empty: "No sessions.",
		row: func(s api.Session) []string {
			return []string{
				s.Exact(), s.Username, s.Upstream, s.Device, linkOf(&s),
				fmt.Sprint(s.ToDevice.Messages), fmt.Sprint(s.ToBroker.Messages), s.WaitsFor, s.Node,
			}
		},
	})
}

func linkOf(s *api.Session) string {
	state := s.Link
	if s.Paused != "" {
		state = "paused:" + s.Paused
	}
	if s.SharedLink {
		// A session of another node has no state here.
		return strings.TrimSuffix("shared:"+state, ":")
	}
	return state
}

type sessionsInspectCmd struct {
	queryFlags
	sessionArg
}

func (c *sessionsInspectCmd) Run(ctx context.Context) error {
	return ask(ctx, &c.queryFlags, http.MethodGet, "sessions/inspect", c.params(), func(s api.SessionDetail) error {
		w := newColumns()
		for _, field := range [][2]string{
			{"client id", s.Exact()}, {"user", s.Username}, {"certificate", s.Subject}, {"fingerprint", s.Fingerprint},
			{"version", s.Version}, {"listener", s.Listener}, {"upstream", s.Upstream}, {"node", s.Node},
			{"device", s.Device}, {"away since", stamp(s.AwaySince)}, {"link", linkOf(&s.Session)},
			{"has a will", fmt.Sprint(s.HasWill)}, {"release waits for", s.WaitsFor},
		} {
			if field[1] != "" {
				fmt.Fprintf(w, "%s\t%s\n", field[0], logging.Cells(field[1]))
			}
		}
		writeQueues(w, s.ToDevice, s.ToBroker)
		for _, f := range s.Filters {
			fmt.Fprintf(w, "subscription\t%s (QoS %d)\n", logging.Cells(f.Filter), f.QoS)
		}
		return w.Flush()
	})
}

func writeQueues(w io.Writer, toDevice, toBroker api.Queue) {
	fmt.Fprintf(w, "to device\t%s\nto broker\t%s\n", describeQueue(toDevice), describeQueue(toBroker))
}

func describeQueue(q api.Queue) string {
	if q.Messages == 0 {
		return "empty"
	}
	return fmt.Sprintf("%d queued, %d of them in flight, %s, oldest from %s", q.Messages, q.InFlight, humanize.IBytes(uint64(q.Bytes)), stamp(q.Oldest))
}

type sessionsExportCmd struct {
	adminFlags
	sessionArg
}

func (c *sessionsExportCmd) Run(ctx context.Context) error {
	return c.export(ctx, "sessions/export", c.params())
}

func (f *adminFlags) export(ctx context.Context, path string, params url.Values) error {
	caller, err := f.connect()
	if err != nil {
		return err
	}
	return caller.Stream(ctx, path, params, os.Stdout)
}

type sessionsReassignCmd struct {
	queryFlags
	sessionArg
	Username string `required:"" placeholder:"NAME" help:"The new owner's user name; empty for none."`
	Subject  string `placeholder:"SUBJECT" help:"The subject of the new owner's certificate, if it has one."`
}

func (c *sessionsReassignCmd) Run(ctx context.Context) error {
	params := url.Values{"client_id": {c.ClientID}, "username": {c.Username}, "certificate_subject": {c.Subject}}
	return c.change(ctx, "sessions/reassign", params, "Reassigned. The link stays down until the new owner has logged in.")
}

type sessionsPurgeCmd struct {
	queryFlags
	sessionArg
}

func (c *sessionsPurgeCmd) Run(ctx context.Context) error {
	return c.change(ctx, "sessions/purge", c.params(), "Purged.")
}
