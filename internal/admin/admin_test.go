package admin

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/gate/blocks"
	"github.com/mqttwall/mqttwall/internal/gate/guard"
	"github.com/mqttwall/mqttwall/internal/observe/metrics"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/embedded"
	"github.com/mqttwall/mqttwall/internal/store/open"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/rules"
)

func TestDocsListEveryEndpoint(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/reference/admin.md")
	testbed.Must(t, err)
	want := "|---|---|---|\n"
	for _, e := range new(Server).endpoints() {
		row := fmt.Sprintf("| %s | `%s` | %s |\n", e.method, e.path, strings.Join(strings.Fields(e.params), ", "))
		want += strings.ReplaceAll(row, "  ", " ")
	}
	if !strings.Contains(string(page), want+"\n") {
		t.Errorf("docs/reference/admin.md should have this table:\n%s", want)
	}
}

func TestAStreamThatFailsNeverLooksWhole(t *testing.T) {
	t.Parallel()
	for _, sent := range []int{0, 10, 1 << 20} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			(&Server{log: zerolog.Nop()}).dispatch(&call{w: w, r: r}, nil, func(c *call) error {
				_, err := io.CopyN(c.stream("application/octet-stream"), rand.Reader, int64(sent))
				return errors.Join(err, errors.New("the store failed"))
			})
		}))
		if api.NewCaller(server.URL, "token", nil).Stream(t.Context(), "backup", nil, io.Discard) == nil {
			t.Errorf("a failure after %d bytes went unseen", sent)
		}
		server.Close()
	}
}

func memoryStore(t *testing.T) store.Store {
	t.Helper()
	s, err := embedded.Open("store", embedded.Options{FS: vfs.NewMem()})
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, s.Close()) })
	return s
}

func TestADamagedLetterHidesNoOther(t *testing.T) {
	t.Parallel()
	stored, ctx := memoryStore(t), t.Context()
	claimed, err := stored.Acquire(ctx, "dev")
	testbed.Must(t, err)
	_, err = stored.Commit(ctx, []store.Write{{Claim: claimed.Claim, Changes: []store.Change{
		{Table: store.DeadLetters, Key: 1, Value: []byte("{")},
		{Table: store.DeadLetters, Key: 2, Value: []byte(`{"client_id":"dev","cause":"broker.refused","message":"AQABdAA="}`)},
	}}})
	testbed.Must(t, err)
	s := &Server{node: Node{Sources: metrics.Sources{Store: &open.Opened{Store: stored}}}}
	page, err := s.listLetters(&call{r: httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)})
	if got := page.Items; err != nil || len(got) != 2 || got[0].Cause != "damaged" || got[1].Topic != "t" {
		t.Errorf("got %+v: %v", got, err)
	}
}

func TestBlocksAreBounded(t *testing.T) {
	t.Parallel()
	cfg, err := config.FromFlags("mqtt://127.0.0.1:1", "", t.TempDir())
	testbed.Must(t, err)
	list, err := blocks.Load(t.Context(), memoryStore(t), gate.New(cfg.GateSettings(), nil, zerolog.Nop()), func(func(rules.Client) bool, string) int { return 0 })
	testbed.Must(t, err)
	for i := range blocks.MaxBlocks {
		_, err := list.Add(t.Context(), guard.Block{Kind: guard.BlockUsername, Value: fmt.Sprint(i)})
		testbed.Must(t, err)
	}
	routes := (&Server{ctx: t.Context(), node: Node{Blocks: list}}).apiRoutes()
	const tooLong = "a block's value may have 2048 bytes, and its note 256"
	for _, c := range []struct {
		request string
		status  int
		says    string
	}{
		{"add?kind=username&value=7", http.StatusOK, ""},
		{"add?kind=username&value=more", http.StatusConflict, "there are 10000 blocks already; lift one, or deny the group with a rule"},
		{"add?kind=username&value=", http.StatusBadRequest, "a block needs a value"},
		{"add?kind=name&value=7", http.StatusBadRequest, `cannot block by "name": use client_id, username or certificate`},
		{"add?kind=username&value=" + strings.Repeat("x", blocks.MaxValue+1), http.StatusBadRequest, tooLong},
		{"add?kind=username&value=7&note=" + strings.Repeat("x", blocks.MaxNote+1), http.StatusBadRequest, tooLong},
		{"lift?kind=username&value=more", http.StatusNotFound, "no such block"},
	} {
		got := httptest.NewRecorder()
		routes(got, httptest.NewRequestWithContext(t.Context(), http.MethodPost, api.Prefix+"blocks/"+c.request, nil), fullAccess)
		var failure api.Failure
		testbed.Must(t, json.Unmarshal(got.Body.Bytes(), &failure))
		if got.Code != c.status || failure.Message != c.says {
			t.Errorf("%.40s gave %d %q, want %d %q", c.request, got.Code, failure.Message, c.status, c.says)
		}
	}
}
