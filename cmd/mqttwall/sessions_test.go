package main

import (
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
)

func TestTheLinkColumn(t *testing.T) {
	for want, session := range map[string]api.Session{
		"":                          {},
		"up":                        {Link: "up"},
		"paused:shed":               {Link: "paused", Paused: "shed"},
		"shared":                    {SharedLink: true},
		"shared:down":               {SharedLink: true, Link: "down"},
		"shared:paused:credentials": {SharedLink: true, Link: "paused", Paused: "credentials"},
	} {
		if got := linkOf(&session); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
