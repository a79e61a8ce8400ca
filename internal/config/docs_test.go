package config

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestExampleLoads(t *testing.T) {
	const path = "../../config.example.toml"
	example, err := Load(path)
	if err != nil || len(example.Warnings) > 0 {
		t.Fatalf("%v\n%+v", err, example)
	}
	shown := func(c *Config) []any { return []any{c.Validation, c.Limits, c.Sessions, c.Log} }
	defaults := loadText(t, "")
	defaults.Sessions.WillGrace = example.Sessions.WillGrace // the one key that the example changes
	if !reflect.DeepEqual(shown(example), shown(defaults)) {
		t.Errorf("the example shows %+v as the defaults, which are %+v", shown(example), shown(defaults))
	}

	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	switchedOn, err := Parse(regexp.MustCompile(`(?m)^#(\S)`).ReplaceAll(text, []byte("$1")), folderWith(t, map[string]string{"users": "", "broker.password": "x"}))
	if err != nil || len(switchedOn.Rules) == 0 {
		t.Errorf("with its commented lines switched on: %v", err)
	}
}

var tomlBlock = regexp.MustCompile("(?ms)^ *```toml\\s*?\n(.*?)^ *```")

// TestConfigsInDocsPassCheck takes each block as a file, with a listener and an upstream added
// if it has none. Files that a block names need not exist.
func TestConfigsInDocsPassCheck(t *testing.T) {
	pages, _ := filepath.Glob("../../*.md")
	ungrouped, _ := filepath.Glob("../../docs/*.md")
	docs, _ := filepath.Glob("../../docs/*/*.md")
	blocks := 0
	for _, page := range slices.Concat(pages, ungrouped, docs) {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, at := range tomlBlock.FindAllSubmatchIndex(text, -1) {
			blocks++
			// Blank lines in front give each problem its line on the page.
			padding := strings.Repeat("\n", strings.Count(string(text[:at[2]]), "\n"))
			_, err := parse([]byte(completed(padding+string(text[at[2]:at[3]]))), page, "testdata/docs")
			reportMistakes(t, err)
		}
	}
	if blocks == 0 {
		t.Error("found no TOML block")
	}
}

func reportMistakes(t *testing.T, err error) {
	t.Helper()
	mistakes, ok := errors.AsType[*Error](err)
	if !ok {
		if err != nil {
			t.Error(err)
		}
		return
	}
	for _, p := range mistakes.Problems {
		if !p.Warning && !strings.Contains(p.Message, "no such file") && !strings.Contains(p.Message, "cannot find the") &&
			!strings.Contains(p.Message, "environment variable") {
			t.Error(p)
		}
	}
}
