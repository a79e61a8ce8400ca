package certs

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io/fs"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"
	acmeapi "github.com/mholt/acmez/v3/acme"
	"github.com/rs/zerolog"
	"go.uber.org/zap"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/wait"
)

const (
	// storageWait bounds how long a start waits for stored certificates.
	storageWait = 10 * time.Second
	// stopWait bounds how long a stop waits for orders to unwind.
	stopWait = 2 * time.Second
)

// acme obtains and renews certificates. It uses certmagic for that alone, and
// not for picking one in a handshake, where its rules refuse ordinary devices.
type acme struct {
	log        zerolog.Logger
	renewCheck time.Duration
	keepers    []*keeper // one for each key type, in order of preference

	challengeTLS *tls.Config  // nil unless the challenge is tls-alpn-01
	challengeWeb *http.Server // nil unless it is http-01

	mu sync.Mutex
	// domains maps each name to the end of its orders, nil until they have begun.
	domains map[string]context.CancelFunc
	working sync.WaitGroup
}

// keeper holds the certificates of one key type.
type keeper struct {
	cache  *certmagic.Cache
	magic  *certmagic.Config
	issuer *certmagic.ACMEIssuer
}

func newACME(cfg *config.Config, opts Options) (*acme, error) {
	a := &acme{log: opts.Log, renewCheck: cmp.Or(opts.RenewCheck, time.Minute), domains: map[string]context.CancelFunc{}}
	logger := zap.New(zapBridge{opts.Log.With().Str("part", "acme").Logger()})
	template, err := issuerTemplate(cfg, logger)
	if err != nil {
		return nil, err
	}
	for _, keyType := range cfg.ACME.KeyTypes {
		base := certmagic.Config{
			Storage:          opts.Storage,
			KeySource:        certmagic.StandardKeyGenerator{KeyType: certmagic.P256},
			ReusePrivateKeys: cfg.ACME.ReuseKey,
			// Stapling would make loading a stored certificate wait for the CA.
			OCSP:   certmagic.OCSPConfig{DisableStapling: true},
			Logger: logger.With(zap.String("key_type", string(keyType))),
		}
		if keyType == pki.RSA {
			base.Storage = rsaStorage{opts.Storage}
			base.KeySource = certmagic.StandardKeyGenerator{KeyType: certmagic.RSA2048}
		}
		a.keepers = append(a.keepers, newKeeper(base, template, a.renewCheck))
	}
	if err := a.answerChallenges(&cfg.ACME); err != nil {
		a.close()
		return nil, err
	}
	return a, nil
}

func newKeeper(base certmagic.Config, template certmagic.ACMEIssuer, renewCheck time.Duration) *keeper {
	k := new(keeper)
	k.cache = certmagic.NewCache(certmagic.CacheOptions{
		GetConfigForCert:   func(certmagic.Certificate) (*certmagic.Config, error) { return k.magic, nil },
		RenewCheckInterval: renewCheck,
		Logger:             base.Logger,
	})
	k.magic = certmagic.New(k.cache, base)
	k.issuer = certmagic.NewACMEIssuer(k.magic, template)
	k.magic.Issuers = []certmagic.Issuer{k.issuer}
	return k
}

func issuerTemplate(cfg *config.Config, logger *zap.Logger) (certmagic.ACMEIssuer, error) {
	settings := &cfg.ACME
	template := certmagic.ACMEIssuer{
		CA: settings.Directory,
		// Left empty, retries could go to a public staging server.
		TestCA:                  settings.Directory,
		Email:                   settings.Email,
		Agreed:                  true,
		Logger:                  logger,
		DisableHTTPChallenge:    settings.Challenge != config.ChallengeHTTP,
		DisableTLSALPNChallenge: settings.Challenge != config.ChallengeTLSALPN,
	}
	if settings.Directory == certmagic.LetsEncryptProductionCA {
		// Failed attempts there do not count against the production rate limits.
		template.TestCA = certmagic.LetsEncryptStagingCA
	}
	if settings.EABKeyID != "" {
		template.ExternalAccount = &acmeapi.EAB{KeyID: settings.EABKeyID, MACKey: string(settings.EABKey)}
	}
	if settings.CAFile != "" {
		roots, err := pki.LoadRoots(string(settings.CAFile), pki.ForServers)
		if err != nil {
			return template, err
		}
		template.TrustedRoots = roots
	}
	// certmagic tries to bind the challenge's address, finds it taken by us,
	// and leaves the answers to us.
	var err error
	switch settings.Challenge {
	case config.ChallengeHTTP:
		template.ListenHost, template.AltHTTPPort, err = settings.HTTPAddress()
	case config.ChallengeTLSALPN:
		template.ListenHost, template.AltTLSALPNPort = cfg.ChallengeListener().URL.Host, settings.TLSALPNPort
	default:
		template.DNS01Solver = dnsSolver(settings.DNS, logger)
	}
	return template, err
}

