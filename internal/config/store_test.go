package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestStoreSection(t *testing.T) {
	const url = "postgres://wall:hunter2@db.example/wall"
	dir := t.TempDir()
	for name, content := range map[string]string{"url": "\uFEFF" + url + "\r\n", "password": " hunter2 \n", "empty": "\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("WALL_DATABASE", url)
	parse := func(section string) (*Config, error) {
		return Parse([]byte("data_dir = 'data'\n[[listener]]\nurl = 'mqtt://127.0.0.1:1884'\n[[upstream]]\nurl = 'mqtt://127.0.0.1:1883'\n[store]\n"+section), dir)
	}

	for _, source := range []string{"url = '" + url + "'", "url_file = 'url'", "url_env = 'WALL_DATABASE'"} {
		cfg, err := parse(source + "\npassword_file = 'password'")
		if err != nil {
			t.Fatal(err)
		}
		if s := cfg.Store; s.URL != url || s.Password != " hunter2 " || string(s.KeyFile) != filepath.Join(dir, "data", "store.key") {
			t.Errorf("%s: got %q, %q and %q", source, string(s.URL), string(s.Password), s.KeyFile)
		}
		if shown := fmt.Sprintf("%v %#v", cfg.Store, cfg.Store); strings.Contains(shown, "hunter2") {
			t.Errorf("shown: %s", shown)
		}
	}
	if cfg, err := parse("lease = '5s'"); err != nil || cfg.Store.Shared() || !strings.Contains(fmt.Sprint(cfg.Warnings), "store.lease: has no effect") {
		t.Errorf("got %+v, %v", cfg, err)
	}

	for section, want := range map[string]string{
		"url = ''":                                                        `store.url: must give a URL that starts with "postgres://"`,
		"url = 'mysql://u:hunter2@db/x'":                                  `store.url: must give a URL that starts with "postgres://"`,
		"url = 'postgres://u:a@hunter2@db/x'":                             "percent-encode",
		"url = 'postgres://u:1/hunter2@db/x'":                             "percent-encode",
		"url = 'postgres://u:hunter2/x'":                                  "bad port",
		"url = '" + url + "?sslmode=maybe'":                               "bad port, escape or option",
		"url = '" + url + "?sslmode=verify-full&sslrootcert=missing.pem'": "missing.pem",
		"url_file = 'missing'":                                            "store.url_file: cannot be read",
		"url_file = 'password'":                                           "store.url_file: must give a URL",
		"url_env = 'WALL_UNSET'":                                          "store.url_env: names an environment variable that is not set",
		"url_file = 'url'\nurl_env = 'WALL_DATABASE'":                     "store.url_env: cannot be set together with url_file",
		"url_file = 'url'\npassword_file = 'empty'":                       "store.password_file: names an empty file",
		"node = \"a\\nb\"":                                                "store.node: must be a name",
	} {
		_, err := parse(section)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want %q", section, err, want)
		}
	}
}
