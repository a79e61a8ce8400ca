package payload_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/gate/payload"
)

func TestForms(t *testing.T) {
	for text, want := range map[string][2]bool{
		`{"a": "é"}`: {true, true}, "12": {true, true}, "": {true, false}, "{} {}": {true, false}, "\"\xff\"": {false, false},
	} {
		if got := [2]bool{payload.UTF8([]byte(text), nil) == nil, payload.JSON([]byte(text), nil) == nil}; got != want {
			t.Errorf("%q: UTF-8 and JSON are %v", text, got)
		}
	}
}

// load compiles schema.json, beside a file that it may refer to.
func load(t testing.TB, schema string) (*payload.Schema, error) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "my schemas #1")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{"schema.json": schema, "watts.json": `{"type": "number", "maximum": 100}`} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return payload.LoadSchema(filepath.Join(dir, "schema.json"))
}

func TestSchema(t *testing.T) {
	schema, err := load(t, "\ufeff"+`{
		"$schema": "http://json-schema.org/draft-07/schema#", "required": ["watts"],
		"properties": {"watts": {"$ref": "watts.json"}, "log": {"type": "array"}}, "additionalProperties": false
	}`)
	if err != nil {
		t.Fatal(err)
	}
	nested := func(depth int) string {
		return `{"watts": 1, "log": ` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + "}"
	}
	for text, want := range map[string]string{
		`{"watts": 1.5e1, "log": [null, true, {}]}`: "<nil>",
		nested(63):                        "<nil>",
		nested(64):                        "levels deep",
		`{"watts": 101}`:                  "at #/maximum",
		`{}`:                              "at #/required",
		`{"watts": 1, "secret": 1}`:       "at #/additionalProperties",
		`{"watts": "secret", "watts": 1}`: "repeats a key",
		`{"watts": 1e999999}`:             "unreasonable size",
		`{"watts": 1} secret`:             "not JSON",
		strings.Repeat(" ", 1<<20) + "{}": "too large",
	} {
		if got := fmt.Sprint(schema.Test([]byte(text), nil)); !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%.40q: got %q, want %q", text, got, want)
		}
	}
}

func TestOnlyLocalReferencesAreFollowed(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the schema was fetched") }))
	defer server.Close()
	if _, err := load(t, `{"$ref": "`+server.URL+`/s.json"}`); err == nil || !strings.Contains(err.Error(), "local files") {
		t.Errorf("got %v", err)
	}
}
