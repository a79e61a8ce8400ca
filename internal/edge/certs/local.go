package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
)

const (
	localRootLifetime = 10 * 365 * 24 * time.Hour
	localLeafLifetime = 90 * 24 * time.Hour
)

// loadLocalCA reads the CA in dir, making it if there is none.
func loadLocalCA(dir string) (ca *tls.Certificate, rootFile string, err error) {
	rootFile, keyFile := filepath.Join(dir, "root.pem"), filepath.Join(dir, "root.key")
	if _, err := os.Stat(rootFile); !errors.Is(err, fs.ErrNotExist) {
		ca, err = pki.LoadPair(rootFile, keyFile)
		return ca, rootFile, err
	}
	// An RSA root, so that firmware without ECDSA can verify its chain.
	if ca, err = pki.Issue(nil, pki.CATemplate("mqttwall local CA", localRootLifetime), pki.RSA); err != nil {
		return nil, "", err
	}
	root, key, err := pki.EncodePEM(ca)
	if err != nil {
		return nil, "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, "", err
	}
	// The root goes last, as it marks the CA as whole.
	if err := os.WriteFile(keyFile, key, 0o600); err != nil {
		return nil, "", err
	}
	return ca, rootFile, os.WriteFile(rootFile, root, 0o644)
}

// localSource issues its own certificates and keeps them in memory.
type localSource struct {
	ca     *tls.Certificate
	names  []string
	issued atomic.Pointer[[]*tls.Certificate]
}

func (*localSource) kind() string { return "local_ca" }

func (l *localSource) certificates() []*tls.Certificate { return *l.issued.Load() }

func (l *localSource) refresh() (changed bool, err error) {
	if old := l.issued.Load(); old != nil && time.Until((*old)[0].Leaf.NotAfter) > localLeafLifetime/3 {
		return false, nil
	}
	var issued []*tls.Certificate
	for _, keyType := range []pki.KeyType{pki.ECDSA, pki.RSA} {
		cert, err := pki.Issue(l.ca, pki.LeafTemplate(x509.ExtKeyUsageServerAuth, localLeafLifetime, l.names...), keyType)
		if err != nil {
			return false, err
		}
		issued = append(issued, cert)
	}
	l.issued.Store(&issued)
	return true, nil
}
