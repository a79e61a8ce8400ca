package auditlog_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestConnectionsAreRecordedOnBothPaths(t *testing.T) {
	t.Parallel()
	for path, connect := range map[string]func(packet.Version, string) packet.Connect{"relayed": probe.Clean, "held": probe.Persistent} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			n := startNode(t, "")
			unrecorded := testbed.Connect(t, n.Addr, connect(packet.V311, "unrecorded"))
			unrecorded.Raw.Disconnect()
			n.WaitLog("connection ended")
			n.reload("connections = true\n[[rule]]\naction = 'deny'\non = ['connect']\nclient_ids = ['refused']")

			clients := map[string]*testbed.Client{}
			for _, id := range []string{"polite", "abrupt", "kicked", "stays"} {
				clients[id] = testbed.Connect(t, n.Addr, connect(packet.V311, id))
				n.WaitAudit(testbed.Record{"event": "connected", "client_id": id, "path": path, "version": "3.1.1"})
			}
			ended := func(id, by, why string) {
				t.Helper()
				if got := n.WaitAudit(testbed.Record{"event": "disconnected", "client_id": id}); got["by"] != by || got["path"] != path || !strings.Contains(got["detail"], why) {
					t.Errorf("got %v, want an end by %s for %q", got, by, why)
				}
			}
			clients["polite"].Raw.Disconnect()
			ended("polite", "client", "DISCONNECT")
			clients["abrupt"].Raw.Close()
			ended("abrupt", "client", "closed the connection")
			n.Do("clients", "kick", "kicked")
			ended("kicked", "mqttwall", "the operator")
			if _, err := testbed.Dial(t, n.Addr).Raw.Connect(connect(packet.V311, "refused")); err == nil {
				t.Error("the refused client got in")
			}
			var status api.Status
			testbed.Must(t, json.Unmarshal([]byte(n.get(api.Prefix+"status")), &status))
			if len(status.Offenders) != 1 || status.Offenders[0].ClientID != "refused" || len(status.Violations) > 0 {
				t.Errorf("the console would show %+v and %+v", status.Offenders, status.Violations)
			}
			n.Stop()
			ended("stays", "mqttwall", "stopping")

			if in, out := n.Audit(testbed.Record{"event": "connected"}), n.Audit(testbed.Record{"event": "disconnected"}); len(in) != len(clients) || len(out) != len(clients) {
				t.Errorf("for %d clients there are the records %v and %v", len(clients), in, out)
			}
		})
	}
}

func TestTheBrokerIsNamedWhenItEndsAConnection(t *testing.T) {
	t.Parallel()
	n := startNode(t, "connections = true")
	testbed.Connect(t, n.Addr, probe.Clean(packet.V311, "meter"))
	n.broker.Stop()
	n.WaitAudit(testbed.Record{"event": "disconnected", "client_id": "meter", "by": "broker"})
}

// naming adds to want the fields of a certificate.
func naming(cert testca.Cert, want testbed.Record) testbed.Record {
	maps.Copy(want, testbed.Record{
		"cert_subject": cert.Leaf.Subject.String(), "cert_issuer": cert.Leaf.Issuer.String(),
		"cert_serial": cert.Leaf.SerialNumber.Text(16), "cert_fingerprint": fmt.Sprintf("%x", sha256.Sum256(cert.Leaf.Raw)),
	})
	return want
}

func TestRecordsNameTheNodeAndTheCertificate(t *testing.T) {
	t.Parallel()
	ca, secure := testca.New(t, "fleet"), testbed.Addr(t)
	own, revoked, foreign := ca.Client("d1"), ca.Client("d3"), testca.New(t, "other").Client("d1")
	ca.Revoke(revoked)
	n := startNode(t, fmt.Sprintf("connections = true\n[[listener]]\nname = 'secure'\nurl = 'mqtts://%s'\n[listener.tls]\n%s"+
		"client_ca_file = %q\ncrl_file = %q\nclient_id_must_match = true\n", secure, ca.Server(pki.ECDSA).TOML(), ca.CertFile, ca.CRLFile))

	for _, refusal := range []struct {
		cert testca.Cert
		want testbed.Record
	}{
		{own, testbed.Record{"rule": "client_id_must_match", "client_id": "d2"}},
		{revoked, testbed.Record{"check": "handshake.tls"}},
		{foreign, testbed.Record{"check": "handshake.tls"}},
	} {
		if _, err := testbed.TryPaho(t, secure, testbed.PahoOptions{ClientID: "d2", TLS: ca.ClientTLS(refusal.cert)}); err == nil {
			t.Fatal("d2 got in")
		}
		n.WaitAudit(naming(refusal.cert, refusal.want))
	}

	testbed.ConnectPaho(t, secure, testbed.PahoOptions{ClientID: "d1", Persistent: true, TLS: ca.ClientTLS(own)}).Subscribe("t", 1)
	n.Do("clients", "kick", "d1")
	n.WaitAudit(naming(own, testbed.Record{"action": "kick"}))
	n.WaitAudit(naming(own, testbed.Record{"event": "disconnected"}))

	// After a restart, the certificate can only come from the store.
	n.Restart()
	testbed.Eventually(t, "a message for the absent device to be dropped", func() bool {
		n.broker.Inject(probe.Message("t", 0, "m"))
		return len(n.Audit(naming(own, testbed.Record{"rule": "qos0.device_away"}))) > 0
	})

	n.Stop()
	host, err := os.Hostname()
	testbed.Must(t, err)
	if named, all := n.Audit(testbed.Record{"node": host}), n.Audit(nil); len(named) != len(all) {
		t.Errorf("%d of %d records name the node %s", len(named), len(all), host)
	}
}

func TestTheLogLevelFollowsAReload(t *testing.T) {
	t.Parallel()
	n := startNode(t, "")
	for _, level := range []string{"warn", "info"} {
		n.reload(fmt.Sprintf("[log]\nlevel = %q", level))
		testbed.Connect(t, n.Addr, probe.Clean(packet.V311, "at-"+level)).Ping()
	}
	n.Stop()
	if log := n.Log(); strings.Count(log, "client connected") != 1 || !regexp.MustCompile(`at-info.*client connected`).MatchString(log) || strings.Contains(log, "need_restart") {
		t.Errorf("the log is:\n%s", log)
	}
}
