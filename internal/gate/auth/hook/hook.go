// Package hook asks the operator's HTTP server about a login.
package hook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"time"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/mqttwall/mqttwall/internal/gate/auth/verdict"
	"github.com/mqttwall/mqttwall/internal/gate/auth/web"
	"github.com/mqttwall/mqttwall/rules"
)

// maxCached is how many answers are kept. One that has more than maxCachedBytes is not.
const maxCached, maxCachedBytes = 10_000, 1 << 10

// question is the body of a request. Its keys are promised for good.
type question struct {
	ClientID string `json:"client_id"`
	Username string `json:"username"`
	Password string `json:"password"`
	// PasswordBase64 takes the place of a password that is not UTF-8.
	PasswordBase64 []byte             `json:"password_base64,omitempty"`
	Address        netip.Addr         `json:"address"`
	Listener       string             `json:"listener"`
	Version        string             `json:"version"`
	Certificate    *rules.Certificate `json:"certificate,omitempty"`
}

// Hook is the login method. It is safe for concurrent use.
type Hook struct {
	server   *web.Server
	cacheFor time.Duration
	cache    *lru.Cache[[sha256.Size]byte, answer]
	requests *semaphore.Weighted
}

type answer struct {
	status int
	body   []byte
	until  time.Time
}

// New returns a Hook that keeps each yes and no for cacheFor.
func New(server *web.Server, cacheFor time.Duration) *Hook {
	cache, _ := lru.New[[sha256.Size]byte, answer](maxCached) // it fails only for a size of 0
	return &Hook{server, cacheFor, cache, semaphore.NewWeighted(web.MaxRequests)}
}

var (
	errRefused = errors.New("the hook refuses the client")
	errNotText = errors.New("the client id or user name is not UTF-8")
	// Other brokers' hooks say no with status 200 and a body, which must not pass for a yes.
	errOddBody = errors.New(`the hook's answer must be empty, or a JSON object with nothing but "username" and "claims"`)
)

// Check uses a cached answer only for a question that is the same in every field.
func (h *Hook) Check(ctx context.Context, a *verdict.Attempt) (verdict.Identity, error) {
	if !utf8.Valid(a.Username) || !utf8.ValidString(a.Client.ID) {
		return verdict.Identity{}, errNotText
	}
	body, err := encode(a)
	if err != nil {
		return verdict.Identity{}, verdict.Unavailable(err)
	}
	key := sha256.Sum256(body)
	if cached, ok := h.cache.Get(key); ok && time.Now().Before(cached.until) {
		return cached.identity(a)
	}
	fresh, err := h.ask(ctx, body)
	if err != nil {
		return verdict.Identity{}, verdict.Unavailable(err)
	}
	identity, err := fresh.identity(a)
	if !errors.Is(err, verdict.ErrUnavailable) && len(fresh.body) <= maxCachedBytes {
		h.cache.Add(key, fresh)
	}
	return identity, err
}

func encode(a *verdict.Attempt) ([]byte, error) {
	c := &a.Client
	q := question{ClientID: c.ID, Username: string(a.Username), Address: c.Addr, Listener: c.Listener, Version: c.Version.String(), Certificate: c.Cert}
	if utf8.Valid(a.Password) {
		q.Password = string(a.Password)
	} else {
		q.PasswordBase64 = a.Password
	}
	return json.Marshal(&q) //nolint:gosec // the hook is there to get the password
}

// ask does not count the wait for a turn against the hook's time-out.
func (h *Hook) ask(ctx context.Context, body []byte) (a answer, err error) {
	if err := h.requests.Acquire(ctx, 1); err != nil {
		return a, fmt.Errorf("too many logins wait for the hook: %w", err)
	}
	defer h.requests.Release(1)
	a.status, a.body, err = h.server.Ask(ctx, body)
	if a.status != http.StatusOK {
		a.body = nil
	}
	a.until = time.Now().Add(h.cacheFor)
	return a, err
}

func (a *answer) identity(of *verdict.Attempt) (verdict.Identity, error) {
	switch a.status {
	case http.StatusOK, http.StatusNoContent:
	case http.StatusUnauthorized, http.StatusForbidden:
		return verdict.Identity{}, errRefused
	default:
		return verdict.Identity{}, verdict.Unavailable(fmt.Errorf("the hook answers with status %d", a.status))
	}
	var said struct {
		Username string       `json:"username"`
		Claims   verdict.JSON `json:"claims"`
	}
	if body := bytes.TrimSpace(a.body); len(body) > 0 {
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.UseNumber()
		decoder.DisallowUnknownFields()
		if body[0] != '{' || decoder.Decode(&said) != nil || decoder.More() {
			return verdict.Identity{}, verdict.Unavailable(errOddBody)
		}
	}
	claims, err := verdict.Claims(said.Claims)
	if err != nil {
		return verdict.Identity{}, verdict.Unavailable(err)
	}
	return verdict.Identity{Username: cmp.Or(said.Username, of.Client.Username), Claims: claims}, nil
}
