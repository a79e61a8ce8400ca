package config

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/observe/syslog"
)

func TestSyslogURLValues(t *testing.T) {
	wantValues[SyslogURL](t, map[string]string{
		"udp://h": "{udp h 514}", "TCP://h:601/": "{tcp h 601}", "tls://[::1]": "{tls ::1 6514}",
		"h:514": "!must start with", "syslog://h": "!must start with", "/dev/log": "!must start with", "udp": "!a host",
		"tcp://": "!must start with", "tcp://:514": "!a host", "tcp://::1": "!a host", "tls://u:p@h": "!a host", "tcp://h/x": "!a host",
		"tcp://h:0": "!a port from 1", "tcp://h:70000": "!a port from 1",
	})
}

func TestSyslogMistakes(t *testing.T) {
	for keys, want := range map[string]string{
		"facility = 'auth'":                    "audit.syslog.url: must be set",
		"url = 'tcp://h'\nserver_name = 'h'":   "server_name: has no effect unless the URL is tls://",
		"url = 'tls://h'\nca_file = 'missing'": "audit.syslog.ca_file: ",
		"url = 'tls://h'\ncert_file = 'a'":     "cert_file: needs key_file",
	} {
		if _, err := Parse([]byte(completed("[audit.syslog]\n"+keys)), t.TempDir()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", keys, err, want)
		}
	}
}

func TestEveryFacilityHasACode(t *testing.T) {
	field, _ := reflect.TypeFor[Syslog]().FieldByName("Facility")
	offered := slices.Sorted(strings.SplitSeq(field.Tag.Get("oneof"), ","))
	if known := slices.Sorted(maps.Keys(syslog.Facilities)); !slices.Equal(offered, known) {
		t.Errorf("the config offers %q, and the sender knows %q", offered, known)
	}
}

func TestUnchangedSyslogNeedsNoRestart(t *testing.T) {
	const text = "[audit.syslog]\nurl = 'tls://h'"
	if keys := loadText(t, text).KeepRestartKeys(loadText(t, text)); len(keys) > 0 {
		t.Errorf("named %q", keys)
	}
}
