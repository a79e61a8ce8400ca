package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// client returns the client of the flags as the rules would see it, or else the setting that
// refuses it before any rule is asked.
func (c *rulesTestCmd) client(cfg *config.Config) (client rules.Client, refusal string, err error) {
	client = rules.Client{
		Listener: cmp.Or(c.Listener, cfg.Listeners[0].Name),
		ID:       c.ClientID, Username: c.Username, Addr: c.Address, Version: packet.Version(c.Protocol),
	}
	if c.CertCN != "" || c.CertSubject != "" || c.CertSAN != nil {
		client.Cert = &rules.Certificate{CommonName: c.CertCN, Subject: cmp.Or(c.CertSubject, "CN="+c.CertCN), SANs: c.CertSAN}
	}
	if c.Claim != nil {
		client.Login = &rules.Login{Claims: map[string][]string{}}
	}
	for _, claim := range c.Claim {
		name, value, found := strings.Cut(claim, "=")
		if !found {
			return client, "", fmt.Errorf("--claim %q is not of the form NAME=VALUE", claim)
		}
		client.Login.Claims[name] = append(client.Login.Claims[name], value)
	}
	at := slices.IndexFunc(cfg.Listeners, func(l config.Listener) bool { return l.Name == client.Listener })
	if at < 0 {
		return client, "", fmt.Errorf("%s has no listener named %q", c.Config, client.Listener)
	}
	tls := cmp.Or(cfg.Listeners[at].TLS, new(config.ListenerTLS))
	name := certName(tls, client.Cert)
	broker := routeOffline(cfg.Routing(), upstream.Request{Listener: client.Listener, SNI: c.SNI, ClientID: c.ClientID, Username: c.Username})
	client.Upstream = broker.Name
	switch {
	case tls.ClientCAFile != "" && tls.ClientAuth == "required" && client.Cert == nil:
		refusal = "client_auth (the listener requires a certificate)"
	case tls.ClientIDMustMatch && (name == "" || name != client.ID):
		refusal = "client_id_must_match (the client id is not the name in its certificate)"
	case broker.CertAsUsername && name == "":
		refusal = "cert_as_username (the upstream takes only clients that a certificate names)"
	case broker.CertAsUsername:
		client.Username = name
	}
	return client, refusal, nil
}

// certName returns the part of cert that the listener takes as the client's name, or "".
func certName(tls *config.ListenerTLS, cert *rules.Certificate) string {
	switch {
	case cert == nil || tls.ClientCAFile == "":
		return ""
	case tls.ClientName == "cn":
		return cert.CommonName
	case tls.ClientName == "subject":
		return cert.Subject
	case len(cert.SANs) > 0:
		return cert.SANs[0]
	}
	return ""
}

// routeOffline gives the router nothing but the upstreams' names, so that no health check dials.
func routeOffline(routing upstream.Routing, request upstream.Request) upstream.Config {
	byName := map[string]upstream.Config{}
	for i, u := range routing.Upstreams {
		byName[u.Name], routing.Upstreams[i] = u, upstream.Config{Name: u.Name}
	}
	router := upstream.NewRouter(routing, upstream.Hooks{})
	defer router.Close()
	return byName[router.Route(request).Name()]
}
