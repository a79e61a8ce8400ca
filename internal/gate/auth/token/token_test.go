package token

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"
	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/gate/auth/verdict"
	"github.com/mqttwall/mqttwall/internal/gate/auth/web"
	"github.com/mqttwall/mqttwall/internal/jwtshape"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

var secret = []byte("a secret of at least thirty-two bytes")

func sign(t *testing.T, method jwt.SigningMethod, key crypto.PrivateKey, id string, changes jwt.MapClaims) string {
	t.Helper()
	claims := jwt.MapClaims{"sub": "meter-7", "iss": "acme", "aud": []string{"web", "mqtt"}, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	for name, value := range claims {
		if value == nil {
			delete(claims, name)
		}
	}
	token := jwt.NewWithClaims(method, claims)
	if id != "" {
		token.Header["kid"] = id
	}
	text, err := token.SignedString(key)
	testbed.Must(t, err)
	if !jwtshape.In([]byte(text)) {
		t.Error("this would not be kept out of logs:", text)
	}
	return text
}

func checker(keys ...Key) *Checker {
	return &Checker{Settings: Settings{Keys: keys, Issuer: "acme", Audience: "mqtt", UsernameClaim: "sub", RequireExpiry: true, EndsConnection: true}}
}

func check(t *testing.T, c *Checker, token string) error {
	_, err := c.Check(t.Context(), &verdict.Attempt{Password: []byte(token)})
	return err
}

func newKey(t *testing.T) *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testbed.Must(t, err)
	return key
}

func TestClaimsAreHeldToTheSettings(t *testing.T) {
	t.Parallel()
	in := func(d time.Duration) int64 { return time.Now().Add(d).Unix() }
	for _, tc := range []struct {
		changes jwt.MapClaims
		want    string
	}{
		{nil, "<nil>"},
		{jwt.MapClaims{"nbf": in(30 * time.Second)}, "<nil>"},
		{jwt.MapClaims{"nbf": in(time.Hour)}, "not valid yet"},
		{jwt.MapClaims{"exp": in(-time.Second)}, "expired"},
		{jwt.MapClaims{"exp": 0}, "expired"},
		{jwt.MapClaims{"exp": nil}, "exp claim is required"},
		{jwt.MapClaims{"exp": "never"}, "exp is invalid"},
		{jwt.MapClaims{"iss": "other"}, "invalid issuer"},
		{jwt.MapClaims{"iss": nil}, "iss claim is required"},
		{jwt.MapClaims{"aud": "web"}, "invalid audience"},
		{jwt.MapClaims{"aud": nil}, "aud claim is required"},
		{jwt.MapClaims{"sub": nil}, `no single "sub"`},
		{jwt.MapClaims{"sub": []string{"a", "b"}}, `no single "sub"`},
		{jwt.MapClaims{"notes": strings.Repeat("x", 40<<10)}, "32 KiB"},
	} {
		if err := check(t, checker(SecretKey(secret)), sign(t, jwt.SigningMethodHS256, secret, "", tc.changes)); !strings.Contains(fmt.Sprint(err), tc.want) {
			t.Errorf("%.80v: %v", tc.changes, err)
		}
	}
}

func TestClaimsBecomeText(t *testing.T) {
	t.Parallel()
	token := sign(t, jwt.SigningMethodHS512, secret, "", jwt.MapClaims{
		"exp": 4102444800, "site": 12345678901234567, "realm": jwt.MapClaims{"roles": []string{"a", "b"}, "paid": true},
	})
	identity, err := checker(SecretKey(secret)).Check(t.Context(), &verdict.Attempt{Password: []byte(token)})
	got := fmt.Sprintln(identity.Username, identity.Until.Unix(), identity.Claims, err)
	if want := "meter-7 4102444800 map[aud:[web mqtt] iss:[acme] realm.paid:[true] realm.roles:[a b] site:[12345678901234567] sub:[meter-7]] <nil>\n"; got != want {
		t.Error(got)
	}
}

