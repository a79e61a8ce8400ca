// Package auth judges logins at the edge, before any broker is dialled.
package auth

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/gate/auth/hook"
	"github.com/mqttwall/mqttwall/internal/gate/auth/passwd"
	"github.com/mqttwall/mqttwall/internal/gate/auth/token"
	"github.com/mqttwall/mqttwall/internal/gate/auth/verdict"
	"github.com/mqttwall/mqttwall/internal/gate/auth/web"
	"github.com/mqttwall/mqttwall/internal/jwtshape"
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

// NameOf returns a user name as rules and logs may see it. A token gives way to a digest of
// itself, also where it was expected in the password.
func (m *Methods) NameOf(username []byte) string {
	if m.Token == nil || !jwtshape.In(username) {
		return string(username)
	}
	digest := sha256.Sum256(username)
	return fmt.Sprintf("token-%x", digest[:12])
}
