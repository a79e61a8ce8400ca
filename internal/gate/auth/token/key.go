package token

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
)

// Key verifies signatures, by the algorithms that fit it and no others. So a token cannot have a
// public key taken for a secret.
type Key struct {
	id         string
	material   crypto.PublicKey // or the bytes of a secret
	algorithms []string
}

// SecretKey returns the key for a secret that the issuer shares.
func SecretKey(secret []byte) Key {
	return Key{material: secret, algorithms: []string{"HS256", "HS384", "HS512"}}
}

const minRSABits = 2048 // RFC 7518, 3.3

func publicKey(material crypto.PublicKey) (Key, error) {
	key := Key{material: material}
	switch material := material.(type) {
	case *rsa.PublicKey:
		if material.N.BitLen() >= minRSABits {
			key.algorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"}
		}
	case *ecdsa.PublicKey:
		key.algorithms = map[string][]string{"P-256": {"ES256"}, "P-384": {"ES384"}, "P-521": {"ES512"}}[material.Params().Name]
	case ed25519.PublicKey:
		key.algorithms = []string{"EdDSA"}
	}
	if key.algorithms == nil {
		return key, errors.New("a key must be RSA of at least 2,048 bits, ECDSA on P-256, P-384 or P-521, or Ed25519")
	}
	return key, nil
}

// ParseKeys reads public keys and certificates in PEM.
func ParseKeys(text []byte) (keys []Key, err error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		material, err := parseBlock(block)
		if err != nil {
			return nil, err
		}
		key, err := publicKey(material)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, errors.New("it holds no public key in PEM")
	}
	return keys, nil
}

func parseBlock(block *pem.Block) (crypto.PublicKey, error) {
	switch block.Type {
	case "PUBLIC KEY":
		return x509.ParsePKIXPublicKey(block.Bytes)
	case "RSA PUBLIC KEY":
		return x509.ParsePKCS1PublicKey(block.Bytes)
	case "CERTIFICATE":
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		return cert.PublicKey, nil
	}
	return nil, fmt.Errorf("it holds a block of type %q; openssl pkey -pubout writes the public half of a private key", block.Type)
}

// fitting returns the keys that may have signed a token with this header.
func fitting(keys []Key, id, algorithm string) []Key {
	return slices.DeleteFunc(slices.Clone(keys), func(k Key) bool {
		return id != "" && k.id != "" && k.id != id || !slices.Contains(k.algorithms, algorithm)
	})
}