func TestTheAlgorithmIsTiedToTheKey(t *testing.T) {
	t.Parallel()
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	testbed.Must(t, err)
	_, edKey, err := ed25519.GenerateKey(nil)
	testbed.Must(t, err)
	signers := map[jwt.SigningMethod]crypto.Signer{
		jwt.SigningMethodRS256: rsaKey, jwt.SigningMethodPS384: rsaKey, jwt.SigningMethodES256: newKey(t), jwt.SigningMethodEdDSA: edKey,
	}
	for method, private := range signers {
		der, err := x509.MarshalPKIXPublicKey(private.Public())
		testbed.Must(t, err)
		public := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})
		keys, err := ParseKeys(public)
		testbed.Must(t, err)
		c, good := checker(keys...), sign(t, method, private, "any", nil)
		testbed.Must(t, check(t, c, good))
		parts, other := strings.Split(good, "."), strings.Split(sign(t, method, private, "any", jwt.MapClaims{"sub": "admin"}), ".")
		for token, want := range map[string]error{
			sign(t, jwt.SigningMethodHS256, public, "", nil):                          errNoKey,
			sign(t, jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, "", nil): errNoKey,
			parts[0] + "." + other[1] + "." + parts[2]:                                errSignature,
			parts[0] + "." + parts[1] + ".":                                           errSignature,
			parts[0] + "." + parts[1]:                                                 errNoToken,
			"":                                                                        errNoToken,
		} {
			if err := check(t, c, token); !errors.Is(err, want) {
				t.Errorf("%s: %v, want %v", token, err, want)
			}
		}
	}
}

// issuer publishes keys, or is down while it has none.
type issuer struct {
	keys    atomic.Pointer[[]jose.JSONWebKey]
	fetches atomic.Int64
}

func (i *issuer) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	i.fetches.Add(1)
	keys := i.keys.Load()
	if keys == nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	listed, _ := json.Marshal(*keys)
	fmt.Fprintf(w, `{"keys": [{"kty": "of the future"}, %s}`, listed[1:])
}

func startIssuer(t *testing.T) (*issuer, *Checker) {
	t.Parallel()
	i, c := new(issuer), checker()
	server := httptest.NewServer(i)
	t.Cleanup(server.Close)
	c.Set = NewKeySet(web.NewServer(web.Endpoint{URL: server.URL, Timeout: testbed.Patience}), time.Minute, nil, zerolog.Nop())
	return i, c
}

func TestKeysRotateAndOutlastTheirServer(t *testing.T) {
	i, c := startIssuer(t)
	old, next := newKey(t), newKey(t)
	byOld, byNext := sign(t, jwt.SigningMethodES256, old, "old", nil), sign(t, jwt.SigningMethodES256, next, "next", nil)
	i.keys.Store(&[]jose.JSONWebKey{{Key: old.Public(), KeyID: "old"}})
	testbed.Must(t, check(t, c, byOld))

	i.keys.Store(nil)
	if err := check(t, c, byNext); !errors.Is(err, verdict.ErrUnavailable) {
		t.Error("an unknown key while the server is down:", err)
	}
	testbed.Must(t, check(t, c, byOld))
	if c.Set.known(time.Now().Add(maxKeyAge)) != nil {
		t.Error("old keys serve for ever")
	}

	i.keys.Store(&[]jose.JSONWebKey{{Key: next.Public(), KeyID: "next"}})
	testbed.Must(t, check(t, c, byNext))
	if err := check(t, c, byOld); !errors.Is(err, errNoKey) {
		t.Error("a key that was withdrawn:", err)
	}
	before := i.fetches.Load()
	c.Set.Poll(t.Context(), time.Now())
	c.Set.Poll(t.Context(), time.Now().Add(time.Minute))
	if fetches := i.fetches.Load() - before; fetches != 1 {
		t.Error("polls made so many fetches:", fetches)
	}
}

func TestOnlyPublicKeysForSignaturesServeAndInventedOnesShareAFetch(t *testing.T) {
	i, c := startIssuer(t)
	key := newKey(t)
	i.keys.Store(&[]jose.JSONWebKey{
		{Key: secret, KeyID: "secret"}, {Key: key.Public(), KeyID: "enc", Use: "enc"}, {Key: key.Public(), KeyID: "other", Algorithm: "ES384"},
		{Key: key.Public(), KeyID: "good"},
	})
	tokens := []string{sign(t, jwt.SigningMethodHS256, secret, "secret", nil), sign(t, jwt.SigningMethodES256, key, "enc", nil), sign(t, jwt.SigningMethodES256, key, "other", nil)}
	for n := range 100 {
		tokens = append(tokens, sign(t, jwt.SigningMethodES256, key, fmt.Sprint(n), nil))
	}
	start := time.Now()
	var all sync.WaitGroup
	for _, token := range tokens {
		all.Go(func() {
			if err := check(t, c, token); !errors.Is(err, errNoKey) {
				t.Error(token, err)
			}
		})
	}
	all.Wait()
	if fetches := i.fetches.Load(); fetches > 1+int64(time.Since(start)/fetchGap) {
		t.Error("fetches:", fetches)
	}
}
