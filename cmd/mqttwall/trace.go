package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
	"github.com/mqttwall/mqttwall/internal/observe/trace"
)

type traceCmd struct {
	adminFlags
	ClientID string `placeholder:"PATTERN" help:"Only these client ids, in this letter case; * stands for any text."`
	Topic    string `placeholder:"FILTER" help:"Only packets on topics that match this topic filter, and their answers."`
	Address  string `placeholder:"IP" help:"Only clients from this IP address or network."`
	Payloads bool   `help:"Show the first KiB of each payload."`
	JSON     bool   `help:"Print a JSON object on each line."`
}

func (c *traceCmd) Validate() error {
	if c.ClientID+c.Topic+c.Address == "" {
		return errors.New("give --client-id, --topic or --address; --client-id '*' is every client")
	}
	return nil
}

func (c *traceCmd) Run(ctx context.Context) error {
	caller, err := c.connect()
	if err != nil {
		return err
	}
	params := url.Values{"client_id": {c.ClientID}, "topic": {c.Topic}, "address": {c.Address}, "payloads": {strconv.FormatBool(c.Payloads)}}
	following, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	silence := time.AfterFunc(silenceLimit, func() { stop(errSilent) })
	err = api.Follow(following, caller, "trace", params, func(line *trace.Line) error {
		silence.Stop() // a pager may keep the line waiting
		defer silence.Reset(silenceLimit)
		return c.print(line)
	})
	if ctx.Err() != nil {
		return nil // Ctrl-C is how a trace ends
	}
	return cmp.Or(context.Cause(following), err)
}

func (c *traceCmd) print(line *trace.Line) error {
	switch {
	case line.Kind == trace.LineAlive:
		return nil
	case c.JSON:
		return json.NewEncoder(logging.Escaping(os.Stdout)).Encode(line)
	case line.Kind == trace.LineStarted:
		_, err := fmt.Fprintln(os.Stderr, line.Summary, "Press Ctrl-C to end it.")
		return err
	}
	way, who := "", line.ClientID
	if line.From != "" {
		way = line.From + " > " + line.To
	}
	if line.SharedLink {
		who = "(shared link)"
	} else {
		who = logging.Cells(who)
	}
	return say("%s  %s  %-17s  %-6s  %s", line.Time.Format("15:04:05.000Z07:00"), who, way, line.Verdict, logging.Printable(line.Summary))
}
