package pki_test

import (
	"encoding/pem"
	"fmt"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
)

func TestRevocationListsAsPeopleSaveThem(t *testing.T) {
	first, second := testca.New(t, "first"), testca.New(t, "second")
	stolen := second.Client("stolen")
	second.Revoke(stolen)
	dir, serial := t.TempDir(), stolen.Leaf.SerialNumber.Text(16)
	cas := testbed.WriteFile(t, dir, "cas.pem", "\ufeff"+string(testca.Concat(t, second.CertFile, second.KeyFile, first.CertFile)))
	both := string(testca.Concat(t, first.CRLFile, second.CRLFile))
	der, _ := pem.Decode(testca.Concat(t, second.CRLFile))
	for name, tc := range map[string]struct{ text, want string }{
		"two lists":     {both, "<nil>"},
		"Windows":       {"\ufeff" + strings.ReplaceAll(both, "\n", "\r\n"), "<nil>"},
		"DER":           {string(der.Bytes), "<nil>"},
		"cut off":       {both[:len(both)-40], "damaged or cut off"},
		"empty":         {"", "no readable X509 CRL"},
		"a certificate": {string(testca.Concat(t, first.CertFile)), "no PEM block of the type X509 CRL"},
	} {
		trust, err := pki.LoadTrust(cas, testbed.WriteFile(t, dir, "crl", tc.text))
		if !strings.Contains(fmt.Sprint(err), tc.want) {
			t.Errorf("%s: got %v, want %s", name, err, tc.want)
		} else if err == nil && (!trust.Revoked(pki.Issuer{Name: "CN=second"}, serial) || trust.Revoked(pki.Issuer{Name: "CN=first"}, serial)) {
			t.Errorf("%s: a serial number must be revoked for its own issuer, and no other", name)
		}
	}
}

// FuzzCertificateFile requires that any file gives certificates, or an error that names it.
func FuzzCertificateFile(f *testing.F) {
	text := testca.Concat(f, testca.New(f, "root").CertFile)
	der, _ := pem.Decode(text)
	f.Add(text)
	f.Add(der.Bytes)
	f.Fuzz(func(t *testing.T, content []byte) {
		file := testbed.WriteFile(t, t.TempDir(), "file", string(content))
		if found, err := pki.LoadCertificates(file); len(found) == 0 && !strings.Contains(fmt.Sprint(err), file) {
			t.Fatalf("got no certificate, and the error %v", err)
		}
	})
}
