package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
)

type clientsCmd struct {
	List    clientsListCmd    `cmd:"" default:"withargs" help:"List the clients that are connected to this node."`
	Search  clientsSearchCmd  `cmd:"" help:"Find clients, connected or not, by any part of their id."`
	History clientsHistoryCmd `cmd:"" help:"Show what has happened to a client, on all nodes."`
	Kick    clientsKickCmd    `cmd:"" help:"End a client's connection. It may come back; see blocks."`
}

type clientsListCmd struct {
	queryFlags
	matchFlag
}

func (c *clientsListCmd) Run(ctx context.Context) error {
	return list(ctx, &c.queryFlags, "clients", c.params(), table[api.Client]{
		header: "CLIENT ID,USER,ADDRESS,LISTENER,UPSTREAM,VERSION,PATH,SINCE,SERIAL", empty: "No clients.",
		row: func(c api.Client) []string {
			return []string{c.Exact(), c.Username, c.Remote.String(), c.Listener, c.Upstream, c.Version, c.Path, stamp(c.Since), fmt.Sprint(c.Serial)}
		},
	})
}

type clientsSearchCmd struct {
	queryFlags
	Text string `arg:"" help:"Part of a client id. Letter case and spaces do not count, and * stands for any text."`
}

func (c *clientsSearchCmd) Run(ctx context.Context) error {
	return ask(ctx, &c.queryFlags, http.MethodGet, "clients/search", url.Values{"q": {c.Text}}, func(found api.Search) error {
		err := table[api.Found]{
			header: "CLIENT ID,USER,STATE,PATH,ADDRESS,LAST SEEN,NODE", empty: "No client matches.",
			row: func(f api.Found) []string {
				address := ""
				if f.Remote.IsValid() {
					address = f.Remote.String()
				}
				if f.Blocked {
					f.State += ",blocked"
				}
				return []string{f.Exact(), f.Username, f.State, f.Path, address, stamp(f.LastSeen), f.Node}
			},
		}.print(found.Items)
		if err == nil && found.More {
			return say("More may match; type more of the id.")
		}
		return err
	})
}

type clientsHistoryCmd struct {
	queryFlags
	ClientID string `arg:"" help:"The client id."`
}

func (c *clientsHistoryCmd) Run(ctx context.Context) error {
	return ask(ctx, &c.queryFlags, http.MethodGet, "clients/history", url.Values{"client_id": {c.ClientID}}, printHistory)
}

func printHistory(history api.History) error {
	if len(history.Events) == 0 {
		return say("The history has nothing under exactly this client id. Try mqttwall clients search.")
	}
	w := newColumns()
	for _, e := range history.Events {
		columns := []string{e.Time.Format(logging.TimeFormat), string(e.Kind), logging.Printable(e.Summary)}
		if e.Node != "" {
			columns = slices.Insert(columns, 1, logging.Cells(e.Node))
		}
		fmt.Fprint(w, strings.Join(columns, "\t"))
		switch {
		case e.Count > 1 && !e.Last.IsZero():
			fmt.Fprintf(w, " [%d times, until %s]", e.Count, stamp(e.Last))
		case e.Count > 1:
			fmt.Fprintf(w, " [%d times]", e.Count)
		}
		fmt.Fprintln(w)
	}
	return w.Flush()
}

type clientsKickCmd struct {
	queryFlags
	ClientID string `arg:"" optional:"" help:"The client id."`
	Serial   string `placeholder:"N" help:"The connection's serial number, in place of a client id."`
}

func (c *clientsKickCmd) Validate() error {
	if (c.ClientID == "") == (c.Serial == "") {
		return errors.New("give either a client id or --serial")
	}
	return nil
}

func (c *clientsKickCmd) Run(ctx context.Context) error {
	return c.change(ctx, "clients/kick", url.Values{"client_id": {c.ClientID}, "serial": {c.Serial}}, "Kicked.")
}
