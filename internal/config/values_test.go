package config

import (
	"encoding"
	"fmt"
	"strings"
	"testing"
)

// wantValues reads each text. A wanted result that starts with ! is a part of the error.
func wantValues[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](t *testing.T, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		var value T
		err := P(&value).UnmarshalText([]byte(text))
		if part, fails := strings.CutPrefix(want, "!"); fails {
			if err == nil || !strings.Contains(err.Error(), part) {
				t.Errorf("%q: got %v, %v; want an error with %q", text, value, err, part)
			}
		} else if err != nil || fmt.Sprint(value) != want {
			t.Errorf("%q: got %v, %v; want %s", text, value, err, want)
		}
	}
}

func TestDurationValues(t *testing.T) {
	wantValues[Duration](t, map[string]string{
		"0": "0s", "250ms": "250ms", "30 s": "30s", "1h30m": "1h30m0s", "90d": "90d", "1d12h": "36h0m0s", "0.5d": "12h0m0s",
		"30": `!"30s"`, "7 days": `!"7d"`, "5min": `!"5m"`, "30S": `!"30s"`, "2 hours": `!"2h"`, "1 5s": "!not a duration",
		"1M": "!not a duration", "1w": "!not a duration", "1d5": "!not a duration", "": "!not a duration", "1,5s": "!not a duration",
		"-1s": "!negative", "200000d": "!too long", "106751d24h": "!too long",
	})
}

func TestSizeValues(t *testing.T) {
	wantValues[Size](t, map[string]string{
		"0": "0B", "4096": "4KiB", "4 kib": "4KiB", "16MiB": "16MiB", "1.5GiB": "1536MiB", "1kB": "1000B", "1KB": "1000B", "7B": "7B",
		"16M": `!"16MiB"`, "2 gigs": `!"2GiB"`, "1,5MiB": "!not a size", "1.500": "!not a size", "5 bits": "!the units are", "": "!not a size",
		"-1": "!negative", "9999999999TiB": "!too large",
	})
}

func TestURLValues(t *testing.T) {
	wantValues[URL](t, map[string]string{
		"mqtt://h": "mqtt://h:1883", "MQTTS://h/": "mqtts://h:8883", "mqtt://:0": "mqtt://:0", "wss://h": "wss://h:443",
		"ws://[::1]:8080/mqtt?a=b": "ws://[::1]:8080/mqtt?a=b",
		"h:1883":                   "!no scheme", "tcp://h": `!did you mean "mqtt"`, "ssl://h": `!did you mean "mqtts"`, "mqqt://h": `!did you mean "mqtt"`,
		"mqtt://": "!not a URL", "mqtt://::1:1883": "!not a URL", "mqtt://h:x": "!not a URL", "mqtt://h:70000": "!above 65535",
		"mqtt://h/topic": `!"mqtt://h:1883"`, "mqtt://u:p@h": "!password",
	})
}

func TestNetworkValues(t *testing.T) {
	wantValues[Network](t, map[string]string{
		"10.1.2.3/8": "10.0.0.0/8", "192.0.2.7": "192.0.2.7/32", "::1": "::1/128", "::ffff:10.0.0.0/104": "10.0.0.0/8",
		"10.0.0.0/33": "!not an address", "10.*": "!not an address",
	})
}

func TestAPathIsNoURL(t *testing.T) {
	for text, want := range map[string]string{
		"tcp://127.0.0.1:514": "[audit.syslog]", "syslog+tls://h": "[audit.syslog]", "file:///etc/ca.pem": `leave out "file://"`,
		"HTTPS://h/ca.pem": "not a URL (https://...)", "postgres://u:hunter2@h/db": "not a URL (postgres://...)",
		"C://data": "", "logs/tcp://odd": "", "a:b": "",
	} {
		path := Path(text)
		err := path.Resolve(t.TempDir())
		if got := fmt.Sprint(err); (err == nil) != (want == "") || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
