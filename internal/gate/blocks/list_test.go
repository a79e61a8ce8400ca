package blocks

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/gate/guard"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/embedded"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/rules"
)

func memoryStore(t *testing.T) store.Store {
	t.Helper()
	s, err := embedded.Open("store", embedded.Options{FS: vfs.NewMem()})
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, s.Close()) })
	return s
}

func loadBlocks(t *testing.T, from store.Store) (*List, error) {
	t.Helper()
	cfg, err := config.FromFlags("mqtt://127.0.0.1:1", "", t.TempDir())
	testbed.Must(t, err)
	return Load(t.Context(), from, gate.New(cfg.GateSettings(), nil, zerolog.Nop()), func(func(rules.Client) bool, string) int { return 0 })
}

func TestBlocksAreStoredExactly(t *testing.T) {
	t.Parallel()
	stored, ctx := memoryStore(t), t.Context()
	first, err := loadBlocks(t, stored)
	testbed.Must(t, err)
	for _, block := range []guard.Block{
		{Kind: guard.BlockClientID, Value: "not\xffutf8"},
		{Kind: guard.BlockCertificate, Value: strings.Repeat("AB:", 31) + "AB"},
	} {
		_, err := first.Add(ctx, block)
		testbed.Must(t, err)
	}
	testbed.Must(t, first.Lift(ctx, guard.Block{Kind: guard.BlockCertificate, Value: strings.Repeat("ab", 32)}))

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
		_, err := running.Add(ctx, guard.Block{Kind: guard.BlockUsername, Value: value})
		testbed.Must(t, err)
	}
	for name, note := range map[string]string{notePrefix + "cut": "{", notePrefix + "empty": "{}", "no block": "{"} {
		testbed.Must(t, stored.SetNote(ctx, name, []byte(note)))
	}
	testbed.Must(t, running.Lift(ctx, guard.Block{Kind: guard.BlockUsername, Value: "lifted"}))
	if _, err := loadBlocks(t, stored); !errors.Is(err, errDamaged) {
		t.Errorf("the start gave %v", err)
	}

	var dropped []string
	testbed.Must(t, DropDamaged(ctx, stored, func(name string, _ []byte) { dropped = append(dropped, name) }))
	restarted, err := loadBlocks(t, stored)
	testbed.Must(t, err)
	if left := restarted.gate.Blocks.List(); fmt.Sprint(dropped) != "[block/cut block/empty]" || len(left) != 1 || left[0].Value != "kept" {
		t.Errorf("dropped %q, and left %+v", dropped, left)
	}
}