// setDomains loads what storage has for new names, without asking the CA, and
// forgets the names that are gone.
func (a *acme) setDomains(domains []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for domain, cancel := range a.domains {
		if slices.Contains(domains, domain) {
			continue
		}
		if cancel != nil {
			cancel()
		}
		delete(a.domains, domain)
		for _, k := range a.keepers {
			k.cache.RemoveManaged([]certmagic.SubjectIssuer{{Subject: domain}})
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), storageWait)
	defer cancel()
	for _, domain := range domains {
		if _, known := a.domains[domain]; known {
			continue
		}
		a.domains[domain] = nil
		for _, k := range a.keepers {
			if _, err := k.magic.CacheManagedCertificate(ctx, domain); err != nil && !errors.Is(err, fs.ErrNotExist) {
				a.log.Error().Str("domain", domain).Err(err).Msg("cannot load a stored certificate")
			}
		}
	}
}

// order starts, in the background, to obtain what is missing or due for the
// names that setDomains added.
func (a *acme) order(ctx context.Context) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for domain, begun := range a.domains {
		if begun == nil {
			var domainCtx context.Context
			domainCtx, a.domains[domain] = context.WithCancel(ctx) // setDomains or close ends it.
			a.working.Go(func() {
				a.obtain(domainCtx, domain)
				a.renewInTime(domainCtx, domain)
			})
		}
	}
}

// obtain returns once each cache has the domain, or ctx has ended.
// It stands in for ManageAsync, which gives up for good if storage is away.
func (a *acme) obtain(ctx context.Context, domain string) {
	for _, k := range a.keepers {
		for k.certificate(domain) == nil {
			// This retries by itself while the CA fails, and waits for another node's order.
			err := k.magic.ObtainCertAsync(ctx, domain)
			if err == nil {
				_, err = k.magic.CacheManagedCertificate(ctx, domain)
			}
			if err == nil && k.certificate(domain) != nil {
				break
			}
			if ctx.Err() == nil {
				a.log.Error().Str("domain", domain).Err(err).Msg("cannot obtain a certificate; trying again")
			}
			if !wait.For(ctx, a.renewCheck) {
				return
			}
		}
	}
}

// certificate returns the domain's own certificate, or nil. Another domain's
// wildcard does not count, as a reload may take it away.
func (k *keeper) certificate(domain string) *tls.Certificate {
	var newest *tls.Certificate
	for _, cert := range k.cache.AllMatchingCertificates(domain) {
		if slices.Contains(cert.Names, domain) && (newest == nil || cert.Leaf.NotAfter.After(newest.Leaf.NotAfter)) {
			newest = &cert.Certificate
		}
	}
	return newest
}

// close may be called on nil.
func (a *acme) close() {
	if a == nil {
		return
	}
	a.mu.Lock()
	for _, cancel := range a.domains {
		if cancel != nil {
			cancel()
		}
	}
	a.mu.Unlock()
	if a.challengeWeb != nil {
		_ = a.challengeWeb.Close()
	}
	// A cache stops only after its current request to the CA, which may hang.
	ctx, stopped := context.WithCancel(context.Background())
	go func() {
		defer stopped()
		for _, k := range a.keepers {
			k.cache.Stop()
		}
		a.working.Wait()
	}()
	wait.For(ctx, stopWait)
}

type acmeSource struct {
	acme    *acme
	domains []string
}

func (acmeSource) kind() string           { return "acme" }
func (acmeSource) refresh() (bool, error) { return false, nil }

func (s acmeSource) certificates() []*tls.Certificate {
	var all []*tls.Certificate
	for _, domain := range s.domains {
		for _, k := range s.acme.keepers {
			if cert := k.certificate(domain); cert != nil {
				all = append(all, cert)
			}
		}
	}
	return all
}
