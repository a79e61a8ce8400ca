package operate_test

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func readPage(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../../../../docs/" + name)
	testbed.Must(t, err)
	return string(text)
}

func wantPrivate(t *testing.T, path string) {
	t.Helper()
	info, err := os.Stat(path)
	testbed.Must(t, err)
	if info.Mode().Perm() != 0o600 {
		t.Errorf("%s has mode %v", path, info.Mode())
	}
}

func TestEveryEndpointNeedsTheToken(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "")
	wantPrivate(t, n.tokenFile())
	endpoints := regexp.MustCompile("(?m)^\\| (GET|POST) \\| `(.*?)`").FindAllStringSubmatch(readPage(t, "reference/admin.md"), -1)
	if len(endpoints) == 0 {
		t.Fatal("docs/reference/admin.md lists no endpoints")
	}
	token := n.api.Token
	for _, e := range endpoints {
		for _, wrong := range []string{"", "Bearer", "Bearer " + token[1:], "Bearer " + token + "x", "Basic " + token, token} {
			if status, _ := n.request(e[1], api.Prefix+e[2], "", "Authorization", wrong); status != http.StatusUnauthorized {
				t.Errorf("%s with %q gave %d", e[2], wrong, status)
			}
		}
	}
	n.WaitAudit(testbed.Record{"event": "denied", "rule": "admin.token"})
	if strings.Contains(n.Log()+fmt.Sprint(n.Audit(nil)), token[1:]) {
		t.Error("the token is in a log")
	}

	n.Restart()
	call[api.Status](n, http.MethodGet, "status", nil)
	testbed.WriteFile(t, filepath.Dir(n.tokenFile()), "admin.token", "a-token-of-the-operator's-own\r\n")
	testbed.Eventually(t, "the old token to be refused", func() bool {
		status, _ := n.request(http.MethodGet, api.Prefix+"status", "", "Authorization", "Bearer "+token)
		return status == http.StatusUnauthorized
	})
	n.run("status")
}

func TestRequestsAreJudged(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), `hosts = ["wall.example"]`)
	for _, c := range []struct {
		request, body, header, value string
		want                         int
	}{
		{"GET /healthz", "", "Authorization", "", 200},
		{"GET /readyz", "", "Authorization", "", 200},
		{"GET /metrics", "", "Authorization", "", 200},
		{"GET /api/v1/status", "", "Host", "localhost:1", 200},
		{"GET /api/v1/status", "", "Host", "[::1]:1", 200},
		{"GET /api/v1/status", "", "Host", "WALL.example.", 200},
		{"GET /api/v1/status", "", "Host", "wall.example.other.example", 403},
		{"GET /metrics", "", "Host", "other.example", 403},
		{"GET /", "", "Host", "127.0.0.1.other.example", 403},
		{"POST /api/v1/reload", "", "Origin", "http://" + n.admin, 200},
		{"POST /api/v1/reload", "", "Origin", "http://other.example", 403},
		{"POST /api/v1/reload", "", "Origin", "http://127.0.0.1:1", 403},
		{"POST /api/v1/reload", "", "Origin", "null", 403},
		{"GET /api/v1/reload", "", "Accept", "", 405},
		{"GET /api/v1/nothing", "", "Accept", "", 404},
		{"GET /api/v1/sessions?limit=1001", "", "Accept", "", 400},
		{"GET /api/v1/sessions?after=*", "", "Accept", "", 400},
		{"GET /api/v1/dead-letters?after=eA", "", "Accept", "", 400},
		{"GET /api/v1/sessions/export?client_id=nobody", "", "Accept", "", 404},
		{"POST /api/v1/sessions/release", "", "Accept", "", 400},
		{"POST /api/v1/sessions/release", "match=*&limt=1", "Accept", "", 400},
		{"POST /api/v1/sessions/purge?client_id=a", "client_id=b", "Accept", "", 400},
		{"POST /api/v1/sessions/purge", `{"client_id":"a"}`, "Content-Type", "application/json", 415},
		{"POST /api/v1/sessions/purge", "client_id=" + strings.Repeat("x", 256<<10), "Accept", "", 413},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		status, answer := n.request(method, path, c.body,
			"Authorization", "Bearer "+n.api.Token, "Content-Type", "application/x-www-form-urlencoded", c.header, c.value)
		if status != c.want || status != http.StatusOK && !strings.HasPrefix(answer, `{"error":`) {
			t.Errorf("%s with %s %q gave %d, want %d: %.200s", c.request, c.header, c.value, status, c.want, answer)
		}
	}
}

func (n *node) writeCertificate(dir string) {
	n.t.Helper()
	pair, err := pki.Issue(nil, pki.LeafTemplate(x509.ExtKeyUsageServerAuth, time.Hour, "localhost"), pki.ECDSA)
	testbed.Must(n.t, err)
	chain, key, err := pki.EncodePEM(pair)
	testbed.Must(n.t, err)
	testbed.WriteFile(n.t, dir, "admin.pem", string(chain))
	testbed.WriteFile(n.t, dir, "admin.key", string(key))
}

func TestTLS(t *testing.T) {
	t.Parallel()
	n := newNode(t, startBroker(t))
	n.writeCertificate(n.Dir)
	config := n.config("cert_file = \"admin.pem\"\nkey_file = \"admin.key\"")
	n.Configure(config)
	n.start()
	wantMatch(t, n.run("status"), `^certificate +localhost \(ecdsa\) on \[admin\] expires`)

	byName := "https://" + strings.Replace(n.admin, "127.0.0.1", "localhost", 1)
	n.run("status", "--url", byName, "--ca-file", "admin.pem")
	_, stderr, _ := n.try("status", "--url", byName)
	wantMatch(t, stderr, "unknown authority")
	_, stderr, _ = n.try("status", "--url", "http://"+n.admin)
	wantMatch(t, stderr, "check the scheme")

	elsewhere := t.TempDir()
	n.writeCertificate(elsewhere)
	_, stderr, _ = n.try("status", "--config", testbed.WriteFile(t, elsewhere, "other.toml", config), "--token-file", n.tokenFile())
	wantMatch(t, stderr, "its certificate is not the one in")

	n.writeCertificate(n.Dir)
	testbed.Eventually(t, "the renewed certificate to be served", func() bool {
		_, _, err := n.try("status")
		return err == nil
	})
}

func TestStopWaitsForRequests(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "")
	n.park(persistent("meter"), "t", "m")
	var callers, begun sync.WaitGroup
	for path, method := range map[string]string{"reload": http.MethodPost, "sessions": http.MethodGet, "status": http.MethodGet} {
		begun.Add(1)
		callers.Go(func() {
			begin := sync.OnceFunc(begun.Done)
			for err := error(nil); err == nil; begin() {
				_, err = api.Call[struct{}](t.Context(), n.api, method, path, nil)
			}
		})
	}
	begun.Wait()
	n.Stop()
	callers.Wait()
	if strings.Contains(n.Log(), "panic") {
		t.Error("a request outlived the store")
	}
}
