// Package token checks JSON Web Tokens (RFC 7519).
package token

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/mqttwall/mqttwall/internal/gate/auth/verdict"
	"github.com/mqttwall/mqttwall/internal/jwtshape"
)

// Settings say which tokens are valid.
type Settings struct {
	// Keys is empty if a KeySet has them.
	Keys []Key
	// InUsername says that the token is the user name, and not the password.
	InUsername       bool
	Issuer, Audience string
	UsernameClaim    string
	RequireExpiry    bool
	// EndsConnection says that a connection lasts no longer than its token.
	EndsConnection bool
}

// clockSkew is how far the issuer's clock may be ahead, for a token that is not yet valid.
const clockSkew = time.Minute

// Checker is the login method. It is safe for concurrent use.
type Checker struct {
	Settings
	// Set is nil unless the keys come from a JWKS address.
	Set *KeySet
}

var (
	errNoToken   = errors.New("there is no token, or it is malformed")
	errMisplaced = errors.New(`the token is in the user name, which needs token_in = "username"`)
	errNoKey     = errors.New("no key fits the token's key id and algorithm")
	errSignature = errors.New("the token's signature is wrong")
	errCritical  = errors.New("the token has critical extensions (RFC 7515, 4.1.11)")
)

// Check passes on none of the parser's errors, which can quote the token.
func (c *Checker) Check(ctx context.Context, a *verdict.Attempt) (verdict.Identity, error) {
	text := a.Password
	if c.InUsername {
		text = a.Username
	}
	claims, err := c.verify(ctx, string(text))
	if errors.Is(err, errNoToken) && !c.InUsername && jwtshape.In(a.Username) {
		err = errMisplaced
	}
	if err != nil {
		return verdict.Identity{}, err
	}
	return c.identify(claims, time.Now())
}

func (c *Checker) verify(ctx context.Context, text string) (jwt.MapClaims, error) {
	now, claims := time.Now(), jwt.MapClaims{}
	parser := jwt.NewParser(jwt.WithJSONNumber(), jwt.WithPaddingAllowed())
	token, parts, err := parser.ParseUnverified(text, claims)
	if err != nil {
		return nil, errNoToken
	}
	signature, err := parser.DecodeSegment(parts[2])
	if err != nil {
		return nil, errNoToken
	}
	if token.Header["crit"] != nil {
		return nil, errCritical
	}
	id, _ := token.Header["kid"].(string)
	verifyWith := func(keys []Key) error {
		if keys = fitting(keys, id, token.Method.Alg()); len(keys) == 0 {
			return errNoKey
		}
		if !slices.ContainsFunc(keys, func(k Key) bool { return token.Method.Verify(parts[0]+"."+parts[1], signature, k.material) == nil }) {
			return errSignature
		}
		return nil
	}
	if c.Set == nil {
		return claims, verifyWith(c.Keys)
	}
	// The issuer may have begun to use a new key.
	if err = verifyWith(c.Set.known(now)); errors.Is(err, errNoKey) || err != nil && id == "" {
		keys, err := c.Set.since(ctx, now)
		if err != nil {
			return nil, verdict.Unavailable(err)
		}
		return claims, verifyWith(keys)
	}
	return claims, err
}

func (c *Checker) identify(claims jwt.MapClaims, now time.Time) (identity verdict.Identity, err error) {
	options := []jwt.ParserOption{jwt.WithLeeway(clockSkew), jwt.WithIssuer(c.Issuer)}
	if c.Audience != "" {
		options = append(options, jwt.WithAudience(c.Audience))
	}
	if c.RequireExpiry {
		options = append(options, jwt.WithExpirationRequired())
	}
	if err := jwt.NewValidator(options...).Validate(claims); err != nil {
		return identity, err
	}
	if expiry, _ := claims.GetExpirationTime(); expiry != nil && !now.Before(expiry.Time) {
		return identity, jwt.ErrTokenExpired
	} else if expiry != nil && c.EndsConnection {
		identity.Until = expiry.Time
	}
	for _, ofTheTokenItself := range []string{"exp", "nbf", "iat"} {
		delete(claims, ofTheTokenItself)
	}
	if identity.Claims, err = verdict.Claims(claims); err != nil {
		return identity, err
	}
	names := identity.Claims[c.UsernameClaim]
	if len(names) != 1 || names[0] == "" {
		return identity, fmt.Errorf("the token has no single %q claim to take as the user name", c.UsernameClaim)
	}
	identity.Username = names[0]
	return identity, nil
}
