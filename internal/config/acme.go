package config

import (
	"encoding/base64"
	"net"
	"net/mail"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/certmagic"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
)

// The values of ACME.Challenge.
const (
	ChallengeHTTP    = "http-01"
	ChallengeTLSALPN = "tls-alpn-01"
	ChallengeDNS     = "dns-01"
)

// ACME says how certificates are obtained for listeners that name domains. Using it accepts
// the CA's terms of service.
type ACME struct {
	// Email is the address that the CA may write to.
	Email string `toml:"email" indirect:"true"`
	// Directory is the URL of the CA's ACME directory. The default is Let's Encrypt.
	Directory string `toml:"directory" indirect:"true" default:"https://acme-v02.api.letsencrypt.org/directory"`
	// CAFile holds the roots that a private CA's directory is verified with. The default is
	// the system's roots.
	CAFile Path `toml:"ca_file"`
	// EABKeyID names the account, at a CA that requires external account binding.
	EABKeyID string `toml:"eab_key_id" indirect:"true"`
	// EABKey is that account's HMAC key, in base64url.
	EABKey Secret `toml:"eab_key" indirect:"true"`
	// KeyTypes lists the certificates to keep for each name. A client gets the first that it
	// can use.
	KeyTypes []pki.KeyType `toml:"key_types" default:"ecdsa,rsa" oneof:"ecdsa,rsa"`
	// ReuseKey keeps the private keys at renewal, for devices that pin them.
	ReuseKey bool `toml:"reuse_key"`

	// Challenge is how control of a name is shown. "auto" is dns-01 with an [acme.dns] table,
	// else tls-alpn-01 with a TLS listener on tls_alpn_port, else http-01.
	Challenge string `toml:"challenge" default:"auto" oneof:"auto,http-01,tls-alpn-01,dns-01"`
	// HTTPListen is the address that answers http-01. The CA always dials port 80.
	HTTPListen string `toml:"http_listen" indirect:"true" default:":80"`
	// TLSALPNPort is the port of the TLS listener that answers tls-alpn-01. The CA always
	// dials port 443.
	TLSALPNPort int `toml:"tls_alpn_port" default:"443" min:"1" max:"65535"`

	DNS *ACMEDNS `toml:"dns"`
}

// ChallengeListener returns the listener that answers tls-alpn-01, or nil.
func (c *Config) ChallengeListener() *Listener {
	for i, l := range c.Listeners {
		if l.URL.TLS() && int(l.URL.Port) == c.ACME.TLSALPNPort {
			return &c.Listeners[i]
		}
	}
	return nil
}

func (a *ACME) check(p problems) {
	if a.Challenge == "auto" {
		a.Challenge = a.autoChallenge(p.config)
	}
	if !slices.ContainsFunc(p.config.Listeners, func(l Listener) bool { return l.TLS.UsesACME() }) {
		if p.IsSet("") {
			p.Warnf("", "has no effect until a [listener.tls] table lists domains")
		}
		return
	}
	a.checkAccount(p)
	a.checkChallenge(p)
	for i, l := range p.config.Listeners {
		if l.TLS.UsesACME() {
			a.checkDomains(p.root().in("listener").item(i).in("tls"), l.TLS.Domains)
		}
	}
}

func (a *ACME) autoChallenge(c *Config) string {
	switch {
	case a.DNS != nil:
		return ChallengeDNS
	case c.ChallengeListener() != nil:
		return ChallengeTLSALPN
	}
	return ChallengeHTTP
}

func (a *ACME) checkAccount(p problems) {
	if a.Email == "" {
		p.Errorf("email", "must be set, as a listener has domains")
	} else if parsed, err := mail.ParseAddress(a.Email); err != nil || parsed.Address != a.Email {
		p.Errorf("email", `%q is not an address such as "ops@example.com"`, a.Email)
	}
	if directory, err := url.Parse(a.Directory); err != nil || directory.Scheme != "https" || directory.Host == "" {
		p.Errorf("directory", "must be an https:// URL")
	}
	loadRoots(p, "ca_file", a.CAFile)
	if len(a.KeyTypes) == 0 || len(slices.Compact(slices.Sorted(slices.Values(a.KeyTypes)))) < len(a.KeyTypes) {
		p.Errorf("key_types", `must list "ecdsa", "rsa" or both, once each`)
	}
	a.EABKey = Secret(strings.TrimRight(string(a.EABKey), "="))
	if !p.together("eab_key_id", a.EABKeyID != "", "eab_key", a.EABKey != "") {
		return
	}
	if _, err := base64.RawURLEncoding.DecodeString(string(a.EABKey)); err != nil {
		p.Errorf("eab_key", "is not base64url")
	}
}

