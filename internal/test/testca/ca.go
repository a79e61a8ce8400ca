// Package testca gives tests certificate authorities on loopback: a plain one
// that signs and revokes on request, and an ACME one with a DNS server of its own.
package testca

import (
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

const lifetime = 24 * time.Hour

// Cert is a certificate and its key, in memory and in files.
type Cert struct {
	*tls.Certificate
	CertFile, KeyFile string
}

// TOML returns the config keys that name the files.
func (c Cert) TOML() string {
	return fmt.Sprintf("cert_file = %q\nkey_file = %q\n", c.CertFile, c.KeyFile)
}

// CA signs certificates, and keeps a revocation list in CRLFile.
type CA struct {
	Cert
	CRLFile string

	t       testing.TB
	revoked []x509.RevocationListEntry
}

// New makes a root CA.
func New(t testing.TB, name string) *CA {
	t.Helper()
	return newCA(t, issue(t, nil, pki.CATemplate(name, lifetime), pki.ECDSA))
}

// Intermediate makes a CA below this one.
func (ca *CA) Intermediate(name string) *CA {
	ca.t.Helper()
	return newCA(ca.t, ca.Issue(pki.CATemplate(name, lifetime), pki.ECDSA))
}

func newCA(t testing.TB, cert Cert) *CA {
	t.Helper()
	ca := &CA{Cert: cert, CRLFile: filepath.Join(filepath.Dir(cert.CertFile), "crl.pem"), t: t}
	ca.Revoke()
	return ca
}

func issue(t testing.TB, parent *tls.Certificate, template *x509.Certificate, keyType pki.KeyType) Cert {
	t.Helper()
	cert, err := pki.Issue(parent, template, keyType)
	testbed.Must(t, err)
	chain, key, err := pki.EncodePEM(cert)
	testbed.Must(t, err)
	dir := t.TempDir()
	return Cert{cert, testbed.WriteFile(t, dir, "cert.pem", string(chain)), testbed.WriteFile(t, dir, "key.pem", string(key))}
}

// Issue signs any template.
func (ca *CA) Issue(template *x509.Certificate, keyType pki.KeyType) Cert {
	ca.t.Helper()
	return issue(ca.t, ca.Certificate, template, keyType)
}

// Server issues a server certificate, by default for localhost and its addresses.
func (ca *CA) Server(keyType pki.KeyType, names ...string) Cert {
	ca.t.Helper()
	if len(names) == 0 {
		names = []string{"localhost", "127.0.0.1", "::1"}
	}
	return ca.Issue(pki.LeafTemplate(x509.ExtKeyUsageServerAuth, lifetime, names...), keyType)
}

// Client issues a client certificate with name as its common name and its SAN.
func (ca *CA) Client(name string) Cert {
	ca.t.Helper()
	return ca.Issue(pki.LeafTemplate(x509.ExtKeyUsageClientAuth, lifetime, name), pki.ECDSA)
}

// Revoke adds certificates to the list, and replaces CRLFile.
func (ca *CA) Revoke(certs ...Cert) {
	ca.t.Helper()
	now := time.Now()
	for _, cert := range certs {
		ca.revoked = append(ca.revoked, x509.RevocationListEntry{SerialNumber: cert.Leaf.SerialNumber, RevocationTime: now})
	}
	signer, _ := ca.PrivateKey.(crypto.Signer)
	der, err := x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
		Number: big.NewInt(now.UnixNano()), ThisUpdate: now, NextUpdate: now.Add(lifetime), RevokedCertificateEntries: ca.revoked,
	}, ca.Leaf, signer)
	testbed.Must(ca.t, err)
	Replace(ca.t, ca.CRLFile, pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: der}))
}

// ClientTLS trusts this CA, and shows the certificate, if one is given, whoever
// the server asks for.
func (ca *CA) ClientTLS(own ...Cert) *tls.Config {
	cfg := Trusting(ca.Leaf)
	for _, cert := range own {
		cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return cert.Certificate, nil }
	}
	return cfg
}

// Trusting returns a client's config with these roots.
func Trusting(roots ...*x509.Certificate) *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: pki.Pool(roots)}
}

// RSAOnly narrows a client's config to what old firmware supports: TLS 1.2 and the
// one suite 0xc02f.
func RSAOnly(cfg *tls.Config) *tls.Config {
	cfg = cfg.Clone()
	cfg.MaxVersion, cfg.CipherSuites = tls.VersionTLS12, []uint16{tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256}
	return cfg
}

// Replace swaps a file's contents in one step.
func Replace(t testing.TB, path string, data []byte) {
	t.Helper()
	testbed.Must(t, os.WriteFile(path+".new", data, 0o600))
	testbed.Must(t, os.Rename(path+".new", path))
}

// Concat returns the contents of the files, one after the other.
func Concat(t testing.TB, paths ...string) []byte {
	t.Helper()
	var all []byte
	for _, path := range paths {
		data, err := os.ReadFile(path)
		testbed.Must(t, err)
		all = append(all, data...)
	}
	return all
}
