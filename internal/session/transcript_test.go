package session_test

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the answers in testdata/transcripts; then read the difference")

// A transcript file holds scenarios, each under a line "== title". An unindented
// line is a command (see rig.run), and the indented ones below it are all that
// the machine did in answer. A line "# 5.0 MQTT-..." names what a scenario shows.
type scenario struct {
	title string
	lines []string
}

func transcriptFiles(t testing.TB) []string {
	files := must(filepath.Glob("testdata/transcripts/*.txt"))
	if len(files) == 0 {
		t.Fatal("no transcripts")
	}
	return files
}

func readScenarios(file string) (scenarios []scenario) {
	text := strings.ReplaceAll(string(must(os.ReadFile(file))), "\r", "")
	for _, block := range strings.Split("\n"+text, "\n== ")[1:] {
		lines := strings.Split(strings.TrimSpace(block), "\n")
		scenarios = append(scenarios, scenario{title: lines[0], lines: lines[1:]})
	}
	return scenarios
}

// play returns the scenario with the answers that the machine gives now.
func (s scenario) play(t testing.TB, d disk) (played []string) {
	r := newRig(t, d)
	for _, text := range s.lines {
		if strings.HasPrefix(text, " ") {
			continue
		}
		played = append(played, text)
		if text != "" && text[0] != '#' {
			played = append(played, r.play(text)...)
		}
	}
	return played
}

func (s scenario) check(t *testing.T, played []string) {
	t.Helper()
	if slices.Equal(played, s.lines) {
		return
	}
	same := 0
	for same < min(len(played), len(s.lines)) && played[same] == s.lines[same] {
		same++
	}
	t.Errorf("after\n%s\n--- got\n%s\n--- want\n%s", strings.Join(played[:same], "\n"), strings.Join(played[same:], "\n"), strings.Join(s.lines[same:], "\n"))
}

func TestTranscripts(t *testing.T) {
	t.Parallel()
	for _, file := range transcriptFiles(t) {
		var rewritten []string
		for _, s := range readScenarios(file) {
			t.Run(strings.TrimSuffix(filepath.Base(file), ".txt")+"/"+s.title, func(t *testing.T) {
				played := s.play(t, memoryDisk{})
				rewritten = append(rewritten, "== "+s.title+"\n"+strings.Join(played, "\n")+"\n")
				if !*update {
					s.check(t, played)
				}
			})
		}
		if *update && len(rewritten) == len(readScenarios(file)) {
			if err := os.WriteFile(file, []byte(strings.Join(rewritten, "\n")), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestEverySessionStatementHasATranscript(t *testing.T) {
	t.Parallel()
	naming := regexp.MustCompile(`^# (3\.1\.1|5\.0)((?: MQTT-[\d.]+-\d+)+)$`)
	named := map[string]bool{}
	for _, file := range transcriptFiles(t) {
		for _, s := range readScenarios(file) {
			speaks5 := slices.ContainsFunc(s.lines, func(text string) bool { return text != "" && text[0] != '#' && strings.Contains(text, " 5.0") })
			for _, text := range s.lines {
				match := naming.FindStringSubmatch(text)
				if match == nil {
					continue
				}
				if speaks5 != (match[1] == "5.0") {
					t.Errorf("%q names statements of %s, and speaks another version", s.title, match[1])
				}
				for _, id := range strings.Fields(match[2]) {
					named[match[1]+" "+id] = true
				}
			}
		}
	}
	versions := map[string]string{"4": "3.1.1", "5": "5.0"}
	for _, row := range strings.Split(strings.TrimSpace(string(must(os.ReadFile("testdata/statements.tsv")))), "\n")[2:] {
		fields := strings.Split(row, "\t")
		if statement := versions[fields[0]] + " " + fields[1]; !named[statement] {
			t.Errorf("no transcript names %s (%s)", statement, fields[2])
		}
	}
}
