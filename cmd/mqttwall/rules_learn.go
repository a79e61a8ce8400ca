package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/gate/learn"
)

type rulesLearnCmd struct {
	adminFlags
	Node      []string `sep:"none" placeholder:"URL[=TOKEN_FILE]" help:"The admin server of a further node, and its token file if that is another. Repeat the flag for more."`
	PerClient bool     `xor:"reset" help:"Print a rule for each client where topics differ between clients and no placeholder fits."`
	Reset     bool     `xor:"reset" help:"Have the nodes forget what they have learned, and print no rules."`
}

func (c *rulesLearnCmd) Run(ctx context.Context) error {
	nodes, err := c.connectAll()
	if err != nil {
		return err
	}
	if c.Reset {
		return resetLearned(ctx, nodes)
	}
	summaries := make([]learn.Summary, len(nodes))
	for i, node := range nodes {
		if summaries[i], err = fetchLearned(ctx, node); err != nil {
			return fmt.Errorf("%s: %w", node.Base, err)
		}
	}
	if !slices.ContainsFunc(summaries, func(s learn.Summary) bool { return len(s.Clients) > 0 }) {
		if slices.ContainsFunc(summaries, func(s learn.Summary) bool { return s.Learning }) {
			return errors.New("learning is on, but no client has been accepted since it began")
		}
		return errors.New("learning is off; set learn = true under [policy], reload, and let the clients run")
	}
	proposal, err := learn.Propose(summaries, c.PerClient)
	if err != nil {
		return err
	}
	return proposal.Print(os.Stdout)
}

// connectAll returns each node once, so that every host of a cluster can run the same command.
func (c *rulesLearnCmd) connectAll() ([]*api.Caller, error) {
	first, err := c.connect()
	if err != nil {
		return nil, err
	}
	nodes := []*api.Caller{first}
	for _, given := range c.Node {
		flags := c.adminFlags
		url, tokenFile, hasOwnToken := strings.Cut(given, "=")
		if flags.URL = url; hasOwnToken {
			flags.TokenFile = tokenFile
		}
		if url == "" {
			return nil, errors.New("--node needs an address such as http://127.0.0.1:9883")
		}
		node, err := flags.connect()
		if err != nil {
			return nil, fmt.Errorf("--node %s: %w", url, err)
		}
		if !slices.ContainsFunc(nodes, func(known *api.Caller) bool { return known.Base == node.Base }) {
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}

func fetchLearned(ctx context.Context, node *api.Caller) (learn.Summary, error) {
	var lines bytes.Buffer
	if err := node.Stream(ctx, "learned", nil, &lines); err != nil {
		return learn.Summary{}, err
	}
	return learn.Read(&lines)
}

func resetLearned(ctx context.Context, nodes []*api.Caller) error {
	for _, node := range nodes {
		if _, err := api.Call[api.Done](ctx, node, http.MethodPost, "learned/reset", nil); err != nil {
			return fmt.Errorf("%s: %w", node.Base, err)
		}
		if err := say("%s has forgotten what it had learned.", node.Base); err != nil {
			return err
		}
	}
	return nil
}
