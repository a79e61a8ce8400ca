package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/mqttwall/mqttwall/internal/config/tomlbind"
)

// The least that a file needs. Put behind a test's own text, they leave its line numbers alone.
const (
	oneListener = "\n[[listener]]\nurl = \"mqtt://127.0.0.1:1884\"\n"
	oneUpstream = "\n[[upstream]]\nurl = \"mqtt://127.0.0.1:1883\"\n"
)

// completed adds to text whichever of a listener and an upstream it lacks.
func completed(text string) string {
	if !strings.Contains(text, "[[listener]]") {
		text += oneListener
	}
	if !strings.Contains(text, "[[upstream]]") {
		text += oneUpstream
	}
	return text
}

func loadText(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse([]byte(completed(text)), "testdata")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestDefaults(t *testing.T) {
	t.Setenv("STATE_DIRECTORY", t.TempDir())
	c := loadText(t, "")
	got := fmt.Sprintln(c.Validation.Mode, c.Limits.MaxPacketSize, c.Limits.ConnectTimeout, c.Sessions.Hold, c.Sessions.Expiry, c.Audit, c.Log)
	if want := "enforce 16MiB 30s persistent 90d { 100MiB 10 false <nil>} {info auto}\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
	if want := filepath.Join(os.Getenv("STATE_DIRECTORY"), "admin.token"); string(c.Admin.TokenFile) != want || len(c.Warnings) > 0 {
		t.Errorf("token file %s, want %s; warnings %v", c.Admin.TokenFile, want, c.Warnings)
	}
}

func TestEachMistakeGetsItsLineKeyAndRemedy(t *testing.T) {
	const quotes = `cannot be read as a value; text, durations and sizes go in quotes ("30s"), numbers, true and false do not`
	for text, want := range map[string]string{
		"[audit]\nmax_fils = 3":                 `line 2: audit.max_fils: unknown key; did you mean "max_files"?`,
		"[audit]\npath = 'a'\nPath = 'b'":       `line 3: audit.Path: unknown key; did you mean "path"?`,
		"[audit]\nmax-files = 3":                `line 2: audit.max-files: unknown key; did you mean "max_files"?`,
		"\n[Audit]\npath = 'a'":                 `line 2: Audit: unknown key; did you mean "audit"?`,
		"[log]\ncolour = true":                  `line 2: log.colour: unknown key; the keys here are level, format`,
		"[log]\ndata_dir = 'a'":                 `line 2: log.data_dir: unknown key here; it belongs at the top of the file, above the first table`,
		"max_files = 3":                         `line 1: max_files: unknown key here; it belongs under [audit]`,
		"[log]\n\"a\\u001b\" = 1":               `line 2: log."a\x1b": unknown key; the keys here are level, format`,
		"[[listener]]\nurll = 'mqtt://h'":       `line 2: listener[1].urll: unknown key; did you mean "url"?`,
		"\n[[upstream]]":                        `line 2: upstream[1].url: must be set`,
		"[validation]\nmode = 'Observe'":        `line 2: validation.mode: "Observe" is not one of enforce, observe; did you mean "observe"?`,
		"validation.mode = true":                `line 1: validation.mode: must be text in quotes, not true or false`,
		"validation = 'observe'":                `line 1: validation: must be a table, written [validation], not text`,
		"[[audit]]":                             `line 1: audit: must be a table, written [audit], not a table in double brackets`,
		"[rule]\naction = 'deny'":               `line 1: rule: must be written [[rule]], in double brackets, as there may be several`,
		"[admin]\nhosts = 'a'":                  `line 2: admin.hosts: must be a list in square brackets, not text`,
		"[admin]\nhosts = [\n'a',\n7,\n]":       `line 4: admin.hosts[2]: must be text in quotes, not a number`,
		"[admin]\nhosts = [\n'a:80']":           `line 3: admin.hosts[1]: must be a plain host name such as "mqttwall.example", without scheme or port`,
		"[admin]\nlisten = '9883'":              `line 2: admin.listen: must be an address and a port, such as "127.0.0.1:9883"`,
		"\n[admin]\ncert_file = 'a.pem'":        `line 2: admin.key_file: must be set together with cert_file`,
		"audit = { max_files = -1 }":            `line 1: audit.max_files: must not be negative`,
		"[audit]\nmax_files = 0":                `line 2: audit.max_files: must be at least 1`,
		"[audit]\nmax_files = 1001":             `line 2: audit.max_files: must be at most 1000`,
		"[audit]\nmax_files = 1.5":              `line 2: audit.max_files: must be a whole number, without a point or an exponent`,
		"[audit]\nmax_files = '3'":              `line 2: audit.max_files: must be a number, without quotes, not text`,
		"[audit]\nmax_size = '4k'":              `line 2: audit.max_size: "4k" is not a size; did you mean "4KiB"?`,
		"[limits]\nconnect_timeout = 30":        `line 2: limits.connect_timeout: 30 needs a unit (ms, s, m, h or d); did you mean "30s"?`,
		"[limits]\nconnect_timeout = 30s":       `line 2: limits.connect_timeout: ` + quotes,
		"[validation]\nmode = observe":          `line 2: validation.mode: ` + quotes,
		"[validation]\nmode =":                  `line 2: validation.mode: ` + quotes,
		"[validation]\nmode = “observe”":        `line 2: validation.mode: has typographic quotes; use plain ones (")`,
		"[validation]\nmode = \"observe":        `line 2: validation.mode: lacks a closing quote`,
		"[validation]\nmode: 'observe'":         `line 2: is not of the form key = value; a comment starts with #`,
		"[log]\nlevel = 'info'\nlevel = 'warn'": `line 3: level: is set twice in this table`,
		"\n[log\nlevel = 'info'":                `line 2: is not a table header such as [limits] or [[rule]]`,
		"[log]\n[log]":                          `line 2: this table is already there; merge the two, or write every one of a list of tables in [[double brackets]]`,
		"[admin]\nhosts = ['a'\n'b']":           `line 3: a comma or closing bracket is missing or out of place, here or just above`,
		"\n# caf\xe9":                           `line 2: is not UTF-8 text; save the file as UTF-8`,
		`data_dir = "C:\temp"`:                  `line 1: data_dir: holds a control character; ` + tomlbind.BackslashHint,
		`data_dir = "C:\Users\me"`:              `line 1: data_dir: has a bad escape; ` + tomlbind.BackslashHint,
		`data_dir = "C:\"`:                      `line 1: data_dir: has a bad escape; ` + tomlbind.BackslashHint,
	} {
		for _, ending := range []string{"\n", "\r\n"} {
			_, err := Parse([]byte(strings.ReplaceAll(completed(text), "\n", ending)), ".")
			if mistakes, ok := errors.AsType[*Error](err); ok {
				mistakes.Problems = slices.DeleteFunc(mistakes.Problems, func(p Problem) bool { return p.Warning })
			}
			if err == nil || err.Error() != want {
				t.Errorf("%q with %q:\n got %v\nwant %s", text, ending, err, want)
			}
		}
	}
}

func TestDoubtfulSettingsLoadWithAWarning(t *testing.T) {
	for text, want := range map[string]string{
		"[audit]\npath = 'a'\nmax_size = 100": "line 3: warning: audit.max_size: is only 100 bytes",
		"[audit]\nmax_files = 3":              "line 1: warning: audit.path: is not set",
		"[admin]\nlisten = ':9883'":           "line 2: warning: admin.listen: other machines",
	} {
		if got := loadText(t, text).Warnings; len(got) != 1 || !strings.HasPrefix(got[0].String(), want) {
			t.Errorf("%q: got %v, want %s", text, got, want)
		}
	}
}

func TestAllMistakesAreListedInOrder(t *testing.T) {
	_, err := Parse([]byte(`[[rule]]
action = "deny"
on = ["connect"]
[[rule]]
action = "alow"
on = ["connect"]
[[rule]]
action = deny
on = ["connect"]
[limits]
connect_timeout = 5s
max_packet_size = -1
`), ".")
	mistakes, ok := errors.AsType[*Error](err)
	if !ok {
		t.Fatalf("got %v", err)
	}
	var got []string
	for _, p := range mistakes.Problems {
		if !p.Warning {
			got = append(got, fmt.Sprint(p.Line, " ", p.Key))
		}
	}
	want := "0 listener, 0 upstream, 5 rule[2].action, 8 rule[3].action, 11 limits.connect_timeout, 12 limits.max_packet_size"
	if strings.Join(got, ", ") != want {
		t.Errorf("got\n%v\nwant %s", err, want)
	}
}

func TestNoMistakeShowsASecret(t *testing.T) {
	for _, text := range []string{
		"[store]\nurl = hunter2",
		"[store]\nurl = \"postgres://u:hunter2@h",
		"[store]\nurl = \"postgres://u:\\uhunter2@h\"",
		"[store]\nurl = 'postgres://u:hunter2@h:port/db'",
		"[store]\nurl = ['postgres://u:hunter2@h']",
		"[store]\nurll = 'postgres://u:hunter2@h'",
		"[store]\nurl = 0777000",
		"[[upstream]]\nurl = 'mqtt://u:hunter2@h'",
		"[[upstream]]\nurl = 'u:hunter2@h'",
		"[[upstream]]\nurl = 'wss://h:port/?token=hunter2'",
		"[[upstream]]\nurl = 'mqtt://h/?token=hunter2'",
		"[admin]\ntoken = 'hunter2'",
	} {
		_, err := Parse([]byte(completed(text)), ".")
		if err != nil && (strings.Contains(err.Error(), "hunter") || strings.Contains(err.Error(), "777")) {
			t.Errorf("%q: %v", text, err)
		}
	}
	secret := struct{ Password Secret }{"hunter2"}
	if got := fmt.Sprintf("%v %+v %#v %q", secret, secret, secret, secret); strings.Contains(got, "hunter") {
		t.Error(got)
	}
}

func TestFilesSavedOnWindows(t *testing.T) {
	text := strings.ReplaceAll(completed("data_dir = 'données'\n[limits]\nconnect_timeout = '5s' # short"), "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
	for name, saved := range map[string]string{"CRLF": text, "UTF-8 BOM": "\ufeff" + text, "UTF-16LE": little, "UTF-16BE": big} {
		path := filepath.Join(t.TempDir(), "mqttwall.toml")
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		c, err := Load(path)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if want := filepath.Join(filepath.Dir(path), "données"); string(c.DataDir) != want || c.Limits.ConnectTimeout.Std() != 5*time.Second {
			t.Errorf("%s: data_dir %s, want %s; connect_timeout %v", name, c.DataDir, want, c.Limits.ConnectTimeout)
		}
	}
}

func TestStateDir(t *testing.T) {
	for _, c := range []struct {
		goos string
		uid  int
		env  map[string]string
		want string
	}{
		{"linux", 0, map[string]string{"STATE_DIRECTORY": "/var/lib/unit", "HOME": "/root"}, "/var/lib/unit"},
		{"linux", 0, map[string]string{"HOME": "/root"}, "/var/lib/mqttwall"},
		{"linux", 1000, map[string]string{"HOME": "/home/a", "XDG_STATE_HOME": "/state"}, "/state/mqttwall"},
		{"linux", 1000, map[string]string{"HOME": "/home/a", "XDG_STATE_HOME": "relative"}, "/home/a/.local/state/mqttwall"},
		{"linux", 1000, nil, ""},
		{"darwin", 501, map[string]string{"HOME": "/Users/a"}, "/Users/a/Library/Application Support/mqttwall"},
		{"windows", -1, map[string]string{"LocalAppData": "C:/Users/a/AppData/Local"}, "C:/Users/a/AppData/Local/mqttwall"},
	} {
		if got := stateDir(c.goos, c.uid, func(name string) string { return c.env[name] }); filepath.ToSlash(got) != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(completed("audit = { max_files = 1.5, 'x y' = [[1], {a = 2030-01-31 12:00:00}] }\n[log]\nlevel = '''\n'''"))
	f.Add("[[rule]]\naction = deny\n[[rule]]\non = [\"\\q\"]")
	f.Fuzz(func(t *testing.T, text string) {
		_, err := Parse([]byte(text), t.TempDir())
		if mistakes, ok := errors.AsType[*Error](err); ok {
			for _, p := range mistakes.Problems {
				if p.Message == "" || p.Line > strings.Count(text, "\n")+1 {
					t.Errorf("%+v", p)
				}
			}
		}
	})
}
