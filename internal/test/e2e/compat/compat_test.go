// Package compat_test fails when a name that has been released is gone.
//
// Each file in testdata lists the released names of one kind, one fact on a line, so that an
// addition changes no line. At a release, add what is new with
//
//	go test ./internal/test/e2e/compat -update
//
// That never takes a line out. The formats of stored data are guarded by the kept stores and
// backups in ../sessions and in internal/store/open.
package compat_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

const (
	root   = "../../../.."
	module = "github.com/mqttwall/mqttwall/"
)

var update = flag.Bool("update", false, "add this version's names to the lists in testdata")

// A survey returns the names of one kind that this version has. Where the product cannot list
// them, the survey asks it about each released name, and with -update about each documented one.
type survey func(t *testing.T, released []string) []string

func TestReleasedNamesRemain(t *testing.T) {
	t.Parallel()
	for kind, present := range map[string]survey{
		"go": goNames, "commands": commands, "config": configKeys, "routes": routes,
		"metrics": metricNames, "checks": checkNames, "audit": auditFields, "causes": auditCauses,
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			list := filepath.Join("testdata", kind+".txt")
			released := lines(read(t, list))
			if len(released) == 0 && !*update {
				t.Fatalf("%s is empty", list)
			}
			have := present(t, released)
			for _, name := range released {
				if !slices.Contains(have, name) {
					t.Errorf("released, but gone or changed: %s", name)
				}
			}
			if *update {
				testbed.Must(t, os.WriteFile(list, []byte(strings.Join(union(released, have), "\n")+"\n"), 0o644))
			} else if !slices.Equal(released, union(released, nil)) {
				t.Errorf("%s is not sorted, or has a line twice", list)
			}
		})
	}
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testbed.Must(t, err)
	return string(text)
}

// goList runs go list at the top of the module, and returns its lines.
func goList(t *testing.T, args ...string) []string {
	t.Helper()
	var complaints strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list", "-buildvcs=false"}, args...)...)
	cmd.Dir, cmd.Stderr = root, &complaints
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, &complaints)
	}
	return lines(string(output))
}
