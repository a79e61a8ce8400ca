package config

import (
	"strings"
	"testing"
)

func TestBudgetsThatCannotWorkAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"[limits]\nmemory_budget = '63MiB'":                           "at least 64MiB",
		"[limits]\nmemory_budget = '256MiB'":                          "packets of over 8192 KiB",
		"[limits]\nmax_packet_size = '17MiB'":                         "packets of over 16384 KiB",
		"[limits]\nmemory_budget = '64MiB'\nmax_packet_size = '2MiB'": "[]",
		"[sessions]\nmax_total_bytes = 256":                           "max_total_bytes: this is only 256 bytes",
		"[sessions]\nmax_dead_letter_bytes = 1":                       "max_dead_letter_bytes: this is only 1 bytes",
	} {
		if got := said(text, "testdata"); !strings.Contains(got, want) {
			t.Errorf("for\n%s\ngot %s\nwant %s", text, got, want)
		}
	}
}
