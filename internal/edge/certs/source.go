package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/edge/pki"
)

// source supplies a listener's certificates.
type source interface {
	kind() string
	// certificates returns them in order of preference. The caller must not
	// change the slice.
	certificates() []*tls.Certificate
	refresh() (changed bool, err error)
}

type fileSource []*pki.Watched[tls.Certificate]

func newFileSource(pairs []config.KeyPair) (fileSource, error) {
	files := make(fileSource, len(pairs))
	for i, pair := range pairs {
		var err error
		if files[i], err = pair.Watch(); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func (fileSource) kind() string { return "file" }

func (f fileSource) certificates() []*tls.Certificate {
	all := make([]*tls.Certificate, len(f))
	for i, pair := range f {
		all[i] = pair.Value()
	}
	return all
}

func (f fileSource) refresh() (changed bool, err error) {
	for _, pair := range f {
		reloaded, pairErr := pair.Refresh()
		changed, err = changed || reloaded, errors.Join(err, pairErr)
	}
	return changed, err
}

var errNoCertificate = errors.New("the listener has no certificate yet")

// choose picks by what the client can use, then by the name that it sent, then
// by expiry. Without a name, or with an unknown one, it gets the first that it can use.
func choose(all []*tls.Certificate, hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if len(all) == 0 {
		return nil, errNoCertificate
	}
	nameless := *hello
	nameless.ServerName = ""
	usable := prefer(all, func(c *tls.Certificate) bool { return nameless.SupportsCertificate(c) == nil })
	named := prefer(usable, func(c *tls.Certificate) bool { return c.Leaf.VerifyHostname(hello.ServerName) == nil })
	return prefer(named, unexpired)[0], nil
}

// prefer returns the certificates that are good, or all of them if none is.
func prefer(all []*tls.Certificate, good func(*tls.Certificate) bool) []*tls.Certificate {
	if kept := slices.DeleteFunc(slices.Clone(all), func(c *tls.Certificate) bool { return !good(c) }); len(kept) > 0 {
		return kept
	}
	return all
}

// servedExpired returns an expired certificate that choose gives to some client, as no valid one has
// its type of key and its names. It returns nil if there is none.
func servedExpired(all []*tls.Certificate) *x509.Certificate {
	for _, old := range all {
		if unexpired(old) {
			continue
		}
		successors := slices.DeleteFunc(slices.Clone(all), func(c *tls.Certificate) bool {
			return !unexpired(c) || c.Leaf.PublicKeyAlgorithm != old.Leaf.PublicKeyAlgorithm
		})
		uncovered := func(name string) bool {
			return !slices.ContainsFunc(successors, func(c *tls.Certificate) bool { return c.Leaf.VerifyHostname(name) == nil })
		}
		if len(successors) == 0 || slices.ContainsFunc(old.Leaf.DNSNames, uncovered) {
			return old.Leaf
		}
	}
	return nil
}

func namesOf(leaf *x509.Certificate) []string {
	if names := pki.Names(leaf); len(names) > 0 {
		return names
	}
	return []string{leaf.Subject.CommonName}
}

func unexpired(cert *tls.Certificate) bool { return time.Now().Before(cert.Leaf.NotAfter) }

func keyTypeOf(leaf *x509.Certificate) string {
	return strings.ToLower(leaf.PublicKeyAlgorithm.String())
}
