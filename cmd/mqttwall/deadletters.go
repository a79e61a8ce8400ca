package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
)

type deadLettersCmd struct {
	List   lettersListCmd   `cmd:"" default:"withargs" help:"List dead letters, without their payloads."`
	Export lettersExportCmd `cmd:"" help:"Print dead letters as JSON lines, with their payloads."`
	Retry  lettersRetryCmd  `cmd:"" help:"Queue dead letters for the broker again."`
	Delete lettersDeleteCmd `cmd:"" help:"Delete dead letters for good."`
}

type lettersListCmd struct {
	queryFlags
	matchFlag
}

func (c *lettersListCmd) Run(ctx context.Context) error {
	return list(ctx, &c.queryFlags, "dead-letters", c.params(), table[api.DeadLetter]{
		header: "ID,CLIENT ID,TOPIC,QOS,BYTES,CAUSE,TIME", empty: "No dead letters.",
		row: func(l api.DeadLetter) []string {
			return []string{l.ID, l.Exact(), l.Topic, fmt.Sprint(l.QoS), fmt.Sprint(l.Size), l.Cause, stamp(l.Time)}
		},
	})
}

type lettersExportCmd struct {
	adminFlags
	matchFlag
}

func (c *lettersExportCmd) Run(ctx context.Context) error {
	return c.export(ctx, "dead-letters/export", c.params())
}

// letterChoice picks dead letters for a change.
type letterChoice struct {
	queryFlags
	IDs   []string `arg:"" optional:"" name:"id" help:"Ids, as the list gives them."`
	Match string   `placeholder:"PATTERN" help:"Every dead letter of the client ids that match; * stands for any text."`
}

func (c *letterChoice) Validate() error {
	if (len(c.IDs) == 0) == (c.Match == "") {
		return errors.New("give either ids or --match")
	}
	return nil
}

// batches lists before anything changes, as a letter that is refused again comes back under a
// new id. A batch has one client's letters, so that one client's failure holds up no other.
func (c *letterChoice) batches(ctx context.Context, caller *api.Caller) (batches [][]api.DeadLetter, err error) {
	var letters []api.DeadLetter
	for _, id := range c.IDs {
		letters = append(letters, api.DeadLetter{ID: id})
	}
	if c.Match != "" {
		letters, err = api.List[api.DeadLetter](ctx, caller, "dead-letters", url.Values{"match": {c.Match}})
	}
	places := map[string]int{}
	for _, letter := range letters {
		if _, seen := places[letter.Exact()]; !seen {
			places[letter.Exact()], batches = len(batches), append(batches, nil)
		}
		place := places[letter.Exact()]
		batches[place] = append(batches[place], letter)
	}
	return batches, err
}

// lettersPerRequest keeps a request short, as each letter takes two commits.
const lettersPerRequest = 100

func (c *letterChoice) apply(ctx context.Context, path, done string) error {
	caller, err := c.connect()
	if err != nil {
		return err
	}
	batches, err := c.batches(ctx, caller)
	if err != nil {
		return err
	}
	var total api.Done
	var failed error
	for _, batch := range batches {
		err := applyToLetters(ctx, caller, path, batch, &total)
		if _, refused := errors.AsType[*api.Error](err); refused && c.Match != "" {
			fmt.Fprintf(os.Stderr, "mqttwall: %s: %v\n", logging.Cells(batch[0].Exact()), err)
			failed = exitStatus(1)
		} else if err != nil {
			return err
		}
	}
	if c.JSON {
		return errors.Join(printJSON(total), failed)
	}
	return errors.Join(say("%s %d.", done, total.Count), failed)
}

func applyToLetters(ctx context.Context, caller *api.Caller, path string, letters []api.DeadLetter, total *api.Done) error {
	for chunk := range slices.Chunk(letters, lettersPerRequest) {
		params := url.Values{}
		for _, letter := range chunk {
			params.Add("id", letter.ID)
		}
		done, err := api.Call[api.Done](ctx, caller, http.MethodPost, path, params)
		if err != nil {
			return err
		}
		total.Count += done.Count
	}
	return nil
}

type lettersRetryCmd struct{ letterChoice }

func (c *lettersRetryCmd) Run(ctx context.Context) error {
	return c.apply(ctx, "dead-letters/retry", "Queued")
}

type lettersDeleteCmd struct{ letterChoice }

func (c *lettersDeleteCmd) Run(ctx context.Context) error {
	return c.apply(ctx, "dead-letters/delete", "Deleted")
}
