package config

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/mqttwall/mqttwall/upstream"
)

// Upstream is a broker that mqttwall stands in front of. The first takes the clients that no
// route matches.
type Upstream struct {
	// Name stands for the upstream in routes and logs. It is optional when there is one.
	// Held sessions remember it.
	Name string `toml:"name" default:"main"`
	// URL is the broker's scheme (mqtt, mqtts, ws or wss), address and port.
	URL URL `toml:"url" indirect:"true"`
	// URLs takes the place of url for a pool of addresses.
	URLs []URL `toml:"urls" indirect:"true"`
	// Balance picks a pool's address: the first that is up, or by a stable hash of the client id.
	Balance string `toml:"balance" default:"failover" oneof:"failover,hash"`
	// DialTimeout bounds the attempt on one address, handshakes included.
	DialTimeout Duration `toml:"dial_timeout" default:"5s" min:"10ms"`
	// HealthCheck is the probe: "transport" connects and leaves, "mqtt" also waits for a CONNACK,
	// and "auto" is "transport" but probes a single address only when it is in doubt or down.
	HealthCheck string `toml:"health_check" default:"auto" oneof:"auto,transport,mqtt"`
	// HealthInterval is the time between probes of one address.
	HealthInterval Duration `toml:"health_interval" default:"10s" min:"10ms"`
	// ProxyProtocol sends the broker a PROXY header with the client's address and, in v2, the
	// name in its certificate.
	ProxyProtocol string `toml:"proxy_protocol" default:"off" oneof:"off,v1,v2"`
	// CertAsUsername replaces the user name with the name in the client's certificate, and
	// refuses clients without one.
	CertAsUsername bool `toml:"cert_as_username"`
	// Username is what the broker gets in place of the user name of each client that mqttwall has
	// [verified](../guides/logins.md#one-login-for-the-broker). The broker's ACL then sees only this login.
	Username string `toml:"username" indirect:"true"`
	// Password goes with `username`.
	Password Secret `toml:"password" indirect:"true"`
	// Links is `shared` to have all clients of this upstream held, and served over
	// [one link](../guides/shared-link.md). With `own`, each held session has a connection to the broker.
	Links string `toml:"links" default:"own" oneof:"own,shared"`
	// SharedTopics are the filters that a shared link subscribes to. They must not overlap, and
	// a device may subscribe only within them.
	SharedTopics []string `toml:"shared_topics"`

	BrokerLimits

	TLS *UpstreamTLS `toml:"tls"`
}

func (u *Upstream) check(p problems) {
	u.checkAddresses(p)
	u.checkName(p)
	u.applyProfile(p)
	u.checkTranslation(p)
	u.checkLogin(p)
	u.checkSharedLink(p)
	if u.CertAsUsername && !slices.ContainsFunc(p.config.Listeners, Listener.asksForCertificate) {
		p.Errorf("cert_as_username", "would refuse every client, as no listener has a client_ca_file")
	}
}

// hashedUser is a line of the file that [auth] has under the same key.
var hashedUser = regexp.MustCompile(`:\$(6|7|argon2id)\$`)

func (u *Upstream) checkLogin(p problems) {
	switch {
	case u.Username == "" && p.IsSet("password"):
		p.Errorf("username", "must be set together with the password")
	case len(u.Username) > math.MaxUint16 || !utf8.ValidString(u.Username) || strings.ContainsFunc(u.Username, unicode.IsControl):
		p.Errorf("username", "must be one line of text")
	case len(u.Password) > math.MaxUint16 || strings.ContainsAny(string(u.Password), "\r\n"):
		p.Errorf("password", "must be one line with the password itself")
	case hashedUser.MatchString(string(u.Password)):
		p.Errorf("password", "holds a line that mosquitto_passwd has written; the broker needs the password itself")
	}
}

func (u *Upstream) checkAddresses(p problems) {
	key := "urls"
	switch {
	case p.IsSet("url") && p.IsSet("urls"):
		p.Errorf("urls", "cannot be combined with url")
	case p.IsSet("url"):
		key, u.URLs = "url", []URL{u.URL}
	case len(u.URLs) == 0:
		p.Errorf("url", "must be set")
	default:
		u.URL = u.URLs[0]
	}
	for i, address := range u.URLs {
		switch {
		case address.Scheme == "":
			return // could not be read, which is already noted
		case address.Host == "" || address.Port == 0:
			p.Errorf(key, "needs the broker's host and a port above 0")
		case slices.Contains(u.URLs[:i], address):
			p.Errorf(key, "lists %s twice", address.Address())
		case slices.ContainsFunc(p.config.Listeners, func(l Listener) bool { return l.URL.Address() == address.Address() }):
			p.Errorf(key, "%s is a listener, so mqttwall would connect to itself", address.Address())
		}
	}
	if u.TLS != nil && len(u.URLs) > 0 && !slices.ContainsFunc(u.URLs, URL.TLS) {
		p.Errorf("tls", "has no effect unless the URL is mqtts:// or wss://")
	}
}

func (u *Upstream) checkName(p problems) {
	all := p.config.Upstreams
	if u.Name == "" || len(all) > 1 && !p.IsSet("name") {
		p.Errorf("name", "must be set when there are several upstreams, and cannot be empty")
		return
	}
	first := slices.IndexFunc(all, func(other Upstream) bool { return other.Name == u.Name })
	if &all[first] != u {
		p.Errorf("name", "upstream[%d] already has the name %q", first+1, u.Name)
	}
}

func (u *Upstream) build() upstream.Config {
	built := upstream.Config{
		Name:           u.Name,
		Spread:         u.Balance == "hash",
		TLS:            cmp.Or(u.TLS, &UpstreamTLS{}).client,
		ProxyProtocol:  map[string]byte{"v1": 1, "v2": 2}[u.ProxyProtocol],
		CertAsUsername: u.CertAsUsername,
		DialTimeout:    time.Duration(u.DialTimeout),
		HealthCheck:    map[string]upstream.HealthCheck{"transport": upstream.CheckTransport, "mqtt": upstream.CheckMQTT}[u.HealthCheck],
		HealthInterval: time.Duration(u.HealthInterval),
		Limits:         u.limits(),
	}
	if u.shares() {
		built.SharedTopics = u.SharedTopics
	}
	if u.Username != "" {
		built.Login = &upstream.Login{Username: u.Username}
		if u.Password != "" {
			built.Login.Password = []byte(u.Password)
		}
	}
	for _, address := range u.URLs {
		built.URLs = append(built.URLs, address.Std())
	}
	return built
}
