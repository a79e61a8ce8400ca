package config

import (
	"os"
	"strings"

	"github.com/mqttwall/mqttwall/internal/gate/auth/token"
	"github.com/mqttwall/mqttwall/internal/gate/auth/web"
)

// JWT accepts JSON Web Tokens. It needs one of `secret`, `key_file` and `jwks_url`.
type JWT struct {
	// Mode takes the place of that of `[auth]`.
	Mode string `toml:"mode" oneof:"enforce,observe"`
	// Secret is the one that tokens are signed with, by HS256, HS384 or HS512.
	Secret Secret `toml:"secret" indirect:"true"`
	// KeyFile holds the issuer's public keys or certificates in PEM: RSA, ECDSA or Ed25519.
	KeyFile Path `toml:"key_file"`
	// JWKSURL is the address at which the issuer publishes its keys.
	JWKSURL Secret `toml:"jwks_url" indirect:"true"`
	// JWKSRefresh is the time between fetches of those keys. A token with an unknown key causes one too.
	JWKSRefresh Duration `toml:"jwks_refresh" default:"5m" min:"1s" max:"12h"`
	WebServer
	// Issuer is what a token's `iss` must be. The default is to accept any.
	Issuer string `toml:"issuer" indirect:"true"`
	// Audience must be in a token's `aud`. The default is to accept any.
	Audience string `toml:"audience"`
	// UsernameClaim names the claim that becomes the client's user name.
	UsernameClaim string `toml:"username_claim" default:"sub"`
	// TokenIn is the field of the CONNECT that carries the token.
	TokenIn string `toml:"token_in" default:"password" oneof:"password,username"`
	// RequireExpiry refuses tokens without `exp`.
	RequireExpiry bool `toml:"require_expiry" default:"true"`
	// DisconnectOnExpiry ends a connection when its token expires. A change applies to new connections.
	DisconnectOnExpiry bool `toml:"disconnect_on_expiry" default:"true"`

	keys     []token.Key
	endpoint *web.Endpoint
}

func (j *JWT) check(p problems) {
	sources := 0
	for _, key := range []string{"secret", "key_file", "jwks_url"} {
		if p.IsSet(key) {
			sources++
		}
	}
	switch {
	case sources == 0 && p.HoldsRefused():
	case sources != 1:
		p.Errorf("", "needs exactly one of secret, secret_file, secret_env, key_file and jwks_url")
	case p.IsSet("secret"):
		j.checkSecret(p)
	case p.IsSet("key_file"):
		j.checkKeyFile(p)
	default:
		if j.endpoint = j.locate(p, "jwks_url", j.JWKSURL); j.Audience == "" {
			p.Warnf("audience", "is not set, so a token that the issuer made for any other service logs in here too")
		}
	}
	if j.UsernameClaim == "" {
		p.Errorf("username_claim", "cannot be empty")
	}
}

func (j *JWT) checkSecret(p problems) {
	const safeLength = 32 // RFC 7518, 3.2
	switch {
	case j.Secret == "":
		p.Errorf("secret", "cannot be empty")
	case strings.Contains(string(j.Secret), "-----BEGIN "):
		p.Errorf("secret", "holds a key in PEM; as a secret it would let anyone who knows it make tokens, so use key_file")
	case len(j.Secret) < safeLength:
		p.Warnf("secret", "has fewer than %d bytes, so it may be guessed from a single token", safeLength)
	}
	j.keys = []token.Key{token.SecretKey([]byte(j.Secret))}
}

func (j *JWT) checkKeyFile(p problems) {
	text, err := os.ReadFile(string(j.KeyFile))
	if err == nil {
		j.keys, err = token.ParseKeys(text)
	}
	if err != nil {
		p.Errorf("key_file", "%v", err)
	}
}

func (j *JWT) settings() *token.Settings {
	return &token.Settings{
		Keys: j.keys, InUsername: j.TokenIn == "username", Issuer: j.Issuer, Audience: j.Audience,
		UsernameClaim: j.UsernameClaim, RequireExpiry: j.RequireExpiry, EndsConnection: j.DisconnectOnExpiry,
	}
}
