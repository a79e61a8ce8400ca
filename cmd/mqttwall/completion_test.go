//go:build unix

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// typist runs the shell $1 on a terminal, sends it the line $2, and then types each further
// argument and a tab. It prints the lines that this makes.
const typist = `
zmodload zsh/zpty
zpty shell $1
zpty -w shell $2'; echo rea""dy'
zpty -r shell output '*ready*'
for line in $@[3,-1]; do
	zpty -w -n shell $line$'\t\x01echo ma""de: \x05 :en""d\n'
	zpty -r shell output '*made: * :end*'
	print -r -- ${${output##*made: }%% :end*}
done
zpty -d shell
`

func TestCompletionInRealShells(t *testing.T) {
	t.Parallel()
	typed := [][2]string{
		{"dead-letters exp", "dead-letters export"},
		{"run --upstream mqtt://host:1883 --data", "run --upstream mqtt://host:1883 --data-dir"},
		{"store copy --to=p", "store copy --to=postgres"},
		{"check -c si", "check -c site.toml"},
		{"check --config=si", "check --config=site.toml"},
		{"run --data-dir s", "run --data-dir state"},
	}
	dir := t.TempDir()
	testbed.WriteFile(t, dir, "site.toml", "")
	testbed.Must(t, os.Mkdir(filepath.Join(dir, "state"), 0o700))

	for name, shell := range map[string]struct{ command, setup string }{
		"bash": {"bash --norc", "source <(mqttwall completion bash)"},
		"zsh":  {"zsh -f", "bindkey -e; autoload compinit; compinit -u -D; source <(mqttwall completion zsh)"},
		"fish": {},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testbed.Need(t, name)
			// fish can complete without a terminal, and prints only the last word.
			args := []string{"fish", "--no-config", "-c", `mqttwall completion fish | source
				for line in $argv; echo (string replace -r '\S*$' '' $line)(complete -C $line | cut -f1); end`}
			if name != "fish" {
				args = []string{testbed.Need(t, "zsh"), "-f", "-c", typist, "typist", shell.command, shell.setup}
			}
			var want strings.Builder
			for _, line := range typed {
				args = append(args, "mqttwall "+line[0])
				fmt.Fprintln(&want, "mqttwall", line[1])
			}
			ctx, cancel := context.WithTimeout(t.Context(), 2*testbed.Patience)
			defer cancel()
			// testscript has put mqttwall on the PATH.
			cmd := exec.CommandContext(ctx, args[0], args[1:]...)
			cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "TERM=xterm", "GORACE=atexit_sleep_ms=0"}
			got, err := cmd.CombinedOutput()
			// Only some shells keep the slash behind a folder.
			if err != nil || strings.ReplaceAll(string(got), "/\n", "\n") != want.String() {
				t.Errorf("got %v and\n%s\nwant\n%s", err, got, &want)
			}
		})
	}
}
