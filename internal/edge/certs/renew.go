package certs

import (
	"context"
	"crypto/x509"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/wait"
)

const (
	looksPerLifetime = 20
	shortestLook     = 250 * time.Millisecond
)

// renewInTime looks at a domain's certificates at a pace that suits their lifetime, until ctx ends.
// The caches renew too, when the CA advises it, and retry with a back-off. But they look only once
// an interval, and certmagic then takes on just one of a name's certificates.
func (a *acme) renewInTime(ctx context.Context, domain string) {
	for ctx.Err() == nil {
		delay := 24 * time.Hour
		for _, k := range a.keepers {
			if err := k.renewIfDue(ctx, domain); err != nil && ctx.Err() == nil {
				a.log.Error().Str("domain", domain).Err(err).Msg("cannot renew a certificate; trying again")
			}
			if cert := k.certificate(domain); cert != nil {
				delay = min(delay, lifetime(cert.Leaf)/looksPerLifetime)
			}
		}
		wait.For(ctx, max(delay, shortestLook))
	}
}

func (k *keeper) renewIfDue(ctx context.Context, domain string) error {
	if !k.due(domain) {
		return nil
	}
	// Another node may have renewed it. If it cannot be loaded, a renewal replaces it or says why not.
	if k.reload(ctx, domain) == nil && !k.due(domain) {
		return nil
	}
	if err := k.magic.RenewCertSync(ctx, domain, false); err != nil {
		return err
	}
	return k.reload(ctx, domain)
}

func (k *keeper) due(domain string) bool {
	cert := k.certificate(domain)
	return cert != nil && time.Until(cert.Leaf.NotAfter) < lifetime(cert.Leaf)/3
}

// reload puts the stored certificate in the place of older ones.
func (k *keeper) reload(ctx context.Context, domain string) error {
	stored, err := k.magic.CacheManagedCertificate(ctx, domain)
	if err != nil {
		return err
	}
	for _, cert := range k.cache.AllMatchingCertificates(domain) {
		// If the domain has just been removed, nothing of it may stay for the cache to renew.
		if slices.Contains(cert.Names, domain) && (ctx.Err() != nil || cert.Leaf.NotAfter.Before(stored.Leaf.NotAfter)) {
			k.cache.Remove([]string{cert.Hash()})
		}
	}
	return nil
}

func lifetime(leaf *x509.Certificate) time.Duration { return leaf.NotAfter.Sub(leaf.NotBefore) }
