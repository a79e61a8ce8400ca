package config

import (
	"crypto/tls"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/internal/config/tomlbind"
	"github.com/mqttwall/mqttwall/internal/edge/pki"
)

// ListenerTLS gives an mqtts or wss listener its certificates, from files, by ACME or from a
// local CA, and says what it asks of clients.
type ListenerTLS struct {
	KeyPair
	// MoreCerts are further certificates: RSA beside ECDSA, or other names.
	MoreCerts []KeyPair `toml:"more_certs"`
	// Domains are the names to obtain certificates for, by ACME unless local_ca is set.
	// Clients that send no name, or an unknown one, get the first.
	Domains []string `toml:"domains"`
	// LocalCA issues the certificates from a CA made for trials. Its root is written to
	// `local-ca/root.pem` in data_dir. Without domains they name this host and loopback.
	LocalCA bool `toml:"local_ca"`

	// MinVersion is the oldest TLS version that clients may use.
	MinVersion string `toml:"min_version" default:"1.2" oneof:"1.0,1.1,1.2,1.3"`
	// CipherSuites lists the suites for TLS 1.2 and older, by their IANA names. The default
	// is every ECDHE suite with AES-GCM, ChaCha20 or AES-CBC-SHA.
	CipherSuites []string `toml:"cipher_suites"`

	// ClientCAFile holds the CAs, intermediates included, whose client certificates count.
	ClientCAFile Path `toml:"client_ca_file"`
	// ClientAuth says whether a client must show a certificate, once client_ca_file is set.
	ClientAuth string `toml:"client_auth" default:"required" oneof:"required,optional"`
	// CRLFile holds revocation lists in PEM or DER. A change ends the connections
	// and links of the clients that it revokes.
	CRLFile Path `toml:"crl_file"`
	// ClientName is the part of a client certificate that names its holder: the common name,
	// the whole subject, or the first SAN of that kind.
	ClientName string `toml:"client_name" default:"cn" oneof:"cn,subject,dns,email,uri"`
	// ClientIDMustMatch refuses a client unless its id is the name in its certificate.
	ClientIDMustMatch bool `toml:"client_id_must_match"`
}

// KeyPair is a certificate and its key, read again whenever the files change.
type KeyPair struct {
	// CertFile holds the certificate and its intermediates, in any order.
	CertFile Path `toml:"cert_file"`
	// KeyFile holds its private key, without a passphrase.
	KeyFile Path `toml:"key_file"`
}

// Watch reads the pair.
func (k *KeyPair) Watch() (*pki.Watched[tls.Certificate], error) {
	cert, key := string(k.CertFile), string(k.KeyFile)
	return pki.Watch(func() (*tls.Certificate, error) { return pki.LoadPair(cert, key) }, cert, key)
}

// load returns nil if the pair is not set or not usable.
func (k *KeyPair) load(p problems) *pki.Watched[tls.Certificate] {
	switch {
	case *k == KeyPair{}:
		return nil
	case k.CertFile == "":
		p.Errorf("key_file", "needs cert_file")
		return nil
	case k.KeyFile == "":
		p.Errorf("cert_file", "needs key_file")
		return nil
	}
	pair, err := k.Watch()
	if err != nil {
		p.Errorf("cert_file", "%v", err)
		return nil
	}
	if end := pair.Value().Leaf.NotAfter; time.Now().After(end) {
		p.Warnf("cert_file", "the certificate expired on %s", end.Format(time.DateOnly))
	}
	return pair
}

// UsesACME reports whether the certificates come by ACME. t may be nil.
func (t *ListenerTLS) UsesACME() bool { return t != nil && len(t.Domains) > 0 && !t.LocalCA }

// Version returns MinVersion as crypto/tls numbers it.
func (t *ListenerTLS) Version() uint16 {
	return map[string]uint16{"1.0": tls.VersionTLS10, "1.1": tls.VersionTLS11, "1.2": tls.VersionTLS12, "1.3": tls.VersionTLS13}[t.MinVersion]
}

// Suites returns CipherSuites as crypto/tls numbers them, or nil for its defaults.
func (t *ListenerTLS) Suites() []uint16 {
	var ids []uint16
	for _, suite := range settableSuites() {
		if slices.Contains(t.CipherSuites, suite.Name) {
			ids = append(ids, suite.ID)
		}
	}
	return ids
}

