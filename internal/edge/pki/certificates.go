package pki

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"encoding/asn1"
	"encoding/hex"
	"fmt"
	"slices"
)

// Purpose is what a CA is trusted for, as an extended key usage.
type Purpose string

// The purposes of RFC 5280, 4.2.1.12.
const (
	ForServers Purpose = "1.3.6.1.5.5.7.3.1"
	ForClients Purpose = "1.3.6.1.5.5.7.3.2"
	forAny     Purpose = "2.5.29.37.0"
)

// entry is a certificate in a file.
type entry struct {
	der      []byte
	cert     *x509.Certificate // nil if there is an err
	err      error
	settings trustSettings
}

// trustSettings follow the certificate in OpenSSL's TRUSTED CERTIFICATE block.
type trustSettings struct {
	Trusted  []asn1.ObjectIdentifier `asn1:"optional"`
	Rejected []asn1.ObjectIdentifier `asn1:"optional,tag:0"`
}

// reject is OpenSSL's rule: a list of trusted purposes rejects all others.
func (s trustSettings) reject(purpose Purpose) bool {
	covers := func(id asn1.ObjectIdentifier) bool {
		return Purpose(id.String()) == purpose || Purpose(id.String()) == forAny
	}
	return slices.ContainsFunc(s.Rejected, covers) || s.Trusted != nil && !slices.ContainsFunc(s.Trusted, covers)
}

func readEntries(file string) ([]entry, error) {
	blocks, err := readBlocks(file, "CERTIFICATE", "TRUSTED CERTIFICATE", "X509 CERTIFICATE")
	entries := make([]entry, len(blocks))
	for i, block := range blocks {
		e := &entries[i]
		if err := e.parse(block.Bytes); err != nil {
			e.err = fmt.Errorf("certificate %d in %s cannot be read: %w", i+1, file, Explain(err))
		}
	}
	return entries, err
}

func (e *entry) parse(der []byte) error {
	e.der = der
	rest, err := asn1.Unmarshal(der, new(asn1.RawValue))
	if err == nil && len(rest) > 0 {
		e.der = der[:len(der)-len(rest)]
		_, err = asn1.Unmarshal(rest, &e.settings)
	}
	if err == nil {
		e.cert, err = x509.ParseCertificate(e.der)
	}
	return err
}

// readAll refuses a file with a certificate that cannot be read.
func readAll(file string) ([]entry, error) {
	entries, err := readEntries(file)
	return entries, cmp.Or(err, firstError(entries))
}

func firstError(entries []entry) error {
	for _, e := range entries {
		if e.err != nil {
			return e.err
		}
	}
	return nil
}

// LoadCertificates reads the certificates in a file, whatever they are trusted for.
func LoadCertificates(file string) ([]*x509.Certificate, error) {
	entries, err := readAll(file)
	if err != nil {
		return nil, err
	}
	certs := make([]*x509.Certificate, len(entries))
	for i, e := range entries {
		certs[i] = e.cert
	}
	return certs, nil
}

// Pool returns the certificates as a set of trusted roots.
func Pool(certs []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range certs {
		pool.AddCert(cert)
	}
	return pool
}

// LoadRoots reads a file of CAs. No chain verifies through one whose trust settings reject the purpose.
func LoadRoots(file string, purpose Purpose) (*x509.CertPool, error) {
	cas, err := loadAuthorities(file, purpose)
	return cas.pool(), err
}

// authorities are the certificates of a CA file.
type authorities struct{ trusted, rejected []*x509.Certificate }

func loadAuthorities(file string, purpose Purpose) (a authorities, err error) {
	entries, err := readAll(file)
	if err != nil {
		return a, err
	}
	for _, e := range entries {
		// OpenSSL takes an old root for a CA if only its key usage says so.
		if c := e.cert; !c.BasicConstraintsValid && c.KeyUsage&x509.KeyUsageCertSign != 0 && signedBy(c, c) {
			c.BasicConstraintsValid, c.IsCA, c.MaxPathLen = true, true, -1
		}
		if e.settings.reject(purpose) {
			a.rejected = append(a.rejected, e.cert)
		} else {
			a.trusted = append(a.trusted, e.cert)
		}
	}
	a.trusted = slices.DeleteFunc(a.trusted, a.rejects)
	if len(a.trusted) == 0 {
		return a, fmt.Errorf("the trust settings in %s reject all of its certificates for this use; `openssl x509 -in %[1]s` writes one without them", file)
	}
	return a, nil
}

func (a authorities) rejects(cert *x509.Certificate) bool {
	return slices.ContainsFunc(a.rejected, func(r *x509.Certificate) bool {
		return bytes.Equal(r.RawSubject, cert.RawSubject) && bytes.Equal(r.RawSubjectPublicKeyInfo, cert.RawSubjectPublicKeyInfo)
	})
}

func (a authorities) pool() *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range a.trusted {
		pool.AddCertWithConstraint(cert, func(chain []*x509.Certificate) error {
			if i := slices.IndexFunc(chain, a.rejects); i >= 0 {
				return fmt.Errorf("the CA file's trust settings reject %s", chain[i].Subject)
			}
			return nil
		})
	}
	return pool
}

// signedBy asks only whose signature it is, and not whether that counts.
func signedBy(cert, issuer *x509.Certificate) bool {
	return bytes.Equal(cert.RawIssuer, issuer.RawSubject) && issuer.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}

// Fingerprint returns the SHA-256 of a certificate, in lower-case hex.
func Fingerprint(cert *x509.Certificate) string { return digest(cert.Raw) }

func digest(der []byte) string {
	sum := sha256.Sum256(der)
	return hex.EncodeToString(sum[:])
}