const useDNS = "add an [acme.dns] table for dns-01, which needs no open port"

func (a *ACME) checkChallenge(p problems) {
	if a.DNS != nil && a.Challenge != ChallengeDNS {
		p.Warnf("dns", "has no effect with the challenge %s", a.Challenge)
	}
	switch l := p.config.ChallengeListener(); {
	case a.Challenge == ChallengeHTTP:
		a.checkHTTP(p)
	case a.Challenge == ChallengeDNS && a.DNS == nil:
		p.Errorf("challenge", "dns-01 needs an [acme.dns] table with a server or a command")
	case a.Challenge == ChallengeTLSALPN && l == nil:
		p.Errorf("challenge", "no challenge can work: for tls-alpn-01 the CA dials port 443 only, and no mqtts or wss listener has port %d; "+
			"add one, set tls_alpn_port to the port that 443 is forwarded to, use http-01 on port 80, or %s", a.TLSALPNPort, useDNS)
	case a.Challenge == ChallengeTLSALPN:
		a.checkReach(p, "tls_alpn_port", l.URL.Host, a.TLSALPNPort, 443)
	}
}

func (a *ACME) checkHTTP(p problems) {
	host, port, err := a.HTTPAddress()
	if err != nil || port == 0 {
		p.Errorf("http_listen", `%q is not an address such as ":80"`, a.HTTPListen)
		return
	}
	for i, l := range p.config.Listeners {
		if int(l.URL.Port) == port && (l.URL.Host == host || everyAddress(host) || everyAddress(l.URL.Host)) {
			p.Errorf("http_listen", "no challenge can work: http-01 needs port %d, which listener[%d] has; "+
				"move that listener, add a TLS listener on port 443 for tls-alpn-01, or %s", port, i+1, useDNS)
		}
	}
	a.checkReach(p, "http_listen", host, port, 80)
}

// HTTPAddress splits HTTPListen.
func (a *ACME) HTTPAddress() (host string, port int, err error) {
	host, text, err := net.SplitHostPort(a.HTTPListen)
	if err != nil {
		return "", 0, err
	}
	number, err := strconv.ParseUint(text, 10, 16)
	return host, int(number), err
}

// checkReach only warns, since a forwarder may stand in front.
func (a *ACME) checkReach(p problems, key, host string, port, dialled int) {
	addr, _ := netip.ParseAddr(host)
	if a.public() && (port != dialled || addr.IsLoopback() || host == "localhost") {
		p.Warnf(key, "the CA dials port %d from the internet, so %s works only if that is forwarded to %s; otherwise %s",
			dialled, a.Challenge, net.JoinHostPort(host, strconv.Itoa(port)), useDNS)
	}
}

func (a *ACME) checkDomains(p problems, domains []string) {
	for _, domain := range domains {
		isIP := net.ParseIP(domain) != nil
		switch {
		case a.public() && (isIP || !strings.Contains(domain, ".") || !certmagic.SubjectQualifiesForPublicCert(domain)):
			p.Errorf("domains", "no challenge can work for %q, which is not a name in the public DNS; use local_ca = true, cert_file, or a private CA's directory", domain)
		case strings.Contains(domain, "_"):
			p.Errorf("domains", "no CA issues a certificate for %q, as it has an underscore; list another name, which clients that send this one get too", domain)
		case strings.HasPrefix(domain, "*.") && a.Challenge != ChallengeDNS:
			p.Errorf("domains", "no challenge can work for the wildcard %q but dns-01; add an [acme.dns] table", domain)
		case isIP && a.Challenge == ChallengeDNS:
			p.Errorf("domains", "no challenge can work for %q: dns-01 cannot show control of an address", domain)
		}
	}
}

// public reports whether the CA is known to be on the internet.
func (a *ACME) public() bool {
	return slices.Contains([]string{
		certmagic.LetsEncryptProductionCA, certmagic.LetsEncryptStagingCA,
		certmagic.ZeroSSLProductionCA, certmagic.GoogleTrustProductionCA, certmagic.GoogleTrustStagingCA,
	}, a.Directory)
}
