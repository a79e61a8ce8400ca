package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/testca"
)

type fixedSource struct {
	source
	of  string
	all []*tls.Certificate
}

func (s fixedSource) kind() string                     { return s.of }
func (s fixedSource) certificates() []*tls.Certificate { return s.all }

func TestNotReadyWhileAnAutomaticCertificateIsServedExpired(t *testing.T) {
	t.Parallel()
	ca := testca.New(t, "root")
	expired := func(keyType pki.KeyType, names ...string) testca.Cert {
		return ca.Issue(pki.LeafTemplate(x509.ExtKeyUsageServerAuth, -time.Hour, names...), keyType)
	}
	valid := ca.Server(pki.ECDSA, "a.test", "*.b.test")
	for want, other := range map[string]testca.Cert{
		"<nil>": expired(pki.ECDSA, "a.test", "x.b.test", "*.b.test"),
		"listener secure serves an expired rsa certificate for a.test":   expired(pki.RSA, "a.test"),
		"listener secure serves an expired ecdsa certificate for c.test": expired(pki.ECDSA, "c.test", "a.test"),
	} {
		for kind, want := range map[string]string{acmeSource{}.kind(): want, fileSource{}.kind(): "<nil>"} {
			m := Manager{servers: []*Server{{name: "secure", source: fixedSource{of: kind, all: []*tls.Certificate{other.Certificate, valid.Certificate}}}}}
			if got := fmt.Sprint(m.Ready()); got != want {
				t.Errorf("%s: got %s, want %s", kind, got, want)
			}
		}
	}
}
