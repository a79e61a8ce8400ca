// Package pki reads and makes certificates, keys and revocation lists.
package pki

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
)

// LoadPair reads a certificate chain and its key.
func LoadPair(certFile, keyFile string) (*tls.Certificate, error) {
	chain, err := os.ReadFile(certFile)
	if err != nil {
		return nil, err
	}
	key, err := os.ReadFile(keyFile)
	if err != nil {
		return nil, err
	}
	if bytes.Contains(key, []byte("ENCRYPTED")) {
		return nil, fmt.Errorf("the key in %s has a passphrase; remove it with `openssl pkey`", keyFile)
	}
	pair, err := tls.X509KeyPair(withoutBOM(chain), withoutBOM(key))
	if err != nil {
		return nil, fmt.Errorf("%s with %s: %w", certFile, keyFile, err)
	}
	return &pair, nil
}

// LoadCertificates reads one or more certificates in PEM, or one in DER.
func LoadCertificates(file string) ([]*x509.Certificate, error) {
	return loadAll(file, "CERTIFICATE", x509.ParseCertificate)
}

// Pool returns the certificates as a set of trusted roots.
func Pool(certs []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range certs {
		pool.AddCert(cert)
	}
	return pool
}

// loadAll refuses a file that is damaged anywhere, or still being written: with
// one revocation list of two, revoked clients would get in.
func loadAll[T any](file, kind string, parse func(der []byte) (T, error)) ([]T, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	blocks, err := derBlocks(withoutBOM(data), kind)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	items := make([]T, len(blocks))
	for i, der := range blocks {
		if items[i], err = parse(der); err != nil {
			return nil, fmt.Errorf("%s holds no readable %s: %w", file, kind, err)
		}
	}
	return items, nil
}

func derBlocks(data []byte, kind string) ([][]byte, error) {
	unread := bytes.Count(data, []byte("-----BEGIN "))
	if unread == 0 {
		return [][]byte{data}, nil
	}
	var blocks [][]byte
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		unread--
		if block.Type == kind {
			blocks = append(blocks, block.Bytes)
		}
	}
	if unread > 0 {
		return nil, errors.New("a PEM block is damaged or cut off")
	}
	if len(blocks) == 0 {
		return nil, fmt.Errorf("no PEM block of the type %s", kind)
	}
	return blocks, nil
}

// withoutBOM drops the mark that Windows editors put first, and that would hide
// the first PEM block.
func withoutBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\xef\xbb\xbf")) }
