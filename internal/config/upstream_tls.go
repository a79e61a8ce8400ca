package config

import (
	"crypto/tls"
	"crypto/x509"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
)

// UpstreamTLS is for a broker reached by mqtts or wss. cert_file and key_file are the client
// certificate that mqttwall shows it.
type UpstreamTLS struct {
	// CAFile holds the roots that the broker is verified with. The default is the system's roots.
	CAFile Path `toml:"ca_file"`
	// ServerName is the name that the broker's certificate must have. The default is the URL's host.
	ServerName string `toml:"server_name"`
	// AllowCommonName accepts a broker's certificate that has that name as its common name, and no
	// DNS name as a SAN.
	AllowCommonName bool `toml:"allow_common_name"`
	// Fingerprints are the SHA-256 fingerprints of the only certificates that the broker may show.
	// Their CA, names and dates are not checked.
	Fingerprints []string `toml:"fingerprints"`
	KeyPair

	client *tls.Config
}

func (t *UpstreamTLS) check(p problems) {
	t.client = pki.BrokerTrust{
		Roots: loadRoots(p, "ca_file", t.CAFile), AllowCommonName: t.AllowCommonName, Fingerprints: t.pins(p),
	}.ClientConfig(t.ServerName)
	if pair := t.load(p); pair != nil {
		t.client.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			_, _ = pair.Refresh() // the last good pair serves until both files are whole again
			return pair.Value(), nil
		}
	}
}

func (t *UpstreamTLS) pins(p problems) (pins []string) {
	switch {
	case !p.IsSet("fingerprints"):
	case len(t.Fingerprints) == 0:
		p.Errorf("fingerprints", "cannot be empty; leave it out to verify the broker by its CA")
	case t.CAFile != "" || t.AllowCommonName:
		p.Errorf("fingerprints", "cannot be combined with ca_file or allow_common_name, as it takes the place of their checks")
	}
	for _, text := range t.Fingerprints {
		pin, err := pki.ParseFingerprint(text)
		if err != nil {
			p.Errorf("fingerprints", "%v", err)
		}
		pins = append(pins, pin)
	}
	return pins
}

// loadRoots returns nil, which stands for the system's roots, if file is not set.
func loadRoots(p problems, key string, file Path) *x509.CertPool {
	if file == "" {
		return nil
	}
	roots, err := pki.LoadRoots(string(file), pki.ForServers)
	if err != nil {
		p.Errorf(key, "%v", err)
	}
	return roots
}
