package pki

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
)

const (
	encryptedKey = "ENCRYPTED PRIVATE KEY"
	// minRSABits is the least that crypto/rsa works with.
	minRSABits = 1024
	usableKeys = "RSA of 1,024 bits or more, Ed25519, or ECDSA on P-256, P-384 or P-521"
)

// LoadPair reads a key, and its certificate with the chain in any order.
func LoadPair(certFile, keyFile string) (*tls.Certificate, error) {
	entries, err := readEntries(certFile)
	if err != nil {
		return nil, err
	}
	key, err := loadKey(keyFile)
	if err != nil {
		return nil, err
	}
	public, _ := key.Public().(interface{ Equal(crypto.PublicKey) bool }) // every standard key has it
	next := slices.IndexFunc(entries, func(e entry) bool { return e.err == nil && public.Equal(e.cert.PublicKey) })
	if next < 0 {
		if err := firstError(entries); err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("%s with %s: the private key does not match any of the certificates", certFile, keyFile)
	}
	pair := &tls.Certificate{PrivateKey: key, Leaf: entries[next].cert}
	// Up to TLS 1.2, each certificate must be followed by its issuer's (RFC 5246, 7.4.2).
	for next >= 0 {
		last := entries[next]
		pair.Certificate = append(pair.Certificate, last.der)
		entries = slices.DeleteFunc(entries, func(e entry) bool { return bytes.Equal(e.der, last.der) })
		next = slices.IndexFunc(entries, func(e entry) bool { return e.err == nil && signedBy(last.cert, e.cert) })
	}
	// A client may have a use for the rest, even for one that cannot be read here.
	for _, e := range entries {
		pair.Certificate = append(pair.Certificate, e.der)
	}
	return pair, nil
}

func loadKey(file string) (crypto.Signer, error) {
	blocks, err := readBlocks(file, "PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY", encryptedKey)
	if err != nil {
		return nil, err
	}
	key, err := parseKey(blocks[0].Bytes)
	if err != nil {
		return nil, fmt.Errorf("the key in %s %w; it must be %s", file, err, usableKeys)
	}
	return key, nil
}

// parseKey does not go by a block's type, which DER lacks and some tools get wrong.
func parseKey(der []byte) (crypto.Signer, error) {
	key, err := x509.ParsePKCS8PrivateKey(der)
	if err != nil {
		key, err = x509.ParsePKCS1PrivateKey(der)
	}
	if err != nil {
		key, err = x509.ParseECPrivateKey(der)
	}
	signer, signs := key.(crypto.Signer)
	if err != nil || !signs {
		return nil, errors.New("is damaged, of another kind, or spells its curve out (`openssl pkey -ec_param_enc named_curve` names it)")
	}
	switch key := key.(type) {
	case *rsa.PrivateKey:
		if bits := key.N.BitLen(); bits < minRSABits {
			return nil, fmt.Errorf("has only %d bits", bits)
		}
	case *ecdsa.PrivateKey:
		if curve := key.Params().Name; curve == "P-224" {
			return nil, fmt.Errorf("is on the curve %s", curve)
		}
	}
	return signer, nil
}
