package embedded

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func TestAPowerCutKeepsALinkAndItsFormatTogether(t *testing.T) {
	t.Parallel()
	const id = store.LinkPrefix + "main"
	disk := vfs.NewCrashableMem()
	d := mustOpen(t, disk, memDir)
	keepsLink := func(unsynced int) bool {
		cut := disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: unsynced, RNG: rand.New(rand.NewPCG(1, 1))})
		s := mustOpen(t, cut, memDir).Store.(*Store)
		links, err := s.Sessions(t.Context(), store.LinkPrefix, 1)
		testbed.Must(t, err)
		format, err := getNumber(s.db, versionKey)
		if err != nil || format != uint64(1+len(links)) {
			t.Fatalf("format %d with %d links: %v", format, len(links), err)
		}
		return len(links) > 0
	}
	link := d.Acquire(id)
	keepsLink(0)
	keepsLink(100)
	d.Write(link.Claim, storetest.Put(store.State, 1, "state"))
	if !keepsLink(0) {
		t.Error("a committed link is lost")
	}
}

func TestSurveyRefusesANewerFormat(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := mustOpen(t, nil, dir).Store.(*Store)
	testbed.Must(t, s.db.Set(versionKey, number(3), pebble.Sync))
	testbed.Must(t, s.Close())
	if err := Survey(t.Context(), dir, nil); err == nil || !strings.Contains(err.Error(), "has format 3") {
		t.Errorf("the survey gave %v", err)
	}
}
