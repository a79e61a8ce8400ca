package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"
)

// KeyType is the algorithm of a certificate's key.
type KeyType string

// The key types that mqttwall makes: P-256, and RSA of 2,048 bits.
const (
	ECDSA KeyType = "ecdsa"
	RSA   KeyType = "rsa"
)

func (k KeyType) generate() (crypto.Signer, error) {
	if k == RSA {
		return rsa.GenerateKey(rand.Reader, 2048)
	}
	return ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
}

// CATemplate describes a CA that may sign certificates and revocation lists.
func CATemplate(name string, lifetime time.Duration) *x509.Certificate {
	template := newTemplate(name, lifetime)
	template.IsCA = true
	template.KeyUsage = x509.KeyUsageCertSign | x509.KeyUsageCRLSign
	return template
}

// LeafTemplate describes a certificate for host names and IP addresses. The
// first is also its common name, which is all that some firmware reads.
func LeafTemplate(usage x509.ExtKeyUsage, lifetime time.Duration, names ...string) *x509.Certificate {
	template := newTemplate(names[0], lifetime)
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.ExtKeyUsage = []x509.ExtKeyUsage{usage}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return template
}

func newTemplate(name string, lifetime time.Duration) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: name},
		// A device's clock may be set to another time zone.
		NotBefore:             now.Add(-24 * time.Hour),
		NotAfter:              now.Add(lifetime),
		BasicConstraintsValid: true,
	}
}

// Issue makes a key and a certificate for it, signed by ca or, if that is nil,
// by the new key itself.
func Issue(ca *tls.Certificate, template *x509.Certificate, keyType KeyType) (*tls.Certificate, error) {
	key, err := keyType.generate()
	if err != nil {
		return nil, fmt.Errorf("generate an %s key: %w", keyType, err)
	}
	cert := *template
	if keyType == RSA && !cert.IsCA {
		cert.KeyUsage |= x509.KeyUsageKeyEncipherment
	}
	if ca == nil {
		ca = &tls.Certificate{Leaf: &cert, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, &cert, ca.Leaf, key.Public(), ca.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("sign a certificate for %q: %w", cert.Subject.CommonName, err)
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

// EncodePEM returns a certificate's chain and key as LoadPair reads them.
func EncodePEM(cert *tls.Certificate) (chain, key []byte, err error) {
	for _, der := range cert.Certificate {
		chain = append(chain, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	der, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	return chain, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}

// Names returns a certificate's DNS names, e-mail addresses, IP addresses and URIs.
func Names(cert *x509.Certificate) []string {
	names := append(append([]string(nil), cert.DNSNames...), cert.EmailAddresses...)
	for _, ip := range cert.IPAddresses {
		names = append(names, ip.String())
	}
	for _, uri := range cert.URIs {
		names = append(names, uri.String())
	}
	return names
}
