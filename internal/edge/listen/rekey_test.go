package listen_test

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
	"github.com/mqttwall/mqttwall/rules"
)

func joined(t *testing.T, files ...string) string {
	t.Helper()
	return testbed.WriteFile(t, t.TempDir(), "joined.pem", string(testca.Concat(t, files...)))
}

// vouch returns a certificate from one CA for the name and key of another.
func vouch(t *testing.T, by, other *testca.CA) testca.Cert {
	t.Helper()
	template := *other.Leaf
	template.SerialNumber = nil
	der, err := x509.CreateCertificate(rand.Reader, &template, by.Leaf, other.Leaf.PublicKey, by.PrivateKey)
	testbed.Must(t, err)
	file := testbed.WriteFile(t, t.TempDir(), "cross.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	return testca.Cert{Certificate: &tls.Certificate{Certificate: [][]byte{der}}, CertFile: file}
}

// sending has a device send further certificates after its own.
func sending(device testca.Cert, more ...testca.Cert) testca.Cert {
	for _, cert := range more {
		device.Certificate.Certificate = append(device.Certificate.Certificate, cert.Certificate.Certificate...)
	}
	return device
}

func numbered(ca *testca.CA, serial int64) testca.Cert {
	template := pki.LeafTemplate(x509.ExtKeyUsageClientAuth, time.Hour, "device")
	template.SerialNumber = big.NewInt(serial)
	return ca.Issue(template, pki.ECDSA)
}

// rekeying is a listener's files, two devices, and the revocation that ends one of them.
type rekeying struct {
	cas, lists   []string
	stays, loses testca.Cert
	revoke       func()
}

var rekeyings = map[string]func(t *testing.T, root *testca.CA) rekeying{
	"an intermediate": func(_ *testing.T, root *testca.CA) rekeying {
		old, next := root.Intermediate("factory"), root.Intermediate("factory")
		return rekeying{[]string{root.CertFile, old.CertFile, next.CertFile}, []string{root.CRLFile},
			sending(next.Client("d"), next.Cert), old.Client("d"), func() { root.Revoke(old.Cert) }}
	},
	"an intermediate with CAs below it": func(_ *testing.T, root *testca.CA) rekeying {
		old, next := root.Intermediate("factory"), root.Intermediate("factory")
		oldLine, nextLine := old.Intermediate("line"), next.Intermediate("line")
		return rekeying{[]string{oldLine.CertFile, nextLine.CertFile, old.CertFile, next.CertFile, root.CertFile}, []string{root.CRLFile},
			nextLine.Client("d"), oldLine.Client("d"), func() { root.Revoke(old.Cert) }}
	},
	"a root that vouched for its successor": func(t *testing.T, old *testca.CA) rekeying {
		next := testca.New(t, "root")
		cross := vouch(t, old, next)
		return rekeying{[]string{old.CertFile, cross.CertFile, next.CertFile}, []string{next.CRLFile},
			sending(next.Client("d"), cross), old.Client("d"), func() { next.Revoke(old.Cert) }}
	},
	"serial numbers that begin anew": func(_ *testing.T, root *testca.CA) rekeying {
		old, next := root.Intermediate("factory"), root.Intermediate("factory")
		loses := numbered(old, 2)
		return rekeying{[]string{root.CertFile, old.CertFile, next.CertFile}, []string{root.CRLFile, old.CRLFile},
			numbered(next, 2), loses, func() { old.Revoke(loses); root.Revoke(old.Cert) }}
	},
	"the new key lists a device of the old": func(t *testing.T, old *testca.CA) rekeying {
		next, loses := testca.New(t, "root"), numbered(old, 4)
		return rekeying{[]string{old.CertFile, next.CertFile}, []string{next.CRLFile}, numbered(old, 5), loses, func() { next.Revoke(loses) }}
	},
}

func TestRevocationTellsKeysOfOneNameApart(t *testing.T) {
	t.Parallel()
	for name, build := range rekeyings {
		t.Run(name, func(t *testing.T) {
			root := testca.New(t, "root")
			r := build(t, root)
			toml := func() string {
				return tlsListener + tlsTable(root) + asksForCerts(joined(t, r.cas...), joined(t, r.lists...))
			}
			e := start(t, toml())
			connect := func(device testca.Cert) rules.Client {
				e.served(root.ClientTLS(device))
				return rules.Client{Listener: "secure", Cert: e.last().Cert}
			}
			stays, loses := connect(r.stays), connect(r.loses)
			// The first release stored no key of the issuer.
			stored := *loses.Cert
			stored.IssuerKey = ""
			released := rules.Client{Listener: "secure", Cert: &stored}
			if e.IsRevoked(released) {
				t.Error("a stored session counts as revoked before anything is")
			}

			r.revoke()
			testbed.Must(t, e.Reload(e.parse(toml())))
			connect(r.stays)
			e.refuses(root.ClientTLS(r.loses))
			e.waitAudit("handshake.tls", "is revoked")
			if got := [3]bool{e.IsRevoked(stays), e.IsRevoked(loses), e.IsRevoked(released)}; got != [3]bool{false, true, true} {
				t.Errorf("the sessions of the honest, the revoked and the revoked stored device count as revoked: %v", got)
			}
		})
	}
}

func TestRevokedCAThatOnlyTheClientSendsCounts(t *testing.T) {
	t.Parallel()
	root := testca.New(t, "root")
	factory := root.Intermediate("factory")
	line := factory.Intermediate("line")
	root.Revoke(factory.Cert)
	e := start(t, tlsListener+tlsTable(root)+asksForCerts(joined(t, root.CertFile, line.CertFile), root.CRLFile))
	e.refuses(root.ClientTLS(sending(line.Client("d"), line.Cert, factory.Cert)))
	e.waitAudit("handshake.tls", `"CN=factory"`, "is revoked")
}
