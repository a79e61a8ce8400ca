package config

import (
	"reflect"
	"slices"
	"testing"
)

func TestReloadKeepsAndNamesKeysThatNeedARestart(t *testing.T) {
	running := loadText(t, "")
	for text, want := range map[string][]string{
		"":                                        nil,
		"[limits]\nconnect_timeout = '5s'":        nil,
		"[audit]\npath = 'a'\nmax_files = 2":      {"audit.path", "audit.max_files"},
		"[log]\nlevel = 'debug'":                  nil,
		"[log]\nformat = 'text'":                  {"log.format"},
		"[audit.syslog]\nurl = 'udp://127.0.0.1'": {"audit.syslog"},
		"data_dir = 'elsewhere'":                  {"data_dir"},
	} {
		next := loadText(t, "validation.mode = 'observe'\n"+text)
		if got := next.KeepRestartKeys(running); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
		if !next.Validation.Observe() || next.Audit != running.Audit || next.DataDir != running.DataDir || next.Admin.TokenFile != running.Admin.TokenFile {
			t.Errorf("%q: became %+v", text, next)
		}
	}
}

func TestListWithAChangedRestartKeyIsKeptWhole(t *testing.T) {
	type item struct {
		Port int    `toml:"port" restart:"true"`
		Cert string `toml:"cert"`
	}
	running := []item{{1, "a"}, {2, "b"}}
	for _, c := range []struct {
		next, want []item
		keys       []string
	}{
		{[]item{{1, "new"}, {2, "b"}}, []item{{1, "new"}, {2, "b"}}, nil},
		{[]item{{2, "b"}, {1, "a"}}, running, []string{"item[1].port", "item[2].port"}},
		{[]item{{1, "a"}}, running, []string{"item"}},
	} {
		keys := keepRestartKeys(reflect.ValueOf(&c.next).Elem(), reflect.ValueOf(running), "item", false)
		if !slices.Equal(keys, c.keys) || !slices.Equal(c.next, c.want) {
			t.Errorf("got %v naming %q, want %v naming %q", c.next, keys, c.want, c.keys)
		}
	}
}
