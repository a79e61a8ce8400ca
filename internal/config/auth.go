package config

import (
	"cmp"
	"slices"

	"github.com/mqttwall/mqttwall/internal/gate/auth"
	"github.com/mqttwall/mqttwall/internal/gate/auth/passwd"
)

// Auth has mqttwall judge logins itself, before it dials a broker. A client gets in if any of its
// listener's methods accepts it. See [Logins](../guides/logins.md).
type Auth struct {
	// Mode `observe` only audits what the methods would do. A method's own `mode` wins over it.
	Mode string `toml:"mode" default:"enforce" oneof:"enforce,observe"`
	// PasswordFile has users and their passwords, as `mosquitto_passwd` or `mqttwall users` writes
	// them. mqttwall follows changes to it.
	PasswordFile Path `toml:"password_file"`
	// AllowAnonymous lets in clients that send neither a user name nor a password, and gives them
	// the upstream's login.
	AllowAnonymous bool `toml:"allow_anonymous"`

	JWT  *JWT  `toml:"jwt"`
	HTTP *Hook `toml:"http"`
}

func (a *Auth) check(p problems) {
	if a.PasswordFile != "" {
		a.checkUsers(p)
	}
	for i := range p.config.Listeners {
		a.checkListener(p.root().in("listener").item(i), &p.config.Listeners[i])
	}
	settings := p.config.AuthSettings()
	for _, method := range a.configured() {
		if !slices.ContainsFunc(p.config.Listeners, func(l Listener) bool { return slices.Contains(l.Auth, method) }) {
			p.Warnf(string(method), "has no effect, as no listener's auth lists it")
		}
	}
	if p.IsSet("") && !slices.ContainsFunc(p.config.Listeners, func(l Listener) bool { return len(l.Auth) > 0 }) && !a.AllowAnonymous {
		p.Warnf("", "has no method, so mqttwall judges no login")
	}
	vouches := func(l Listener) bool {
		return settings.Enforces(l.Name) || settings.Listeners[l.Name].Anonymous || l.asksForCertificate()
	}
	for i, u := range p.config.Upstreams {
		if u.Username != "" && !u.shares() && !slices.ContainsFunc(p.config.Listeners, vouches) {
			p.root().in("upstream").item(i).Warnf("username",
				"no client gets this login: that needs an enforced method in [auth], a client certificate, or allow_anonymous")
		}
	}
}

func (a *Auth) checkUsers(p problems) {
	users, err := passwd.Read(string(a.PasswordFile))
	if err != nil {
		p.Errorf("password_file", "cannot be read: %v", err)
		return
	}
	if users.Len() == 0 {
		p.Warnf("password_file", "has no user; add one with mqttwall users add")
	}
	for _, warning := range users.Warnings {
		p.Warnf("password_file", "%s", warning)
	}
}

func (a *Auth) configured() (methods []auth.Method) {
	if a.JWT != nil {
		methods = append(methods, auth.JWT)
	}
	if a.PasswordFile != "" {
		methods = append(methods, auth.PasswordFile)
	}
	if a.HTTP != nil {
		methods = append(methods, auth.HTTP)
	}
	return methods
}

func (a *Auth) checkListener(p problems, l *Listener) {
	if !p.IsSet("auth") {
		l.Auth = a.configured()
	}
	for _, method := range l.Auth {
		switch {
		case method == auth.Certificate && !l.asksForCertificate():
			p.Errorf("auth", `"certificate" needs client_ca_file in [listener.tls]`)
		case method != auth.Certificate && !slices.Contains(a.configured(), method):
			p.Errorf("auth", "%q is not set up under [auth]", method)
		}
	}
}

func (l Listener) asksForCertificate() bool { return l.TLS != nil && l.TLS.ClientCAFile != "" }

// AuthSettings returns what logins are judged by.
func (c *Config) AuthSettings() auth.Settings {
	a := &c.Auth
	observes := func(own string) bool { return cmp.Or(own, a.Mode) == "observe" }
	s := auth.Settings{
		Listeners: map[string]auth.Accepts{}, PasswordFile: string(a.PasswordFile),
		Observed: map[auth.Method]bool{auth.PasswordFile: observes(""), auth.Certificate: observes("")},
	}
	for _, l := range c.Listeners {
		s.Listeners[l.Name] = auth.Accepts{Methods: l.Auth, Anonymous: *cmp.Or(l.AllowAnonymous, &a.AllowAnonymous)}
	}
	if j := a.JWT; j != nil {
		s.Observed[auth.JWT], s.Token, s.JWKS, s.JWKSRefresh = observes(j.Mode), j.settings(), j.endpoint, j.JWKSRefresh.Std()
	}
	if h := a.HTTP; h != nil {
		s.Observed[auth.HTTP], s.Hook, s.HookCache = observes(h.Mode), h.endpoint, h.Cache.Std()
	}
	return s
}
