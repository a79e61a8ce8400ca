package logging

import (
	"bytes"
	"encoding/json"
	"io"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
)

const tricky = "a\n\x1b[2J\u009b\u202eb"

func logged(o Options) string {
	var out bytes.Buffer
	log, stop := New(&out, o)
	log.Debug().Msg("hidden")
	log.Info().Str("client_id", tricky).Strs(tricky, []string{tricky}).Msg(tricky)
	stop()
	return out.String()
}

func TestClientTextStaysOneHarmlessLine(t *testing.T) {
	for _, format := range []string{"text", "json"} {
		if line := logged(Options{Format: format}); strings.Count(line, "\n") != 1 || strings.ContainsAny(line, "\x1b\u009b\u202e") {
			t.Errorf("%s: %q", format, line)
		}
	}
}

func TestFormatIsJSONOffATerminal(t *testing.T) {
	var got struct {
		Level, Time string
		ClientID    string `json:"client_id"`
	}
	if err := json.Unmarshal([]byte(logged(Options{Format: "auto"})), &got); err != nil {
		t.Fatal(err)
	}
	if got.Level != "info" || got.ClientID != tricky || !regexp.MustCompile(`:\d\d\.\d{3}Z$`).MatchString(got.Time) {
		t.Errorf("got %+v", got)
	}
	if text := logged(Options{Format: "text", Level: "debug"}); !regexp.MustCompile(`^\d\d:\d\d:\d\d\.\d{3} DBG hidden\n`).MatchString(text) {
		t.Errorf("as text: %q", text)
	}
}

func TestStalledReaderStallsNoCallerAndIsToldWhatItMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, pipe := io.Pipe()
		log, stop := New(pipe, Options{})
		log.Info().Send()
		synctest.Wait()
		for range maxQueuedLines + 7 {
			log.Info().Send()
		}
		go func() {
			stop()
			pipe.Close()
		}()
		text, _ := io.ReadAll(reader)
		if n := bytes.Count(text, []byte("\n")); n != maxQueuedLines+2 || !bytes.Contains(text, []byte(`"lines":7,`)) {
			t.Errorf("%d lines, ending in %s", n, text[len(text)-150:])
		}
	})
}

func TestClip(t *testing.T) {
	for text, want := range map[string]string{
		"abcd": "abcd", "abcde": "abcd…", "abc€": "abc…", "\x80\x80\x80\x80\x80": "\x80…",
	} {
		if got := Clip(text, 4); got != want {
			t.Errorf("Clip(%q) = %q, want %q", text, got, want)
		}
	}
}
