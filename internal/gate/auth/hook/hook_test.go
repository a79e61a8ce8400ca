package hook

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/gate/auth/verdict"
	"github.com/mqttwall/mqttwall/internal/gate/auth/web"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func start(t *testing.T, timeout, cacheFor time.Duration, serve http.HandlerFunc) *Hook {
	server := httptest.NewServer(serve)
	t.Cleanup(server.Close)
	return New(web.NewServer(web.Endpoint{URL: server.URL + "/?key=hidden", Bearer: "ours", Timeout: timeout}), cacheFor)
}

func attempt(password string) *verdict.Attempt {
	client := rules.Client{ID: "dev", Username: "ann", Listener: "edge", Addr: netip.MustParseAddr("192.0.2.7"), Version: packet.V5}
	return &verdict.Attempt{Client: client, Username: []byte("ann"), Password: []byte(password)}
}

func TestOnlyAPlainYesLetsAClientIn(t *testing.T) {
	t.Parallel()
	const refused, unavailable = "refused", "unavailable"
	for _, tc := range []struct {
		status     int
		body, want string
	}{
		{200, "", "ann map[]"},
		{204, "", "ann map[]"},
		{200, `{"username": "bob", "claims": {"site": 7}}`, "bob map[site:[7]]"},
		{401, "", refused},
		{403, `{"username": "bob"}`, refused},
		{200, `{"result": "deny"}`, unavailable},
		{200, `{} {"result": "deny"}`, unavailable},
		{200, "deny", unavailable},
		{200, "null", unavailable},
		{200, "<html>", unavailable},
		{200, strings.Repeat(" ", 2<<20), unavailable},
		{302, "", unavailable},
		{404, "", unavailable},
		{429, "", unavailable},
		{500, "", unavailable},
	} {
		identity, err := start(t, testbed.Patience, 0, func(w http.ResponseWriter, r *http.Request) {
			if w.Header().Set("Location", "/elsewhere"); r.URL.Path == "/" {
				w.WriteHeader(tc.status)
				fmt.Fprint(w, tc.body)
			}
		}).Check(t.Context(), attempt("x"))
		got := fmt.Sprint(identity.Username, " ", identity.Claims)
		if errors.Is(err, verdict.ErrUnavailable) {
			got = unavailable
		} else if err != nil {
			got = refused
		}
		if got != tc.want {
			t.Errorf("%d %.40s: %s", tc.status, tc.body, got)
		}
	}
}

func TestASilentHookIsUnavailableAndItsAddressStaysSecret(t *testing.T) {
	t.Parallel()
	_, err := start(t, 10*time.Millisecond, 0, func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }).Check(t.Context(), attempt("x"))
	if !errors.Is(err, verdict.ErrUnavailable) || strings.Contains(err.Error(), "hidden") {
		t.Error(err)
	}
}

func TestAnAnswerServesOnlyTheSameQuestion(t *testing.T) {
	t.Parallel()
	for cacheFor, want := range map[time.Duration]int{time.Hour: 5, 0: 8} {
		asked := make(chan string, 8)
		h := start(t, testbed.Patience, cacheFor, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if asked <- r.Header.Get("Authorization") + " " + string(body); strings.Contains(string(body), "broken") {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		for range 2 {
			for _, password := range []string{"\xff", "\xfe", "text", "broken"} {
				_, _ = h.Check(t.Context(), attempt(password))
			}
		}
		if len(asked) != want {
			t.Errorf("with a cache of %v it was asked %d times", cacheFor, len(asked))
		}
		const first = `Bearer ours {"client_id":"dev","username":"ann","password":"","password_base64":"/w==","address":"192.0.2.7","listener":"edge","version":"5.0"}`
		if got := <-asked; got != first {
			t.Error(got)
		}
	}
}
