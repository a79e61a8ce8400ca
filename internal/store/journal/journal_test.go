package journal_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/journal"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func TestContract(t *testing.T) {
	t.Parallel()
	storetest.History(t, journal.In(filepath.Join(t.TempDir(), "history")))
}

func TestALineThatWasCutShortSpoilsNoOther(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testbed.Must(t, os.WriteFile(filepath.Join(dir, "00.txt"), []byte("\n\"a\"\t1\n\"a"), 0o600))
	j := journal.In(dir)
	_, err := j.Append(t.Context(), []store.HistoryEntry{{ClientID: "a", Event: []byte("2")}})
	testbed.Must(t, err)
	if events, err := j.Events(t.Context(), 0, "a"); err != nil || fmt.Sprintf("%s", events) != "[1 2]" {
		t.Errorf("got %s (error: %v)", events, err)
	}
}