func settableSuites() []*tls.CipherSuite {
	return slices.DeleteFunc(append(tls.CipherSuites(), tls.InsecureCipherSuites()...), func(s *tls.CipherSuite) bool {
		return slices.Contains(s.SupportedVersions, tls.VersionTLS13)
	})
}

func (t *ListenerTLS) check(p problems) {
	t.checkSource(p)
	t.checkSuites(p)
	t.checkClients(p)
}

var domainPattern = regexp.MustCompile(`^(\*\.)?([a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9])?\.)*[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

func (t *ListenerTLS) checkSource(p problems) {
	files, issued := t.KeyPair != KeyPair{}, len(t.Domains) > 0 || t.LocalCA
	switch {
	case files && issued:
		p.Errorf("cert_file", "cannot be combined with domains or local_ca")
	case !files && len(t.MoreCerts) > 0:
		p.Errorf("more_certs", "needs a first certificate in cert_file and key_file")
	case !files && !issued:
		p.Errorf("", "needs cert_file and key_file, domains, or local_ca = true")
	}
	t.load(p)
	for i, pair := range t.MoreCerts {
		if pair == (KeyPair{}) {
			p.in("more_certs").item(i).Errorf("", "needs cert_file and key_file")
		}
		pair.load(p.in("more_certs").item(i))
	}
	for i, domain := range t.Domains {
		t.Domains[i] = strings.TrimSuffix(strings.ToLower(domain), ".")
		if addr, err := netip.ParseAddr(domain); err == nil {
			t.Domains[i] = addr.String()
		} else if !domainPattern.MatchString(t.Domains[i]) {
			p.Errorf("domains", `%q is not a name such as "mqtt.example.com": no scheme or port, and ASCII (xn--) only`, domain)
		}
	}
}

func (t *ListenerTLS) checkSuites(p problems) {
	var names []string
	for _, suite := range settableSuites() {
		names = append(names, suite.Name)
		if suite.Insecure && slices.Contains(t.CipherSuites, suite.Name) {
			p.Warnf("cipher_suites", "%s has known weaknesses; keep it to a listener for the devices that need it", suite.Name)
		}
	}
	for _, name := range t.CipherSuites {
		if !slices.Contains(names, name) {
			p.Errorf("cipher_suites", "%q is not a supported suite of TLS 1.2 or older (those of TLS 1.3 are always on)%s", name, tomlbind.DidYouMean(name, names))
		}
	}
	if len(t.CipherSuites) > 0 && t.MinVersion == "1.3" {
		p.Warnf("cipher_suites", "has no effect with TLS 1.3")
	}
}

func (t *ListenerTLS) checkClients(p problems) {
	if t.ClientCAFile == "" {
		for _, key := range []string{"client_auth", "crl_file", "client_name", "client_id_must_match"} {
			if p.IsSet(key) {
				p.Errorf(key, "needs client_ca_file")
			}
		}
		return
	}
	if _, err := pki.LoadRoots(string(t.ClientCAFile), pki.ForClients); err != nil {
		p.Errorf("client_ca_file", "%v", err)
	} else if trust, err := pki.LoadTrust(string(t.ClientCAFile), string(t.CRLFile)); err != nil {
		p.Errorf("crl_file", "%v", err)
	} else if due := trust.NextUpdate; !due.IsZero() && time.Now().After(due) {
		p.Warnf("crl_file", "was due to be replaced on %s; it is still applied", due.Format(time.DateOnly))
	}
	if t.ClientIDMustMatch && t.ClientAuth == "optional" {
		p.Warnf("client_id_must_match", `refuses every client without a certificate, although client_auth is "optional"`)
	}
}

// localNames are the names by which a trial's clients may reach a listener on host.
func localNames(host string) []string {
	names := []string{"localhost", "127.0.0.1", "::1"}
	if self, err := os.Hostname(); err == nil && domainPattern.MatchString(strings.ToLower(self)) {
		names = append(names, strings.ToLower(self))
	}
	if !everyAddress(host) && !slices.Contains(names, host) {
		names = append(names, host)
	}
	return names
}
