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
	KeyPair

	client *tls.Config
}

func (t *UpstreamTLS) check(p problems) {
	t.client = &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.ServerName, RootCAs: loadRoots(p, "ca_file", t.CAFile)}
	if pair := t.load(p); pair != nil {
		t.client.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			_, _ = pair.Refresh() // the last good pair serves until both files are whole again
			return pair.Value(), nil
		}
	}
}

// loadRoots returns nil, which stands for the system's roots, if file is not set.
func loadRoots(p problems, key string, file Path) *x509.CertPool {
	if file == "" {
		return nil
	}
	roots, err := pki.LoadCertificates(string(file))
	if err != nil {
		p.Errorf(key, "%v", err)
	}
	return pki.Pool(roots)
}
