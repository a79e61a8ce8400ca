package listen_test

import (
	"cmp"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/edge/listen"
	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
)

// opensslCase names files that testdata/openssl.sh makes. An empty name stands for an ordinary file.
type opensslCase struct {
	cert, key, ca, crl, client string
	// mistake is in the config's error, and refusal in the audit record of the handshake.
	mistake, refusal string
}

var opensslCases = map[string]opensslCase{
	"EC PARAMETERS before the key":     {},
	"PKCS #1":                          {cert: "rsa.pem", key: "rsa.key"},
	"PKCS #8":                          {key: "pkcs8.key"},
	"DER":                              {cert: "server.der", key: "der.key", ca: "root.der"},
	"bag attributes":                   {cert: "bags.pem", key: "bags.pem"},
	"reversed chain":                   {cert: "reversed.pem", key: "deep.key"},
	"shuffled chain with its key":      {cert: "shuffled.pem", key: "shuffled.pem"},
	"own certificate, marked trusted":  {cert: "trusted-server.pem"},
	"another key":                      {key: "rsa.key", mistake: "does not match any of the certificates"},
	"passphrase":                       {key: "encrypted.key", mistake: "openssl pkey -in"},
	"passphrase, DER":                  {key: "encrypted-der.key", mistake: "openssl pkey -in"},
	"passphrase, PKCS #1":              {cert: "rsa.pem", key: "encrypted-rsa.key", mistake: "openssl pkey -in"},
	"PKCS #12":                         {cert: "server.p12", key: "server.p12", mistake: "openssl pkcs12 -nodes -in"},
	"own key of 512 bits":              {cert: "rsa512.pem", key: "rsa512.key", mistake: "has only 512 bits"},
	"own key with its curve spelt out": {cert: "explicit.pem", key: "explicit.key", mistake: "-ec_param_enc named_curve"},
	"own key on another curve":         {cert: "brainpool.pem", key: "brainpool.key", mistake: "ECDSA on P-256"},

	"CA with its text":           {ca: "text.pem"},
	"CA with the old label":      {ca: "old-label.pem"},
	"CA after a commented one":   {ca: "commented.pem"},
	"CAs joined on Windows":      {ca: "windows.pem"},
	"CA in UTF-16":               {ca: "utf16.pem"},
	"CA without extensions":      {ca: "bare-root.pem", client: "of-bare-root"},
	"CA with only a key usage":   {ca: "usage-root.pem", client: "of-usage-root"},
	"CA that signed itself SHA1": {ca: "sha1-root.pem", client: "of-sha1-root"},
	"CA marked trusted":          {ca: "trusted.pem"},
	"CA trusted for clients":     {ca: "for-clients.pem"},
	"CA trusted for servers":     {ca: "for-servers.pem", mistake: "reject all of its certificates"},
	"rejected root":              {ca: "rejected-root.pem", refusal: "unknown authority"},
	"intermediate":               {client: "of-upper"},
	"rejected intermediate":      {ca: "rejected-upper.pem", client: "of-upper", refusal: "trust settings reject CN=upper"},
	"PKCS #7":                    {ca: "root.p7b", mistake: "openssl pkcs7 -print_certs -in"},
	"folder of CAs":              {ca: ".", mistake: "is a folder"},

	"negative serial number":         {client: "negative"},
	"Ed25519":                        {client: "ed25519"},
	"RSA of 1,024 bits":              {client: "rsa1024"},
	"SHA-1":                          {client: "sha1", refusal: "openssl x509 -sha256"},
	"SHA-1, itself in the CA file":   {ca: "sha1.pem", client: "sha1"},
	"list of version 1":              {crl: "v1.crl"},
	"revoked in version 1":           {crl: "v1.crl", client: "stolen", refusal: "is revoked"},
	"revoked in DER":                 {crl: "der.crl", client: "stolen", refusal: "is revoked"},
	"revoked with SHA-1":             {crl: "sha1.crl", client: "stolen", refusal: "is revoked"},
	"revoked in a second list":       {ca: "both.pem", crl: "two.crl", client: "stolen", refusal: "is revoked"},
	"revoked in a second DER list":   {ca: "both.pem", crl: "two-der.crl", client: "stolen", refusal: "is revoked"},
	"version 1 list of a strange CA": {crl: "other.crl", mistake: "is not signed by a CA"},
}

func (c opensslCase) toml() string {
	text := tlsListener + fmt.Sprintf("[listener.tls]\ncert_file = %q\nkey_file = %q\nclient_ca_file = %q\n",
		cmp.Or(c.cert, "server.pem"), cmp.Or(c.key, "server.key"), cmp.Or(c.ca, "root.pem"))
	if c.crl != "" {
		text += fmt.Sprintf("crl_file = %q\n", c.crl)
	}
	return text
}

// showing trusts root.pem, and shows the certificate in NAME.pem.
func showing(t *testing.T, dir, name string) *tls.Config {
	t.Helper()
	root, _ := pem.Decode(testca.Concat(t, filepath.Join(dir, "root.pem")))
	own, err := tls.LoadX509KeyPair(filepath.Join(dir, name+".pem"), filepath.Join(dir, name+".key"))
	testbed.Must(t, err)
	return with(testca.Trusting(), func(c *tls.Config) {
		c.RootCAs.AppendCertsFromPEM(pem.EncodeToMemory(root))
		c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own, nil }
	})
}

func TestFilesAsOpenSSLWritesThem(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testbed.Need(t, "openssl")
	testbed.Run(t, "sh", filepath.Join("testdata", "openssl.sh"), dir)
	for name, tc := range opensslCases {
		t.Run(name, func(t *testing.T) {
			if tc.mistake != "" {
				if _, err := config.Parse([]byte(tc.toml()), dir); !strings.Contains(fmt.Sprint(err), tc.mistake) {
					t.Errorf("got %v, want %s", err, tc.mistake)
				}
				return
			}
			e, client := startIn(t, dir, tc.toml(), listen.Options{}), showing(t, dir, cmp.Or(tc.client, "device"))
			if tc.refusal == "" {
				e.served(client)
				return
			}
			e.refuses(client)
			e.waitAudit("handshake.tls", tc.refusal)
		})
	}

	t.Run("a chain is sent in order", func(t *testing.T) {
		conn, err := startIn(t, dir, opensslCases["reversed chain"].toml(), listen.Options{}).tryTLS(showing(t, dir, "device"))
		testbed.Must(t, err)
		var sent []string
		for _, cert := range conn.ConnectionState().PeerCertificates {
			sent = append(sent, cert.Subject.CommonName)
		}
		if !slices.Equal(sent, []string{"deep", "lower", "upper", "root"}) {
			t.Errorf("got %v", sent)
		}
	})

	t.Run("a broker's CA is held to its own purpose", func(t *testing.T) {
		for file, trusted := range map[string]bool{"trusted.pem": true, "for-servers.pem": true, "for-clients.pem": false} {
			if _, err := pki.LoadRoots(filepath.Join(dir, file), pki.ForServers); (err == nil) != trusted {
				t.Errorf("%s: got %v", file, err)
			}
		}
	})
}
