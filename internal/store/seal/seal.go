// Package seal encrypts stored credentials and private keys under a key file.
package seal

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
)

const (
	secretSize = 32
	saltSize   = 24
	// sealedV1 is followed by a salt, and by AES-256-GCM under a key derived from it.
	sealedV1 = 1
)

// Overhead is what Seal adds to a value's size: a version, the salt and GCM's tag.
const Overhead = 1 + saltSize + 16

// ErrCannotOpen means that a value was sealed under another key or context, or was altered.
var ErrCannotOpen = errors.New("the value was sealed under another key, or is damaged")

// Key seals and opens values. It is safe for concurrent use.
type Key struct {
	// A function, so that no formatting verb can print the secret.
	secret func() []byte
}

// New returns a random key that is kept in no file.
func New() *Key { return keyOf(random(secretSize)) }

func keyOf(secret []byte) *Key {
	return &Key{secret: func() []byte { return secret }}
}

// Seal encrypts plain. The context is not stored, but Open needs the same one,
// so that a value cannot be moved to another session or name.
func (k *Key) Seal(plain, context []byte) []byte {
	salt := random(saltSize)
	aead := k.cipher(salt)
	sealed := make([]byte, 0, len(plain)+Overhead)
	sealed = append(append(sealed, sealedV1), salt...)
	return aead.Seal(sealed, salt[:aead.NonceSize()], plain, context)
}

// Open reverses Seal, or returns ErrCannotOpen.
func (k *Key) Open(sealed, context []byte) ([]byte, error) {
	rest, known := bytes.CutPrefix(sealed, []byte{sealedV1})
	if !known || len(rest) < saltSize {
		return nil, ErrCannotOpen
	}
	salt := rest[:saltSize]
	aead := k.cipher(salt)
	plain, err := aead.Open([]byte{}, salt[:aead.NonceSize()], rest[saltSize:], context)
	if err != nil {
		return nil, ErrCannotOpen
	}
	return plain, nil
}

// cipher gives each value its own key, which lifts GCM's limit on the number
// of values under one key.
func (k *Key) cipher(salt []byte) cipher.AEAD {
	block := must(aes.NewCipher(k.derive("value "+string(salt), secretSize)))
	return must(cipher.NewGCM(block))
}

func (k *Key) derive(purpose string, size int) []byte {
	return must(hkdf.Expand(sha256.New, k.secret(), "mqttwall "+purpose, size))
}

func random(size int) []byte {
	b := make([]byte, size)
	must(rand.Read(b))
	return b
}

// must is for calls that fail only on sizes, which are constants here.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
