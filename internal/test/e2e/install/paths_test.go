//go:build linux

package install_test

import (
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

const top = "../../../.."

// found returns the first group of each match.
func found(pattern, text string) (groups []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return groups
}

// writtenPaths returns what a config at /etc/mqttwall has mqttwall create.
func writtenPaths(t *testing.T, config string) (paths []string) {
	var keys struct {
		DataDir string `toml:"data_dir"`
		Audit   struct{ Path string }
		Store   struct {
			KeyFile string `toml:"key_file"`
		}
		Admin struct {
			TokenFile string `toml:"token_file"`
		}
	}
	testbed.Must(t, toml.Unmarshal([]byte(config), &keys))
	for _, name := range []string{keys.DataDir, keys.Audit.Path, keys.Store.KeyFile, keys.Admin.TokenFile} {
		if path.IsAbs(name) {
			paths = append(paths, name)
		} else if name != "" {
			paths = append(paths, path.Join("/etc/mqttwall", name))
		}
	}
	return paths
}

// shownConfigs returns the example files, with their commented keys switched on, and the manual's blocks.
func shownConfigs(t *testing.T) map[string][]string {
	configs := map[string][]string{}
	for _, pattern := range []string{"*.toml", "packaging/*.toml", "packaging/compose/config/*.toml", "*.md", "docs/*.md", "docs/*/*.md"} {
		files, err := filepath.Glob(filepath.Join(top, pattern))
		if err != nil || len(files) == 0 {
			t.Fatalf("no file matches %s: %v", pattern, err)
		}
		for _, file := range files {
			if text := read(t, file); strings.HasSuffix(file, ".md") {
				configs[file] = found("(?ms)^ *```toml\\s*?\n(.*?)^ *```", text)
			} else {
				configs[file] = []string{regexp.MustCompile(`(?m)^#(\S)`).ReplaceAllString(text, "$1")}
			}
		}
	}
	return configs
}

func TestShownPathsAreWritable(t *testing.T) {
	t.Parallel()
	unit := read(t, top, "packaging/mqttwall.service")
	writable := map[string][]string{
		"the unit": {
			"/var/lib/" + found(`(?m)^StateDirectory=(.*)`, unit)[0],
			"/var/log/" + found(`(?m)^LogsDirectory=(.*)`, unit)[0],
		},
		"the image": found(`(?m)^COPY .*--chown=65532:65532 \S+ (\S+)$`, read(t, top, "Dockerfile")),
	}
	checked := 0
	for file, configs := range shownConfigs(t) {
		for _, config := range configs {
			for _, name := range writtenPaths(t, config) {
				checked++
				for where, folders := range writable {
					if !slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(name+"/", folder+"/") }) {
						t.Errorf("%s has mqttwall write %s, but %s lets it write only to %v", file, name, where, folders)
					}
				}
			}
		}
	}
	if checked == 0 {
		t.Error("found no path")
	}
}
