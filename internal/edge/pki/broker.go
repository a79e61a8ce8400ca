package pki

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
)

// BrokerTrust says how a broker's certificate is verified.
type BrokerTrust struct {
	Roots *x509.CertPool // nil for the system's
	// AllowCommonName lets the common name stand in where there are no SANs.
	AllowCommonName bool
	// Fingerprints, as ParseFingerprint returns them, take the place of all other checks.
	Fingerprints []string
}

// ParseFingerprint takes a SHA-256 in hex of either case, with or without colons.
func ParseFingerprint(text string) (string, error) {
	sum, err := hex.DecodeString(strings.ReplaceAll(text, ":", ""))
	if err != nil || len(sum) != sha256.Size {
		return "", fmt.Errorf("%q is not the 64 hex digits that `openssl x509 -noout -fingerprint -sha256 -in broker.pem` prints", text)
	}
	return hex.EncodeToString(sum), nil
}

// ClientConfig returns a config for upstream.Config, whose dialer tells VerifyConnection the broker's
// name also if that is an IP address.
func (b BrokerTrust) ClientConfig(serverName string) *tls.Config {
	cfg := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: serverName, RootCAs: b.Roots}
	switch {
	case len(b.Fingerprints) > 0:
		cfg.InsecureSkipVerify, cfg.VerifyConnection = true, b.verifyPinned
	case b.AllowCommonName:
		cfg.InsecureSkipVerify, cfg.VerifyConnection = true, b.verifyWithCommonName
	}
	return cfg
}

func (b BrokerTrust) verifyPinned(state tls.ConnectionState) error {
	if shown := Fingerprint(state.PeerCertificates[0]); !slices.Contains(b.Fingerprints, shown) {
		return fmt.Errorf("the broker's certificate has the fingerprint %s, which is not pinned", shown)
	}
	return nil
}

func (b BrokerTrust) verifyWithCommonName(state tls.ConnectionState) error {
	leaf := withCommonNameAsSAN(state.PeerCertificates[0])
	if err := leaf.VerifyHostname(state.ServerName); err != nil {
		return err
	}
	_, err := leaf.Verify(x509.VerifyOptions{Roots: b.Roots, Intermediates: Pool(state.PeerCertificates[1:])})
	return err
}

var oidSAN = asn1.ObjectIdentifier{2, 5, 29, 17}

// withCommonNameAsSAN returns a copy for crypto/x509 to match, and to hold to the CAs' name constraints.
// A certificate that has DNS names stays as it is (RFC 6125, 6.4.4).
func withCommonNameAsSAN(cert *x509.Certificate) *x509.Certificate {
	name, named := cert.Subject.CommonName, *cert
	switch ip := net.ParseIP(name); {
	case name == "" || len(cert.DNSNames) > 0 || ip != nil && len(cert.IPAddresses) > 0:
		return cert
	case ip.To4() != nil:
		named.IPAddresses = []net.IP{ip.To4()}
	case ip != nil:
		named.IPAddresses = []net.IP{ip}
	default:
		named.DNSNames = []string{name}
	}
	named.Extensions = append(slices.Clone(cert.Extensions), pkix.Extension{Id: oidSAN})
	return &named
}

// CommonNameError is for a broker that has its name in the common name alone.
type CommonNameError struct {
	CommonName, Fingerprint string
	// OtherName says that it is not the name that was asked for.
	OtherName bool
}

func (e *CommonNameError) Error() string {
	settings := "allow_common_name = true"
	if e.OtherName {
		settings += fmt.Sprintf(" and server_name = %.80q", e.CommonName)
	}
	return fmt.Sprintf("the broker's certificate has the common name %.80q, and no DNS name as a SAN; under [upstream.tls], set %s, or pin it with fingerprints = [%q]",
		e.CommonName, settings, e.Fingerprint)
}

// ExplainBroker is Explain for a failed handshake with a broker.
func ExplainBroker(err error) error {
	if wrong, ok := errors.AsType[x509.HostnameError](err); ok {
		if named := withCommonNameAsSAN(wrong.Certificate); named != wrong.Certificate {
			return &CommonNameError{named.Subject.CommonName, Fingerprint(named), named.VerifyHostname(wrong.Host) != nil}
		}
	}
	return Explain(err)
}
