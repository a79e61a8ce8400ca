package rig

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/rogpeppe/go-internal/lockedfile"
)

// Binary returns the path of mqttwall: MQTTWALL_TEST_BINARY, or else a build of
// this checkout, which all processes share in the user's cache folder.
func Binary() (string, error) {
	if path := os.Getenv("MQTTWALL_TEST_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	return buildOnce()
}

var buildOnce = sync.OnceValues(func() (string, error) {
	root, err := goCommand("", "list", "-m", "-f", "{{.Dir}}")
	if err != nil {
		return "", err
	}
	touchSources(root)
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	dir := filepath.Join(cache, "mqttwall-test", fmt.Sprintf("%.6x", sha256.Sum256([]byte(root))))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	unlock, err := lockedfile.MutexAt(filepath.Join(dir, "lock")).Lock()
	if err != nil {
		return "", err
	}
	defer unlock()
	return build(root, dir)
})

// build links only when the sources changed, and swaps the result in at once,
// since another process may be about to run it.
func build(root, dir string) (string, error) {
	built, next, binary := filepath.Join(dir, "built"), filepath.Join(dir, "next"), filepath.Join(dir, "mqttwall")
	if runtime.GOOS == "windows" {
		binary += ".exe"
	}
	if _, err := goCommand(root, "build", "-buildvcs=false", "-o", built, "./cmd/mqttwall"); err != nil {
		return "", err
	}
	_ = os.Remove(next) // A rename onto the same file leaves it behind.
	if err := os.Link(built, next); err != nil {
		return "", err
	}
	return binary, os.Rename(next, binary)
}

// touchSources reads every source folder. go test notes that, and so does not
// answer from its cache once the binary's sources have changed.
func touchSources(root string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return nil
	})
}

func goCommand(dir string, args ...string) (string, error) {
	var complaints strings.Builder
	cmd := exec.CommandContext(context.Background(), "go", args...)
	cmd.Dir, cmd.Stderr = dir, &complaints
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, complaints.String())
	}
	return strings.TrimSpace(string(output)), nil
}
