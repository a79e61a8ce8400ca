package pki

import (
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

	// listed has the keys that signed the lists which name a certificate.
	listed map[serialKey][]string
	// revokedCAs has the CAs that are revoked or rejected, and those that have only such above them.
	revokedCAs map[Issuer]bool
}

type serialKey struct{ issuer, serial string }

// Issuer is a CA. One that was re-keyed keeps its name.
type Issuer struct {
	// Name is its subject, as RFC 2253 writes it.
	Name string
	// Key is the SHA-256 of its public key in lower-case hex, or empty if that is not known.
	Key string
}

func asIssuer(ca *x509.Certificate) Issuer {
	return Issuer{ca.Subject.String(), digest(ca.RawSubjectPublicKeyInfo)}
}

// IssuerOf returns that of the first certificate in a verified chain.
func IssuerOf(chain []*x509.Certificate) Issuer {
	switch {
	case len(chain) > 1:
		return asIssuer(chain[1])
	case signedBy(chain[0], chain[0]):
		return asIssuer(chain[0])
	}
	return Issuer{Name: chain[0].Issuer.String()}
}

// LoadTrust reads the CAs and, unless crlFile is empty, the revocation lists
// that they signed.
func LoadTrust(caFile, crlFile string) (*Trust, error) {
	cas, err := loadAuthorities(caFile, ForClients)
	if err != nil {
		return nil, err
	}
	var lists []*x509.RevocationList
	if crlFile != "" {
		if lists, err = loadLists(crlFile); err != nil {
			return nil, err
		}
	}
	t := &Trust{Roots: cas.pool(), listed: map[serialKey][]string{}, revokedCAs: map[Issuer]bool{}}
	all := slices.Concat(cas.trusted, cas.rejected)
	for _, list := range lists {
		if err := t.add(list, all); err != nil {
			return nil, fmt.Errorf("%s: %w", crlFile, err)
		}
	}
	for _, ca := range cas.rejected {
		t.revoke(ca)
	}
	t.revokeCAs(all)
	return t, nil
}

func (t *Trust) add(list *x509.RevocationList, cas []*x509.Certificate) error {
	i := slices.IndexFunc(cas, func(ca *x509.Certificate) bool {
		return ca.Subject.String() == list.Issuer.String() && list.CheckSignatureFrom(ca) == nil
	})
	switch {
	case list.SignatureAlgorithm == x509.MD5WithRSA:
		return fmt.Errorf("the list from %q is signed with MD5; write it again with `openssl ca -gencrl -md sha256`", list.Issuer)
	case i < 0:
		return fmt.Errorf("the list from %q is not signed by a CA in the client CA file that may sign lists", list.Issuer)
	}
	signer := asIssuer(cas[i])
	for _, entry := range list.RevokedCertificateEntries {
		key := serialKey{signer.Name, entry.SerialNumber.Text(16)}
		t.listed[key] = append(t.listed[key], signer.Key)
	}
	if due := list.NextUpdate; !due.IsZero() && (t.NextUpdate.IsZero() || due.Before(t.NextUpdate)) {
		t.NextUpdate = due
	}
	return nil
}

// revoke also marks the bare name: a certificate whose issuer's key is not known may be from this one.
func (t *Trust) revoke(ca *x509.Certificate) {
	issuer := asIssuer(ca)
	t.revokedCAs[issuer], t.revokedCAs[Issuer{Name: issuer.Name}] = true, true
}

// revokeCAs revokes a CA if a list names one of its certificates, or if all of them are from revoked
// CAs. So a new root outlives the old one that once vouched for it.
func (t *Trust) revokeCAs(cas []*x509.Certificate) {
	for _, ca := range cas {
		if len(t.listed[serialKey{ca.Issuer.String(), ca.SerialNumber.Text(16)}]) > 0 {
			t.revoke(ca)
		}
	}
	// Each round reaches one level further down.
	for known := 0; known != len(t.revokedCAs); {
		known = len(t.revokedCAs)
		standing := map[Issuer]bool{}
		for _, ca := range cas {
			if !slices.ContainsFunc(cas, func(above *x509.Certificate) bool { return signedBy(ca, above) && t.revokedCAs[asIssuer(above)] }) {
				standing[asIssuer(ca)] = true
			}
		}
		for _, ca := range cas {
			if !standing[asIssuer(ca)] {
				t.revoke(ca)
			}
		}
	}
}

// Revoked takes a serial number in lower-case hex without leading zeros.
func (t *Trust) Revoked(issuer Issuer, serial string) bool {
	// A list speaks for every key of its name (RFC 5280, 5), unless its own is revoked: the next key
	// may have begun its serial numbers anew.
	counts := func(signer string) bool { return !t.revokedCAs[Issuer{issuer.Name, signer}] }
	return t.revokedCAs[issuer] || slices.ContainsFunc(t.listed[serialKey{issuer.Name, serial}], counts)
}

// CheckChains refuses a client unless one of its verified chains has nothing revoked in it.
func (t *Trust) CheckChains(chains [][]*x509.Certificate) (err error) {
	for _, chain := range chains {
		continues := func(other []*x509.Certificate) bool {
			return len(other) > len(chain) && slices.EqualFunc(chain, other[:len(chain)], (*x509.Certificate).Equal)
		}
		if slices.ContainsFunc(chains, continues) {
			continue // the longer one tells more
		}
		if err = t.checkChain(chain); err == nil {
			break
		}
	}
	return err
}

func (t *Trust) checkChain(chain []*x509.Certificate) error {
	// From the top, to name the CA and not all below it. What is above the top was judged at loading.
	for i, cert := range slices.Backward(chain) {
		if t.revokedCAs[asIssuer(cert)] || i+1 < len(chain) && t.Revoked(asIssuer(chain[i+1]), cert.SerialNumber.Text(16)) {
			return fmt.Errorf("the certificate of %q with serial number %x is revoked", cert.Subject, cert.SerialNumber)
		}
	}
	return nil
}
