package pki

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"slices"
	"time"
)

// Trust says whose client certificates count.
type Trust struct {
	Roots *x509.CertPool
	// NextUpdate is when the first revocation list is due, or zero.
	NextUpdate time.Time

	revoked map[serialKey]bool
	// revokedCAs holds the subjects of revoked CAs, and of the CAs below them.
	revokedCAs map[string]bool
}

type serialKey struct{ issuer, serial string }

// LoadTrust reads the CAs and, unless crlFile is empty, the revocation lists
// that they signed.
func LoadTrust(caFile, crlFile string) (*Trust, error) {
	cas, err := LoadCertificates(caFile)
	if err != nil {
		return nil, err
	}
	t := &Trust{Roots: Pool(cas), revoked: map[serialKey]bool{}, revokedCAs: map[string]bool{}}
	if crlFile == "" {
		return t, nil
	}
	lists, err := loadAll(crlFile, "X509 CRL", parseList)
	if err != nil {
		return nil, err
	}
	for _, list := range lists {
		if err := t.add(list, cas); err != nil {
			return nil, fmt.Errorf("%s: %w", crlFile, err)
		}
	}
	// Each round reaches one level further down.
	for known := -1; known != len(t.revokedCAs); {
		known = len(t.revokedCAs)
		for _, ca := range cas {
			if t.RevokedCertificate(ca) {
				t.revokedCAs[ca.Subject.String()] = true
			}
		}
	}
	return t, nil
}

func parseList(der []byte) (*x509.RevocationList, error) {
	list, err := x509.ParseRevocationList(der)
	if err != nil {
		return nil, fmt.Errorf("%w (a list must be version 2; `openssl ca` writes that if its config sets crlnumber)", err)
	}
	return list, nil
}

func (t *Trust) add(list *x509.RevocationList, cas []*x509.Certificate) error {
	signer := slices.IndexFunc(cas, func(ca *x509.Certificate) bool {
		return bytes.Equal(ca.RawSubject, list.RawIssuer) && list.CheckSignatureFrom(ca) == nil
	})
	if signer < 0 {
		return fmt.Errorf("the list from %q is not signed by a CA in the client CA file that may sign lists", list.Issuer)
	}
	issuer := cas[signer].Subject.String()
	for _, entry := range list.RevokedCertificateEntries {
		t.revoked[serialKey{issuer, entry.SerialNumber.Text(16)}] = true
	}
	if due := list.NextUpdate; !due.IsZero() && (t.NextUpdate.IsZero() || due.Before(t.NextUpdate)) {
		t.NextUpdate = due
	}
	return nil
}

// Revoked takes an issuer as RFC 2253 writes it, and a serial number in
// lower-case hex without leading zeros.
func (t *Trust) Revoked(issuer, serial string) bool {
	return t.revoked[serialKey{issuer, serial}] || t.revokedCAs[issuer]
}

// RevokedCertificate is Revoked for a parsed certificate.
func (t *Trust) RevokedCertificate(cert *x509.Certificate) bool {
	return t.Revoked(cert.Issuer.String(), cert.SerialNumber.Text(16))
}
