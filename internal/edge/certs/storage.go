package certs

import (
	"context"
	"strings"
	"time"

	"github.com/caddyserver/certmagic"
)

// rsaStorage files RSA certificates apart, since certmagic keeps one certificate
// for a name. Accounts, challenges and locks stay shared, so that the two orders
// for a name never run at once and overwrite each other's challenge.
type rsaStorage struct{ certmagic.Storage }

const (
	certificatesKey    = "certificates"
	rsaCertificatesKey = "certificates-rsa"
)

func moveKey(key, from, to string) string {
	if key == from || strings.HasPrefix(key, from+"/") {
		return to + key[len(from):]
	}
	return key
}

func rsaKey(key string) string { return moveKey(key, certificatesKey, rsaCertificatesKey) }

func (s rsaStorage) Store(ctx context.Context, key string, value []byte) error {
	return s.Storage.Store(ctx, rsaKey(key), value)
}

func (s rsaStorage) Load(ctx context.Context, key string) ([]byte, error) {
	return s.Storage.Load(ctx, rsaKey(key))
}

func (s rsaStorage) Delete(ctx context.Context, key string) error {
	return s.Storage.Delete(ctx, rsaKey(key))
}

func (s rsaStorage) Exists(ctx context.Context, key string) bool {
	return s.Storage.Exists(ctx, rsaKey(key))
}

func (s rsaStorage) Stat(ctx context.Context, key string) (certmagic.KeyInfo, error) {
	info, err := s.Storage.Stat(ctx, rsaKey(key))
	info.Key = key
	return info, err
}

func (s rsaStorage) List(ctx context.Context, prefix string, recursive bool) ([]string, error) {
	keys, err := s.Storage.List(ctx, rsaKey(prefix), recursive)
	for i, key := range keys {
		keys[i] = moveKey(key, rsaCertificatesKey, certificatesKey)
	}
	return keys, err
}

// RenewLockLease would otherwise be hidden by the embedded interface.
func (s rsaStorage) RenewLockLease(ctx context.Context, key string, lease time.Duration) error {
	if renewer, ok := s.Storage.(certmagic.LockLeaseRenewer); ok {
		return renewer.RenewLockLease(ctx, key, lease)
	}
	return nil
}
