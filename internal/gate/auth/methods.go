// Package auth judges logins at the edge, before any broker is dialled.
package auth

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/gate/auth/hook"
	"github.com/mqttwall/mqttwall/internal/gate/auth/passwd"
	"github.com/mqttwall/mqttwall/internal/gate/auth/token"
	"github.com/mqttwall/mqttwall/internal/gate/auth/verdict"
	"github.com/mqttwall/mqttwall/internal/gate/auth/web"
	"github.com/mqttwall/mqttwall/internal/jwtshape"
	"github.com/mqttwall/mqttwall/rules"
)

type checkFunc func(context.Context, *verdict.Attempt) (verdict.Identity, error)

// Methods are Settings that are ready for use. They are safe for concurrent use.
type Methods struct {
	Settings
	checks    map[Method]checkFunc
	passwords *passwd.File
	keys      *token.KeySet
	servers   []*web.Server
}

// Open takes over what earlier, which may be nil, has learnt of the same password file and JWKS address.
func Open(s Settings, earlier *Methods, log zerolog.Logger) (_ *Methods, err error) {
	if earlier == nil {
		earlier = new(Methods)
	}
	m := &Methods{Settings: s, checks: map[Method]checkFunc{Certificate: checkCertificate}}
	if s.PasswordFile != "" {
		if m.passwords = earlier.passwords; s.PasswordFile != earlier.PasswordFile {
			if m.passwords, err = passwd.Open(s.PasswordFile, log); err != nil {
				return nil, err
			}
		}
		m.checks[PasswordFile] = m.passwords.Check
	}
	if s.JWKS != nil {
		m.keys = token.NewKeySet(m.server(s.JWKS), s.JWKSRefresh, earlier.keys, log)
	}
	if s.Token != nil {
		m.checks[JWT] = (&token.Checker{Settings: *s.Token, Set: m.keys}).Check
	}
	if s.Hook != nil {
		m.checks[HTTP] = hook.New(m.server(s.Hook), s.HookCache).Check
	}
	return m, nil
}

func (m *Methods) server(e *web.Endpoint) *web.Server {
	m.servers = append(m.servers, web.NewServer(*e))
	return m.servers[len(m.servers)-1]
}

// Close leaves logins that are under way alone.
func (m *Methods) Close() {
	for _, server := range m.servers {
		server.Close()
	}
}

// PollUsers follows the password file, and reports whether a user has been removed.
func (m *Methods) PollUsers(now time.Time) bool { return m.passwords != nil && m.passwords.Poll(now) }

// PollKeys follows the JWKS address. It may wait for that.
func (m *Methods) PollKeys(ctx context.Context, now time.Time) {
	if m.keys != nil {
		m.keys.Poll(ctx, now)
	}
}

func checkCertificate(_ context.Context, a *verdict.Attempt) (verdict.Identity, error) {
	if a.CertName == "" {
		return verdict.Identity{}, errors.New("there is no certificate that names the client")
	}
	return verdict.Identity{Username: a.CertName}, nil
}

// NameOf returns a user name as rules and logs may see it. A token gives way to a digest of itself.
func (m *Methods) NameOf(username []byte) string {
	if m.Token == nil || !m.Token.InUsername || !jwtshape.In(username) {
		return string(username)
	}
	digest := sha256.Sum256(username)
	return fmt.Sprintf("token-%x", digest[:12])
}

// Removed reports whether a client has logged in as a user that the password file no longer has.
func (m *Methods) Removed(c rules.Client) bool {
	byFile := c.Login != nil && Method(c.Login.Method) == PasswordFile
	return byFile && m.enforcesOn(c.Listener, PasswordFile) && !m.passwords.Has(c.Login.Name)
}

// Admits reports whether the way in which a connected client logged in still opens its listener.
func (m *Methods) Admits(c rules.Client) bool {
	switch {
	case !m.Enforces(c.Listener):
		return true
	case c.Login == nil:
		return false
	case Method(c.Login.Method) == Anonymous:
		return m.Listeners[c.Listener].Anonymous
	}
	return m.enforcesOn(c.Listener, Method(c.Login.Method))
}

func (m *Methods) enforcesOn(listener string, method Method) bool {
	return !m.Observed[method] && slices.Contains(m.Listeners[listener].Methods, method)
}

// MayStandFor reports whether a client's user name can count as that of a session's owner. A name
// that mqttwall verifies on one listener cannot simply be typed on another.
func (m *Methods) MayStandFor(c, owner rules.Client) bool {
	return Vouches(c.Login) && c.Username != "" || owner.Username == "" || !m.Enforces(owner.Listener)
}

// Vouches reports whether mqttwall itself has let a client in, so that the broker need not judge it.
func Vouches(login *rules.Login) bool { return login != nil && !login.Observed }
