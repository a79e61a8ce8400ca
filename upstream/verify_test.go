package upstream_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
	"github.com/mqttwall/mqttwall/upstream"
)

func TestCommonNamesAndPins(t *testing.T) {
	t.Parallel()
	ca, stranger := testca.New(t, "root"), testca.New(t, "root")
	template := pki.CATemplate("constrained", time.Hour)
	template.PermittedDNSDomains = []string{"inside.test"}
	constrained := ca.Issue(template, pki.ECDSA)
	issue := func(by testca.Cert, lifetime time.Duration, commonName string, sans ...string) *tls.Certificate {
		template := pki.LeafTemplate(x509.ExtKeyUsageServerAuth, lifetime, commonName)
		template.DNSNames, template.IPAddresses = sans, nil
		cert, err := pki.Issue(by.Certificate, template, pki.ECDSA)
		testbed.Must(t, err)
		cert.Certificate = append(cert.Certificate, by.Leaf.Raw)
		return cert
	}
	named, expired := issue(ca.Cert, time.Hour, "broker.test"), issue(ca.Cert, -time.Hour, "broker.test")
	roots := ca.ClientTLS().RootCAs
	strict, lenient := pki.BrokerTrust{Roots: roots}, pki.BrokerTrust{Roots: roots, AllowCommonName: true}
	pinned := pki.BrokerTrust{Fingerprints: []string{pki.Fingerprint(ca.Leaf), pki.Fingerprint(expired.Leaf)}}
	const accepted = "<nil>"
	for name, tc := range map[string]struct {
		cert             *tls.Certificate
		trust            pki.BrokerTrust
		serverName, want string
	}{
		"not allowed":             {named, strict, "broker.test", fmt.Sprintf("allow_common_name = true, or pin it with fingerprints = [%q]", pki.Fingerprint(named.Leaf))},
		"not allowed, by address": {named, strict, "", `allow_common_name = true and server_name = "broker.test"`},
		"allowed":                 {named, lenient, "BROKER.test", accepted},
		"an address":              {issue(ca.Cert, time.Hour, "127.0.0.1"), lenient, "", accepted},
		"a wildcard":              {issue(ca.Cert, time.Hour, "*.fleet.test"), lenient, "a.fleet.test", accepted},
		"a SAN":                   {issue(ca.Cert, time.Hour, "other", "broker.test"), lenient, "broker.test", accepted},
		"another name":            {named, lenient, "other.test", "not other.test"},
		"another address":         {issue(ca.Cert, time.Hour, "127.0.0.2"), lenient, "", "not 127.0.0.1"},
		"a SAN of another name":   {issue(ca.Cert, time.Hour, "broker.test", "other.test"), lenient, "broker.test", "not broker.test"},
		"another CA":              {issue(stranger.Cert, time.Hour, "broker.test"), lenient, "broker.test", "unknown authority"},
		"expired":                 {expired, lenient, "broker.test", "has expired"},
		"within a constraint":     {issue(constrained, time.Hour, "a.inside.test"), lenient, "a.inside.test", accepted},
		"beyond a constraint":     {issue(constrained, time.Hour, "broker.test"), lenient, "broker.test", "not permitted"},
		"pinned":                  {expired, pinned, "", accepted},
		"only its CA is pinned":   {named, pinned, "broker.test", pki.Fingerprint(named.Leaf) + ", which is not pinned"},
	} {
		s := startServer(t, func(conn net.Conn) { drain(tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{*tc.cert}})) })
		u := newUpstream(t, upstream.Config{URLs: urls("mqtts", s.addr), TLS: tc.trust.ClientConfig(tc.serverName)})
		conn, err := u.Dial(t.Context(), upstream.Origin{})
		if !strings.Contains(fmt.Sprint(err), tc.want) {
			t.Errorf("%s: got %v, want %s", name, err, tc.want)
		}
		if err == nil {
			_ = conn.Close()
		}
	}
}
