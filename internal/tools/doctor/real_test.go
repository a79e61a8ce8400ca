package doctor

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestNothingFalseOnMosquitto(t *testing.T) {
	eachAtOnce(t, probe.Versions, func(t *testing.T, version packet.Version) {
		broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{
			Users: users, Config: "max_queued_messages 0\nmax_inflight_messages 100\nallow_duplicate_messages true",
		})
		report := examine(t, optionsFor(broker.Addr, version))
		want := map[string]Status{"overlap": Note, "overlap-copies": Note}
		if version == packet.V31 {
			delete(want, "overlap")
		}
		wantOnly(t, report, want)
		if report.NeedsHeldSessions != NeedNo {
			t.Errorf("needs held sessions: %s", report.NeedsHeldSessions)
		}
	})
}

func TestSettingsForMosquitto(t *testing.T) {
	type row struct {
		config string
		copies upstream.Versions
	}
	const everyVersion = upstream.MQTT31 | upstream.MQTT311 | upstream.MQTT5
	eachAtOnce(t, map[string]row{
		"one copy":     {"allow_duplicate_messages false", upstream.Profiles()["mosquitto"].CopyPerSubscription},
		"duplicates":   {"allow_duplicate_messages true", everyVersion},
		"restricted":   {"allow_duplicate_messages true\nretain_available false\nmax_qos 0\nallow_zero_length_clientid false", everyVersion},
		"one per user": {"allow_duplicate_messages true\nuse_username_as_clientid true", everyVersion},
	}, func(t *testing.T, r row) {
		broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{Users: users, Config: r.config})
		report := examineTranslation(t, broker.Addr, packet.V311)
		if got := pasted(t, report); got.Versions != 0 || got.Lacks != 0 || got.CopyPerSubscription != r.copies {
			t.Errorf("want only copy_per_subscription, with %v", r.copies.Names())
		}
	})
}

func TestSilentDropsOfMosquitto(t *testing.T) {
	t.Parallel()
	broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{Config: "max_queued_messages 5"})
	options := optionsFor(broker.Addr, packet.V311)
	options.Intrusive, options.Only = false, []string{OfflineQueue, backlog}
	report := examine(t, options)
	if !strings.HasPrefix(report.Findings[1].Observed, "100 acknowledged, 5 delivered") || report.NeedsHeldSessions != NeedLongAbsences {
		t.Error("want the drops, and held sessions for long absences")
	}
}

func TestTLSWithClientCertificate(t *testing.T) {
	t.Parallel()
	dir, addr := t.TempDir(), testbed.Addr(t)
	issue := func(name string, ca *tls.Certificate, template *x509.Certificate) (cert *tls.Certificate, certFile, keyFile string) {
		cert, err := pki.Issue(ca, template, pki.ECDSA)
		testbed.Must(t, err)
		chain, key, err := pki.EncodePEM(cert)
		testbed.Must(t, err)
		return cert, testbed.WriteFile(t, dir, name+".pem", string(chain)), testbed.WriteFile(t, dir, name+".key", string(key))
	}
	ca, caFile, _ := issue("ca", nil, pki.CATemplate("test", time.Hour))
	withoutSAN := pki.LeafTemplate(x509.ExtKeyUsageServerAuth, time.Hour, "broker.test")
	withoutSAN.DNSNames = nil
	server, serverCert, serverKey := issue("server", ca, withoutSAN)
	_, clientCert, clientKey := issue("client", ca, pki.LeafTemplate(x509.ExtKeyUsageClientAuth, time.Hour, "doctor.test"))
	testbed.StartMosquitto(t, testbed.MosquittoOptions{Config: fmt.Sprintf(
		"listener %s 127.0.0.1\ncafile %s\ncertfile %s\nkeyfile %s\nrequire_certificate true",
		strings.TrimPrefix(addr, "127.0.0.1:"), caFile, serverCert, serverKey)}).WaitLog("running")

	options := optionsFor(addr, packet.V311)
	options.URL, options.Only = "mqtts://"+addr, []string{Resend}
	if _, err := Examine(t.Context(), options); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("with an unknown CA: %v", err)
	}
	pin := pki.Fingerprint(server.Leaf)
	for want, settings := range map[string]TLS{
		"server_name = \"broker.test\"\nallow_common_name = true": {CAFile: caFile, ServerName: "broker.test", AllowCommonName: true},
		fmt.Sprintf("fingerprints = [%q]", pin):                   {Fingerprint: pin},
	} {
		settings.CertFile, settings.KeyFile = clientCert, clientKey
		options.TLS = settings
		report := examine(t, options)
		if report.Findings[0].Status != OK || !strings.Contains(report.Upstream, want) {
			t.Errorf("want a finding, and %s to paste", want)
		}
		pasted(t, report)
	}
}

func TestMendedThroughMqttwall(t *testing.T) {
	eachAtOnce(t, map[string]packet.Version{"3.1.1": packet.V311, "5.0": packet.V5}, func(t *testing.T, version packet.Version) {
		broker := testbed.StartLenient(t, lenient.Options{Faults: lenient.WolfMQTT(), Users: users})
		wall := testbed.StartWall(t, broker.Addr(), `profile = "wolfmqtt-2.0"`)
		options := optionsFor(wall.Addr, version)
		options.TopicPrefix = "long/enough/for/128/filters/to/exceed/the/packet/size"
		// What mqttwall makes of versions and features is a matter for the tests of translation.
		for _, c := range checks {
			if !slices.Contains(translationChecks, c.name) {
				options.Only = append(options.Only, c.name)
			}
		}
		report := examine(t, options)
		// Replaying retained messages stays the broker's business.
		wantOnly(t, report, map[string]Status{"overlap": Note, "retained": Fault, "will-size": Note, "packet-size": Note})
		if report.NeedsHeldSessions != NeedNo {
			t.Errorf("needs held sessions: %s", report.NeedsHeldSessions)
		}
	})
}
