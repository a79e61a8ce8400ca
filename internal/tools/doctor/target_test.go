package doctor

import (
	"regexp"
	"testing"
)

func TestMistakesInTheTargetAreNamedByTheirFlags(t *testing.T) {
	const secure = "mqtts://127.0.0.1"
	for target, want := range map[Target]string{
		{URL: "tcp://127.0.0.1"}:                     `the URL: the scheme "tcp" is not one of .*; did you mean "mqtt"\?`,
		{URL: "mqtt://127.0.0.1:0"}:                  `the URL: needs the broker's host and a port above 0`,
		{"mqtt://127.0.0.1", TLS{ServerName: "a"}}:   `a TLS flag: has no effect unless the URL is mqtts:// or wss://`,
		{secure, TLS{Fingerprint: "AB:CD"}}:          `--fingerprint: "AB:CD" is not the 64 hex digits .*`,
		{secure, TLS{KeyFile: "k"}}:                  `--key-file: needs --cert-file`,
		{secure, TLS{CertFile: "c", KeyFile: "k"}}:   `--cert-file: open c: .*`,
		{"broker", TLS{CAFile: "ca", CertFile: "c"}}: `the URL: "broker" has no scheme; .*; --ca-file: open ca: .*; --cert-file: needs --key-file`,
	} {
		if _, err := target.upstream(); err == nil || !regexp.MustCompile("^"+want+"$").MatchString(err.Error()) {
			t.Errorf("%+v:\n got %v\nwant %s", target, err, want)
		}
	}
}
