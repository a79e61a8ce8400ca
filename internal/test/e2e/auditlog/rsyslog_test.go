//go:build unix

package auditlog_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
)

// rsyslog is a real rsyslogd with its default limits. Over TLS it wants a certificate for "node".
// It uses OpenSSL, as its driver for GnuTLS can take seconds over a handshake.
type rsyslog struct {
	*testbed.Process
	t            *testing.T
	scheme, addr string
	output       string
	ca           *testca.CA
}

// A server for UDP has a TCP input too, by which the test sees that it has started.
const rsyslogConfig = `
global(workDirectory=%[1]q defaultNetstreamDriverCAFile=%[2]q defaultNetstreamDriverCertFile=%[3]q defaultNetstreamDriverKeyFile=%[4]q)
template(name="parts" type="string"
	string="%%protocol-version%% %%pri-text%% %%hostname%% %%app-name%% %%msgid%%\t%%structured-data%%\t%%msg%%\n")
ruleset(name="remote") { action(type="omfile" file=%[5]q template="parts") }
*.* action(type="omfile" file="%[1]s/own.log")
%[6]s
input(type="imtcp" address="127.0.0.1" port=%[7]q ruleset="remote")
`

func startRsyslog(t *testing.T, scheme string) *rsyslog {
	t.Helper()
	dir := t.TempDir()
	r := &rsyslog{t: t, scheme: scheme, addr: testbed.Addr(t), output: filepath.Join(dir, "remote.log"), ca: testca.New(t, "logs")}
	_, port, _ := net.SplitHostPort(r.addr)
	modules := map[string]string{
		"udp": fmt.Sprintf(`module(load="imudp") input(type="imudp" address="127.0.0.1" port=%q ruleset="remote") module(load="imtcp")`, port),
		"tcp": `module(load="imtcp")`,
		"tls": `module(load="imtcp" streamDriver.name="ossl" streamDriver.mode="1" streamDriver.authMode="x509/name" permittedPeer="node")`,
	}
	own := r.ca.Server(pki.ECDSA)
	config := testbed.WriteFile(t, dir, "rsyslog.conf", fmt.Sprintf(rsyslogConfig, dir, r.ca.CertFile, own.CertFile, own.KeyFile, r.output, modules[scheme], port))
	r.Process = testbed.StartProcess(t, []string{r.addr}, testbed.Need(t, "rsyslogd"), "-n", "-iNONE", "-f", config)
	return r
}

// table returns the [audit.syslog] that reaches this server.
func (r *rsyslog) table() string {
	if r.scheme == "tls" {
		return r.tlsTable(r.ca, r.ca.Client("node"))
	}
	return fmt.Sprintf("[audit.syslog]\nurl = '%s://%s'\n", r.scheme, r.addr)
}

func (r *rsyslog) tlsTable(trusted *testca.CA, shown testca.Cert) string {
	return fmt.Sprintf("[audit.syslog]\nurl = 'tls://%s'\nca_file = %q\n%s", r.addr, trusted.CertFile, shown.TOML())
}

// message is what rsyslog has made of one message.
type message struct {
	header   string
	sequence int
	text     string
	audit.Line
}

// messages leaves out repeats, and requires that every message is a whole record.
func (r *rsyslog) messages() (all []message) {
	r.t.Helper()
	written, _ := os.ReadFile(r.output) // there is no file before the first message
	seen := map[int]bool{}
	for line := range strings.Lines(string(written)) {
		if !strings.HasSuffix(line, "\n") {
			break
		}
		parts := strings.SplitN(strings.TrimSpace(line), "\t", 3)
		m := message{header: parts[0], text: parts[len(parts)-1]}
		if _, err := fmt.Sscanf(parts[1], `[meta sequenceId="%d"]`, &m.sequence); err != nil || json.Unmarshal([]byte(m.text), &m.Line) != nil {
			r.t.Fatalf("rsyslog wrote %q", line)
		}
		if !seen[m.sequence] {
			all, seen[m.sequence] = append(all, m), true
		}
	}
	return all
}

func (r *rsyslog) await(event audit.Event, clientID string) (found message) {
	r.t.Helper()
	testbed.Eventually(r.t, fmt.Sprintf("rsyslog to have %s of %.20q", event, clientID), func() bool {
		all := r.messages()
		i := slices.IndexFunc(all, func(m message) bool { return m.Event == event && m.ClientID == clientID })
		if i >= 0 {
			found = all[i]
		}
		return i >= 0
	})
	return found
}
