package pki

import (
	"fmt"
	"strings"
)

// remedies are for what OpenSSL can be made to take, and crypto/x509 cannot. They go by the text of
// an error, as crypto/tls passes on no more.
var remedies = []struct{ text, remedy string }{
	{"insecure algorithm", "a certificate is signed with SHA-1 or MD5; issue it again with `openssl x509 -sha256`"},
	{"-bit keys are insecure", "an RSA key has under 1,024 bits; make a new one with `openssl genrsa 2048`"},
	{"invalid ECDSA parameters", "a certificate spells its curve out; name it with `openssl pkey -ec_param_enc named_curve`, and issue the certificate again"},
	{"unsupported elliptic curve", "a key must be " + usableKeys},
	{"unsupported public key", "a key must be " + usableKeys},
	{"unsupported type of public key", "a key must be " + usableKeys},
	{"negative serial number", "a program that embeds mqttwall needs `godebug x509negativeserial=1` in its go.mod"},
}

// Explain puts the remedy, if one is known, in front of the error for a certificate.
func Explain(err error) error {
	for _, known := range remedies {
		if strings.Contains(err.Error(), known.text) {
			return fmt.Errorf("%s: %w", known.remedy, err)
		}
	}
	return err
}
