//go:build unix

package auditlog_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/observe/syslog"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func onEveryTransport(t *testing.T, scenario func(t *testing.T, server *rsyslog)) {
	t.Helper()
	t.Parallel()
	for _, scheme := range []string{"udp", "tcp", "tls"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			scenario(t, startRsyslog(t, scheme))
		})
	}
}

func TestRecordsReachRsyslogAcrossItsRestart(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, server *rsyslog) {
		settings := "connections = true\n" + server.table() + "facility = 'authpriv'\n[store]\nnode = 'edge-1'\n"
		n := startNode(t, settings)
		n.violate("before")
		got := server.await(audit.Violation, "before")
		n.WaitAudit(testbed.Record{"event": "violation"})
		file, err := os.ReadFile(n.AuditPath)
		if got.header != "1 authpriv.warning edge-1 mqttwall violation" || !strings.Contains(string(file), got.text+"\n") {
			t.Errorf("rsyslog has %+v, and the file %s (%v)", got, file, err)
		}
		n.awaitMetrics("audit_syslog_queued_bytes 0")

		server.Stop()
		n.violate("zwölf")
		n.WaitAudit(testbed.Record{"event": "violation", "client_id": "zwölf"})
		n.reload(settings)
		n.awaitMetrics("audit_syslog_up 0", "ready 1", "audit_syslog_breaks_total 1", `audit_syslog_queued_bytes [1-9]\d+`)
		n.WaitLog("the syslog server takes no audit records")

		server.Start()
		server.await(audit.Violation, "zwölf")
		n.awaitMetrics("audit_syslog_up 1", "audit_syslog_lost_records_total 0")

		testbed.Connect(t, n.Addr, probe.Clean(packet.V311, "last"))
		n.Stop()
		server.await(audit.Disconnected, "last")
		testbed.Eventually(t, "rsyslog to have all that the file has", func() bool { return len(server.messages()) == len(n.Audit(nil)) })
	})
}

// openLog is the audit log of a node with this config, for records that no one client can cause.
func openLog(t *testing.T, table string) *audit.Log {
	t.Helper()
	cfg, err := config.Parse([]byte("data_dir = 'data'\n"+(&testbed.Wall{Addr: "127.0.0.1:0"}).Config(testbed.Addr(t), table)), t.TempDir())
	testbed.Must(t, err)
	sender := syslog.Start(cfg.Audit.Syslog.Options("edge-1"), zerolog.New(t.Output()))
	t.Cleanup(sender.Close)
	log, err := audit.Open(audit.Options{Node: "edge-1", Output: io.Discard, CopyTo: sender})
	testbed.Must(t, err)
	t.Cleanup(func() { log.Close() })
	return log
}

func TestTheLargestRecordArrivesAsOneWholeMessage(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, server *rsyslog) {
		// JSON spells this byte in six, and a name is not cut at it as it is at the lowest ones.
		log, text := openLog(t, server.table()), strings.Repeat("\x1f", 2000)
		log.Write(audit.Record{Event: audit.Violation, ClientID: text, Username: text, Topic: text, Detail: text, Evidence: []byte(text)}.
			WithCert(&rules.Certificate{Subject: text, Issuer: text, Serial: strings.Repeat("f", 100), Fingerprint: strings.Repeat("f", 64)}))
		whole := text[:256] + "…"
		if got := server.await(audit.Violation, whole); got.CertSubject != whole || len(got.text) < 7000 {
			t.Errorf("rsyslog has %d bytes: %s", len(got.text), got.text)
		}
	})
}

func TestAFleetsConnectsAllReachRsyslog(t *testing.T) {
	t.Parallel()
	server := startRsyslog(t, "tls")
	log := openLog(t, server.table())
	const devices = 5000
	for i := range devices {
		log.Write(audit.Record{Event: audit.Connected, ClientID: fmt.Sprint(i)})
	}
	testbed.Eventually(t, "a message for each device", func() bool {
		written, _ := os.ReadFile(server.output) // counting spares parsing it again and again
		return bytes.Count(written, []byte("\n")) >= devices && len(server.messages()) == devices
	})
}

func TestRecordsWaitWhileACertificateIsRefused(t *testing.T) {
	t.Parallel()
	for name, table := range map[string]func(*rsyslog) string{
		"the server's": func(r *rsyslog) string { return r.tlsTable(testca.New(r.t, "other"), r.ca.Client("node")) },
		"the node's":   func(r *rsyslog) string { return r.tlsTable(r.ca, testca.New(r.t, "other").Client("node")) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := startRsyslog(t, "tls")
			n := startNode(t, table(server))
			n.violate("meter")
			n.awaitMetrics("audit_syslog_up 0", "ready 1")
			n.Stop()
			n.WaitLog(`"records":1,`)
			if got := server.messages(); len(got) > 0 {
				t.Errorf("rsyslog has %+v", got)
			}
		})
	}
}

func TestAStalledServerHoldsUpNothingAndItsLossIsCounted(t *testing.T) {
	t.Parallel()
	server := startRsyslog(t, "tls")
	settings := server.table() + "queue_size = '1MiB'\n[[rule]]\naction = 'deny'\non = ['subscribe']\n"
	n := startNode(t, settings)
	n.violate("before")
	server.await(audit.Violation, "before")
	testbed.Must(t, server.Signal(syscall.SIGSTOP))

	// Escapes make each record about 2 KB.
	long := strings.Repeat("é", 120)
	for i := range 70 {
		client := testbed.Connect(t, n.Addr, probe.Login(probe.Clean(packet.V311, fmt.Sprint(i, long)), long, "secret"))
		for topic := range 15 {
			client.Subscribe(0, fmt.Sprint(topic, long))
		}
	}
	n.violate("after")
	n.WaitAudit(testbed.Record{"event": "violation", "client_id": "after"})
	n.reload(settings)
	n.awaitMetrics(`audit_syslog_lost_records_total [1-9]\d*`, "ready 1")
	n.WaitLog("as its queue was full")
	n.Stop()
	n.WaitLog("still waited at the stop")
}
