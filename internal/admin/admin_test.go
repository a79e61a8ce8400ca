package admin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/gate/guard"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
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

func violation(clientID string, count uint64) *audit.Record {
	return &audit.Record{
		Event: audit.Violation, Check: "subscribe.flags", From: audit.FromClient, ClientID: clientID, Count: count,
		Remote: netip.MustParseAddrPort("192.0.2.1:4000"), Evidence: []byte{0x80, 6},
	}
}

func reportAt(a *activity, now time.Time) api.Status {
	status := api.Status{Time: now}
	a.report(&status)
	return status
}

func TestNewIDsCannotPushTheWorstOffenderOut(t *testing.T) {
	t.Parallel()
	a := newActivity()
	a.record(violation("worst", 50), a.started)
	for i := range 3 * maxOffenders {
		a.record(violation(fmt.Sprint(i, strings.Repeat("x", 1000)), 1), a.started.Add(time.Second))
	}
	status := reportAt(a, a.started.Add(time.Minute))
	if got := status.Offenders; len(got) != offendersShown || got[0].ClientID != "worst" || got[0].Count != 50 || len(got[1].ClientID) > maxNameBytes+len("…") {
		t.Errorf("offenders: %+v", got)
	}
	if len(a.offenders) > maxOffenders || len(status.Violations) != violationsShown {
		t.Errorf("%d offenders and %d violations are kept", len(a.offenders), len(status.Violations))
	}
}

func TestOffencesCountForAnHour(t *testing.T) {
	t.Parallel()
	a := newActivity()
	a.record(violation("d", 5), a.started)
	a.record(violation("d", 2), a.started.Add(30*time.Minute))
	for _, step := range []struct {
		at   time.Duration
		want uint64
	}{{59 * time.Minute, 7}, {61 * time.Minute, 2}, {91 * time.Minute, 0}} {
		var got uint64
		for _, o := range reportAt(a, a.started.Add(step.at)).Offenders {
			got += o.Count
		}
		if got != step.want {
			t.Errorf("after %v the count is %d, want %d", step.at, got, step.want)
		}
	}
}

func TestABrokersFaultBlamesNoDevice(t *testing.T) {
	t.Parallel()
	a, record := newActivity(), violation("d", 1)
	record.From = audit.FromBroker
	a.record(record, a.started)
	a.record(record, a.started)
	record.Evidence[0] = 0
	status := reportAt(a, a.started)
	if got := status.Violations; len(status.Offenders) != 0 || len(got) != 1 || got[0].Count != 2 || got[0].Evidence != "8006" {
		t.Errorf("got %+v and %+v", status.Offenders, got)
	}
}

func TestHistorySpansAnHour(t *testing.T) {
	t.Parallel()
	a := newActivity()
	for i := range 1000 {
		a.addSample(api.Sample{Time: a.started.Add(time.Duration(i) * sampleInterval)})
	}
	history := reportAt(a, a.started).History
	if last := history[len(history)-1].Time; last.Sub(history[0].Time) != time.Hour || last.Sub(a.started) != 999*sampleInterval {
		t.Errorf("the history runs from %v to %v", history[0].Time, last)
	}
}

func memoryStore(t *testing.T) store.Store {
	t.Helper()
	s, err := embedded.Open("store", embedded.Options{FS: vfs.NewMem()})
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, s.Close()) })
	return s
}

func loadBlocks(t *testing.T, from store.Store) (*Blocklist, error) {
	t.Helper()
	cfg, err := config.FromFlags("mqtt://127.0.0.1:1", "", t.TempDir())
	testbed.Must(t, err)
	return LoadBlocks(t.Context(), from, gate.New(cfg.GateSettings(), nil, zerolog.Nop()), func(func(rules.Client) bool, string) int { return 0 })
}

func TestBlocksAreStoredExactly(t *testing.T) {
	t.Parallel()
	stored, ctx := memoryStore(t), context.Background()
	first, err := loadBlocks(t, stored)
	testbed.Must(t, err)
	for _, block := range []guard.Block{
		{Kind: guard.BlockClientID, Value: "not\xffutf8"},
		{Kind: guard.BlockCertificate, Value: strings.Repeat("AB:", 31) + "AB"},
	} {
		_, err := first.add(ctx, block)
		testbed.Must(t, err)
	}
	testbed.Must(t, first.lift(ctx, guard.Block{Kind: guard.BlockCertificate, Value: strings.Repeat("ab", 32)}))

	second, err := loadBlocks(t, stored)
	testbed.Must(t, err)
	if got := second.gate.Blocks.List(); len(got) != 1 || got[0].Value != "not\xffutf8" {
		t.Errorf("loaded %+v", got)
	}
}

func TestADamagedBlockStopsTheStartUntilItIsDropped(t *testing.T) {
	t.Parallel()
	stored, ctx := memoryStore(t), t.Context()
	running, err := loadBlocks(t, stored)
	testbed.Must(t, err)
	for _, value := range []string{"kept", "lifted"} {
		_, err := running.add(ctx, guard.Block{Kind: guard.BlockUsername, Value: value})
		testbed.Must(t, err)
	}
	for name, note := range map[string]string{notePrefix + "cut": "{", notePrefix + "empty": "{}", "no block": "{"} {
		testbed.Must(t, stored.SetNote(ctx, name, []byte(note)))
	}
	testbed.Must(t, running.lift(ctx, guard.Block{Kind: guard.BlockUsername, Value: "lifted"}))
	if _, err := loadBlocks(t, stored); !errors.Is(err, errDamagedBlock) {
		t.Errorf("the start gave %v", err)
	}

	var dropped []string
	testbed.Must(t, DropDamagedBlocks(ctx, stored, func(name string, _ []byte) { dropped = append(dropped, name) }))
	restarted, err := loadBlocks(t, stored)
	testbed.Must(t, err)
	if left := restarted.gate.Blocks.List(); fmt.Sprint(dropped) != "[block/cut block/empty]" || len(left) != 1 || left[0].Value != "kept" {
		t.Errorf("dropped %q, and left %+v", dropped, left)
	}
}

func TestADamagedLetterHidesNoOther(t *testing.T) {
	t.Parallel()
	stored, ctx := memoryStore(t), t.Context()
	owner, err := stored.Acquire(ctx, "dev")
	testbed.Must(t, err)
	_, err = stored.Commit(ctx, []store.Write{{Claim: owner.Claim, Changes: []store.Change{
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
	blocks, err := loadBlocks(t, memoryStore(t))
	testbed.Must(t, err)
	add := func(value string) int {
		_, err := blocks.add(t.Context(), guard.Block{Kind: guard.BlockUsername, Value: value})
		if failure, ok := errors.AsType[*api.Error](err); ok {
			return failure.Status
		}
		testbed.Must(t, err)
		return http.StatusOK
	}
	for i := range maxBlocks - 1 {
		blocks.notes[fmt.Sprint(notePrefix, i)] = []byte("{}")
	}
	if status := add("7"); status != http.StatusOK {
		t.Fatalf("the last block that fits gave %d", status)
	}
	for value, want := range map[string]int{
		"7": http.StatusOK, "one more": http.StatusConflict, "": http.StatusBadRequest, strings.Repeat("x", maxBlockValue+1): http.StatusBadRequest,
	} {
		if got := add(value); got != want {
			t.Errorf("%.20q gave %d, want %d", value, got, want)
		}
	}
}
