package config

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/internal/config/tomlbind"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Group holds the keys that select clients. All that are given must match.
type Group struct {
	// Listeners matches the name of the listener that the client came through.
	Listeners []string `toml:"listeners"`
	// Upstreams matches the name of the upstream that the client is routed to.
	Upstreams []string `toml:"upstreams"`
	// Networks matches the client's address.
	Networks []Network `toml:"networks"`
	// ClientIDs matches the client id. In all names, `*` stands for any text and `\*` for a star.
	ClientIDs []string `toml:"client_ids"`
	// Usernames matches the user name. Only `""` matches a client without one.
	Usernames []string `toml:"usernames"`
	// CertNames matches the common name or any SAN of the client's certificate.
	CertNames []string `toml:"cert_names"`
	// CertSubjects matches the whole subject of the client's certificate, such as `CN=meter-1,O=Acme`.
	CertSubjects []string `toml:"cert_subjects"`
	// Claims matches the claims of the client's token, such as `{ role = ["admin"] }`. Each must have one of its values.
	Claims map[string][]string `toml:"claims"`
	// Versions matches the MQTT version: `"3.1"`, `"3.1.1"` or `"5.0"`.
	Versions []Version `toml:"versions"`
}

// Version is an MQTT version, such as "3.1.1".
type Version packet.Version

// UnmarshalText reads "3.1", "3.1.1" and "5.0" or "5".
func (v *Version) UnmarshalText(data []byte) error {
	for _, known := range []packet.Version{packet.V31, packet.V311, packet.V5} {
		if strings.TrimSuffix(known.String(), ".0") == strings.TrimSuffix(string(data), ".0") {
			*v = Version(known)
			return nil
		}
	}
	return fmt.Errorf(`%q is not one of "3.1", "3.1.1", "5.0"`, data)
}

func (g *Group) build() rules.Group {
	return rules.Group{
		Listeners: g.Listeners, Upstreams: g.Upstreams,
		ClientIDs: g.ClientIDs, Usernames: g.Usernames,
		CertNames: g.CertNames, CertSubjects: g.CertSubjects, Claims: g.Claims,
		Networks: convertList(g.Networks, func(n Network) netip.Prefix { return n.Prefix }),
		Versions: convertList(g.Versions, func(v Version) packet.Version { return packet.Version(v) }),
	}
}

// convertList keeps an empty list apart from an absent one, as rules does.
func convertList[From, To any](list []From, convert func(From) To) []To {
	if list == nil {
		return nil
	}
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

// checkNames refuses names that nothing has: a misspelt one would turn a deny rule off.
func (g *Group) checkNames(p problems) {
	checkKnown(p, "listeners", g.Listeners, convertList(p.config.Listeners, func(l Listener) string { return l.Name }))
	checkKnown(p, "upstreams", g.Upstreams, convertList(p.config.Upstreams, func(u Upstream) string { return u.Name }))
	if g.Claims != nil && p.config.Auth.JWT == nil && p.config.Auth.HTTP == nil {
		p.Warnf("claims", "can never match, as only [auth.jwt] and [auth.http] give claims")
	}
	if (g.CertNames != nil || g.CertSubjects != nil) && !slices.ContainsFunc(p.config.Listeners, Listener.asksForCertificate) {
		p.Warnf("", "it can never match, as no listener asks for client certificates")
	}
}

func checkKnown(p problems, key string, names, known []string) {
	for _, name := range names {
		if !strings.Contains(name, "*") && !slices.Contains(known, name) {
			p.Errorf(key, "no [[%s]] is named %q%s", strings.TrimSuffix(key, "s"), name, tomlbind.DidYouMean(name, known))
		}
	}
}
