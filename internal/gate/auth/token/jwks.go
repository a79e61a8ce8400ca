package token

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/gate/auth/web"
	"github.com/mqttwall/mqttwall/internal/wait"
)

const (
	// fetchGap keeps tokens with invented key ids from flooding the server.
	fetchGap   = time.Second
	retryAfter = 10 * time.Second
	// maxKeyAge is how long keys serve while their server is down.
	maxKeyAge = 24 * time.Hour
)

// KeySet follows the keys at a JWKS address (RFC 7517). It is safe for concurrent use.
type KeySet struct {
	server  *web.Server
	refresh time.Duration
	log     zerolog.Logger
	turn    chan struct{}
	state   *atomic.Pointer[fetched]
}

type fetched struct {
	keys []Key
	// tried is when the last fetch began, and succeeded when the last good one did.
	tried, succeeded time.Time
	err              error
}

// NewKeySet begins with the keys of earlier, if that is not nil and has the same address.
func NewKeySet(server *web.Server, refresh time.Duration, earlier *KeySet, log zerolog.Logger) *KeySet {
	s := &KeySet{server: server, refresh: refresh, log: log, turn: make(chan struct{}, 1), state: new(atomic.Pointer[fetched])}
	s.state.Store(new(fetched))
	if earlier != nil && earlier.server.URL == server.URL {
		s.turn, s.state = earlier.turn, earlier.state
	}
	return s
}

// Poll fetches the keys if that is due.
func (s *KeySet) Poll(ctx context.Context, now time.Time) {
	last, interval := s.state.Load(), s.refresh
	if last.err != nil {
		interval = min(interval, retryAfter)
	}
	if now.Sub(last.tried) >= interval {
		_, _ = s.since(ctx, now) // logged
	}
}

func (s *KeySet) known(now time.Time) []Key {
	if last := s.state.Load(); now.Sub(last.succeeded) < maxKeyAge {
		return last.keys
	}
	return nil
}

// since returns the outcome of a fetch that began after asked. All who wait share the next one.
func (s *KeySet) since(ctx context.Context, asked time.Time) ([]Key, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	next := *s.state.Load()
	if !next.tried.Before(asked) {
		return next.keys, next.err
	}
	if !wait.For(ctx, time.Until(next.tried.Add(fetchGap))) {
		return nil, ctx.Err()
	}
	next.tried = time.Now()
	keys, err := s.fetch(ctx)
	switch {
	case ctx.Err() != nil: // which says nothing of the server
		return nil, ctx.Err()
	case err == nil:
		if next.err != nil {
			s.log.Info().Msg("the keys for tokens can be fetched again")
		}
		next.keys, next.succeeded = keys, next.tried
	case next.err == nil:
		s.log.Error().Err(err).Msg("cannot fetch the keys for tokens")
	}
	next.err = err
	s.state.Store(&next)
	return next.keys, err
}

func (s *KeySet) fetch(ctx context.Context) (keys []Key, err error) {
	status, body, err := s.server.Ask(ctx, nil)
	if err != nil {
		return nil, err
	}
	if status != http.StatusOK {
		return nil, fmt.Errorf("the JWKS address answers with status %d", status)
	}
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if json.Unmarshal(body, &set) != nil || set.Keys == nil {
		return nil, errors.New(`the JWKS address gives no JSON object with "keys"`)
	}
	for _, raw := range set.Keys {
		if key, ok := signingKey(raw); ok { // RFC 7517, 5, has the others ignored
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 && len(set.Keys) > 0 {
		return nil, errors.New("the JWKS address has no public key for signatures that mqttwall can use")
	}
	return keys, nil
}

func signingKey(raw json.RawMessage) (Key, bool) {
	var jwk jose.JSONWebKey
	if jwk.UnmarshalJSON(raw) != nil || jwk.Use != "" && jwk.Use != "sig" {
		return Key{}, false
	}
	key, err := publicKey(jwk.Key)
	key.id = jwk.KeyID
	key.algorithms = slices.DeleteFunc(key.algorithms, func(name string) bool { return jwk.Algorithm != "" && name != jwk.Algorithm })
	return key, err == nil && len(key.algorithms) > 0
}
