package config

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/config/tomlbind"
)

func TestValuesComeFromFilesAndTheEnvironment(t *testing.T) {
	t.Setenv("BROKERS", "mqtt://a:1, mqtt://b:2")
	t.Setenv("BAD", "http://a")
	dir := folderWith(t, map[string]string{"listen": "\xff\xfem\x00q\x00t\x00t\x00:\x00/\x00/\x00:\x007\x00\r\x00\n\x00", "password": "\uFEFF pass word \r\n", "empty": "\n"})
	cfg, err := Parse([]byte("[[listener]]\nurl_file = 'listen'\n[[upstream]]\nurls_env = 'BROKERS'\nusername = 'w'\npassword_file = 'password'"), dir)
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprintf("%v %v %q", cfg.Listeners[0].URL, cfg.Upstreams[0].URLs, string(cfg.Upstreams[0].Password)); got != `mqtt://:7 [mqtt://a:1 mqtt://b:2] " pass word "` {
		t.Error(got)
	}
	for keys, want := range map[string]string{
		"url_env = 'UNSET'":                 "line 2: upstream[1].url_env: names an environment variable that is not set",
		"url_env = 'BAD'":                   `line 2: upstream[1].url_env: the scheme "http"`,
		"url_file = 'empty'":                "line 2: upstream[1].url_file: names an empty file",
		"url_file = 'missing'":              "line 2: upstream[1].url_file: cannot be read",
		"url_file = 7":                      "line 2: upstream[1].url_file: must be text",
		"url = 'mqtt://a'\nurl_env = 'BAD'": "line 3: upstream[1].url_env: cannot be set together with url",
		"url_evn = 'BAD'":                   `line 2: upstream[1].url_evn: unknown key; did you mean "url_env"?`,
	} {
		if got := said("[[upstream]]\n"+keys, dir); !strings.HasPrefix(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%s: %s", keys, got)
		}
	}
}

func TestEverySecretAndURLCanStayOutOfTheFile(t *testing.T) {
	var visit func(table reflect.Type)
	visit = func(table reflect.Type) {
		for _, f := range tomlbind.FieldsOf(table) {
			inner, isTable := tomlbind.TableOf(f.Type)
			if isTable {
				visit(inner)
			} else if (inner == reflect.TypeFor[Secret]() || strings.Contains(f.Key, "url")) && len(f.Spellings()) == 1 {
				t.Errorf("%s.%s has no _file and _env", table.Name(), f.Name)
			}
		}
	}
	visit(reflect.TypeFor[Config]())
}
