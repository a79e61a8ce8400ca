//go:build linux

package bench

import (
	"crypto/tls"
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestAHandshakeOfTheOtherKindFailsTheRun(t *testing.T) {
	t.Parallel()
	for _, proxy := range []program{mqttwall, haproxy} {
		for want, resumes := range map[string]bool{"was resumed": false, "was not resumed": true} {
			o := tiny(t, io.Discard)
			err := runTrial(t.Context(), &o, "reconnect", side{string(proxy), proxy, mosquitto, func(t *trial) error {
				if err := t.start(setup{tls: true}); err != nil {
					return err
				}
				tickets := tls.NewLRUClientSessionCache(1)
				_, err := t.connectTLS("first", tickets, resumes)
				if err == nil {
					_, err = t.connectTLS("second", tickets, resumes)
				}
				return err
			}}, nil)
			if !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%s: got %v, want %q", proxy, err, want)
			}
		}
	}
}
