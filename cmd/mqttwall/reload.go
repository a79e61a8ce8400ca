package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/mqttwall/mqttwall/internal/admin/api"
)

type reloadCmd struct{ queryFlags }

func (c *reloadCmd) Run(ctx context.Context) error {
	return ask(ctx, &c.queryFlags, http.MethodPost, "reload", nil, func(outcome api.Reloaded) error {
		if outcome.Stranded > 0 {
			fmt.Fprintf(os.Stderr, "mqttwall: warning: the config lacks the upstream of %d of the held sessions; see mqttwall status\n", outcome.Stranded)
		}
		if len(outcome.NeedRestart) > 0 {
			return say("Reloaded, but these keys keep their old values until a restart: %s.", strings.Join(outcome.NeedRestart, ", "))
		}
		return say("Reloaded.")
	})
}
