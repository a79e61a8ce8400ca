package edge_test

import (
	"crypto/x509"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
)

func TestBrokerNamedOnlyByItsCommonName(t *testing.T) {
	t.Parallel()
	ca, addr := testca.New(t, "root"), testbed.Addr(t)
	template := pki.LeafTemplate(x509.ExtKeyUsageServerAuth, time.Hour, "127.0.0.1")
	template.IPAddresses = nil
	cert := ca.Issue(template, pki.ECDSA)
	testbed.StartMosquitto(t, testbed.MosquittoOptions{
		Config: fmt.Sprintf("listener %d 127.0.0.1\ncertfile %s\nkeyfile %s\n", testca.Port(addr), cert.CertFile, cert.KeyFile),
	}).WaitLog(" running")
	_, printed, _ := strings.Cut(strings.TrimSpace(testbed.Run(t, "openssl", "x509", "-noout", "-fingerprint", "-sha256", "-in", cert.CertFile)), "=")

	w, byCA := testbed.NewWall(t), fmt.Sprintf("ca_file = %q\n", ca.CertFile)
	config := listener("mqtt", w.Addr)
	for name, keys := range map[string]string{"strict": byCA, "named": byCA + "allow_common_name = true\n", "pinned": fmt.Sprintf("fingerprints = [%q]\n", printed)} {
		config += fmt.Sprintf("[[route]]\nupstream = %[1]q\nclient_ids = [%[1]q]\n[[upstream]]\nname = %[1]q\nurl = \"mqtts://%s\"\n[upstream.tls]\n%s", name, addr, keys)
	}
	run(w, config)
	for _, id := range []string{"named", "pinned"} {
		publishOnce(t, w.Addr, testbed.PahoOptions{ClientID: id})
	}
	wantRefused(t, w.Addr, testbed.PahoOptions{ClientID: "strict"})
	w.WaitLog("set allow_common_name = true, or pin it with fingerprints")

	said, err := exec.CommandContext(t.Context(), testbed.Binary(t), "doctor", "mqtts://"+addr, "--ca-file", ca.CertFile).CombinedOutput()
	if err == nil || !strings.Contains(string(said), "give --allow-common-name, or pin it with --fingerprint "+pki.Fingerprint(cert.Leaf)) {
		t.Errorf("the doctor ended with %v, and said %s", err, said)
	}
}
