//go:build linux

// Package install_test installs mqttwall outside the checkout, as its users do.
package install_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// tag names the release that the test makes.
const tag = "v1.2.3"

// run returns the output of a command that must succeed. What a developer has set for git, and
// what make test has set for make and go, must not reach it.
func run(t *testing.T, dir string, command ...string) string {
	t.Helper()
	var complaints strings.Builder
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Stderr = dir, &complaints
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		return strings.HasPrefix(name, "GIT_") || slices.Contains([]string{"MAKEFLAGS", "GOFLAGS", "VERSION"}, name)
	})
	cmd.Env = append(cmd.Env, "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1")
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", strings.Join(command, " "), err, output, complaints.String())
	}
	return string(output)
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	testbed.Must(t, err)
	return string(text)
}

// publicDir makes a folder that every user can enter, which t.TempDir does not.
func publicDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "mqttwall-install-")
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, os.RemoveAll(dir)) })
	testbed.Must(t, os.Chmod(dir, 0o755))
	return dir
}

// cloneRelease commits and tags the checkout's files, as they are now, in a scratch repository,
// and clones that by its URL.
func cloneRelease(t *testing.T) (clone string) {
	checkout, err := filepath.Abs("../../../..")
	testbed.Must(t, err)
	origin, clone := t.TempDir(), t.TempDir()
	run(t, origin, "git", "init", "--bare")
	git := []string{"git", "--git-dir", origin, "--work-tree", checkout, "-c", "user.name=test", "-c", "user.email=test@example.com"}
	for _, step := range [][]string{{"add", "--all"}, {"commit", "--message", "Release"}, {"tag", tag}} {
		run(t, checkout, slices.Concat(git, step)...)
	}
	run(t, clone, "git", "clone", "file://"+origin, ".")
	return clone
}

// user is whoever runs the test, or nobody if that is root.
type user struct {
	home   string
	group  int
	prefix []string
}

func ordinaryUser(t *testing.T) user {
	u := user{home: publicDir(t), group: os.Getegid()}
	if os.Geteuid() == 0 {
		const nobody = 65534
		u.group = nobody
		testbed.Must(t, os.Chown(u.home, nobody, nobody))
		u.prefix = []string{testbed.Need(t, "setpriv"), fmt.Sprint("--reuid=", nobody), fmt.Sprint("--regid=", nobody), "--clear-groups", "--pdeathsig=keep"}
	}
	u.prefix = append(u.prefix, "env", "--ignore-environment", "--chdir", u.home, "HOME="+u.home)
	if id := u.run(t, "id", "-u"); id == "0\n" {
		t.Fatal("the user is still root")
	}
	return u
}

func (u user) run(t *testing.T, command ...string) string {
	t.Helper()
	return run(t, u.home, slices.Concat(u.prefix, command)...)
}

func (u user) start(t *testing.T, listens []string, command ...string) *testbed.Process {
	t.Helper()
	return testbed.StartProcess(t, listens, slices.Concat(u.prefix, command)...)
}

func requireText(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%.2000s", what, part, text)
		}
	}
}
