package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/BurntSushi/toml"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/upstream"
)

// Target is a broker, in the words of an [[upstream]] table.
type Target struct {
	URL string
	TLS TLS
}

// TLS has the keys of [upstream.tls].
type TLS struct {
	CAFile     string `toml:"ca_file,omitempty"`
	CertFile   string `toml:"cert_file,omitempty"`
	KeyFile    string `toml:"key_file,omitempty"`
	ServerName string `toml:"server_name,omitempty"`

	AllowCommonName bool `toml:"allow_common_name,omitempty"`
	// Fingerprint is the one entry of fingerprints.
	Fingerprint string `toml:"-"`
}

// table returns the [[upstream]] table that the report offers, with further lines of settings.
func (t Target) table(settings string) string {
	text := fmt.Sprintf("[[upstream]]\nurl = %q\n%s", t.URL, settings)
	if t.TLS != (TLS{}) {
		keys, _ := toml.Marshal(t.TLS) // Strings always encode.
		text += "\n[upstream.tls]\n" + string(keys)
	}
	if t.TLS.Fingerprint != "" {
		text += fmt.Sprintf("fingerprints = [%q]\n", t.TLS.Fingerprint)
	}
	return text
}

type dialer func(context.Context) (net.Conn, error)

// open returns the dialer that the proxy would use for the target.
func (t Target) open(timeout time.Duration) (dial dialer, free func(), err error) {
	broker, err := t.upstream()
	if err != nil {
		return nil, nil, err
	}
	const shortest = 10 * time.Millisecond
	broker.DialTimeout = max(timeout, shortest)
	router := upstream.NewRouter(upstream.Routing{Upstreams: []upstream.Config{broker}}, upstream.Hooks{})
	return func(ctx context.Context) (net.Conn, error) {
		conn, err := router.All()[0].Dial(ctx, upstream.Origin{})
		if unnamed, ok := errors.AsType[*pki.CommonNameError](err); ok {
			return nil, byFlags(unnamed)
		}
		// Without the upstream's name, which the user never gave.
		return conn, cmp.Or(errors.Unwrap(err), err)
	}, router.Close, nil
}

// byFlags gives the error's advice for the command line.
func byFlags(e *pki.CommonNameError) error {
	flags := "--allow-common-name"
	if e.OtherName {
		flags += fmt.Sprintf(" and --server-name %.80q", e.CommonName)
	}
	return fmt.Errorf("the broker's certificate has the common name %.80q, and no DNS name as a SAN; give %s, or pin it with --fingerprint %s", e.CommonName, flags, e.Fingerprint)
}

// upstream names every mistake by what was typed on the command line.
func (t Target) upstream() (upstream.Config, error) {
	var address config.URL
	var mistakes []string
	if err := address.UnmarshalText([]byte(t.URL)); err != nil {
		mistakes = append(mistakes, "the URL: "+err.Error())
	} else if address.Host == "" || address.Port == 0 {
		mistakes = append(mistakes, "the URL: needs the broker's host and a port above 0")
	}
	if t.TLS != (TLS{}) && address.Scheme != "" && !address.TLS() {
		mistakes = append(mistakes, "a TLS flag: has no effect unless the URL is mqtts:// or wss://")
	}
	client, inFiles := t.TLS.load()
	if mistakes = append(mistakes, inFiles...); len(mistakes) > 0 {
		return upstream.Config{}, errors.New(strings.Join(mistakes, "; "))
	}
	return upstream.Config{Name: "main", URLs: []*url.URL{address.Std()}, TLS: client}, nil
}

func (t TLS) trust() (trust pki.BrokerTrust, mistakes []string) {
	trust.AllowCommonName = t.AllowCommonName
	if t.CAFile != "" {
		var err error
		if trust.Roots, err = pki.LoadRoots(t.CAFile, pki.ForServers); err != nil {
			mistakes = append(mistakes, "--ca-file: "+err.Error())
		}
	}
	if t.Fingerprint == "" {
		return trust, mistakes
	}
	pin, err := pki.ParseFingerprint(t.Fingerprint)
	if err != nil {
		mistakes = append(mistakes, "--fingerprint: "+err.Error())
	} else if t.CAFile != "" || t.AllowCommonName {
		mistakes = append(mistakes, "--fingerprint: cannot be combined with --ca-file or --allow-common-name")
	}
	trust.Fingerprints = []string{pin}
	return trust, mistakes
}

func (t TLS) load() (*tls.Config, []string) {
	trust, mistakes := t.trust()
	client := trust.ClientConfig(t.ServerName)
	switch {
	case t.CertFile == "" && t.KeyFile == "":
	case t.CertFile == "":
		mistakes = append(mistakes, "--key-file: needs --cert-file")
	case t.KeyFile == "":
		mistakes = append(mistakes, "--cert-file: needs --key-file")
	default:
		pair, err := pki.LoadPair(t.CertFile, t.KeyFile)
		if err != nil {
			mistakes = append(mistakes, "--cert-file: "+err.Error())
		}
		// As the proxy does, show it whichever authorities the broker names.
		client.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair, nil }
	}
	return client, mistakes
}
