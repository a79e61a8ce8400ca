package config

import (
	"slices"
	"testing"
)

func TestReloadKeepsAndNamesKeysThatNeedARestart(t *testing.T) {
	const otherListener = "[[listener]]\nurl = 'mqtt://127.0.0.1:1885'\n"
	running := loadText(t, "")
	for text, want := range map[string][]string{
		"":                                       nil,
		"[limits]\nconnect_timeout = '5s'":       nil,
		"[audit]\npath = 'a'\nmax_files = 2":     {"audit.path", "audit.max_files"},
		otherListener + oneListener:              {"listener"},
		otherListener + "[log]\nformat = 'json'": {"listener[1].url", "listener[1].name", "log.format"},
	} {
		next := loadText(t, "validation.mode = 'observe'\n"+text)
		got := next.KeepRestartKeys(running)
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
		if again := next.KeepRestartKeys(running); again != nil || !next.Validation.Observe() || running.Audit.Path != "" {
			t.Errorf("%q: %q still differ, and the mode is %s", text, again, next.Validation.Mode)
		}
	}
}
