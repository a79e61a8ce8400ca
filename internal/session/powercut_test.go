package session_test

import (
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/embedded"
)

// pebbleDisk is the embedded store on a file system that forgets what was not synced.
type pebbleDisk struct {
	t     *testing.T
	fs    *vfs.MemFS
	cut   vfs.CrashCloneCfg
	store *embedded.Store
	claim store.Claim
}

func newPebbleDisk(t *testing.T, unsyncedPercent int) *pebbleDisk {
	d := &pebbleDisk{t: t, fs: vfs.NewCrashableMem()}
	d.cut = vfs.CrashCloneCfg{UnsyncedDataPercent: unsyncedPercent, RNG: rand.New(rand.NewPCG(1, 2))}
	d.open()
	t.Cleanup(d.close)
	return d
}

func (d *pebbleDisk) open() []store.Entry {
	d.store = must(embedded.Open("store", embedded.Options{FS: d.fs}))
	stored := must(d.store.Acquire(d.t.Context(), clientID))
	d.claim = stored.Claim
	return stored.State
}

func (d *pebbleDisk) close() {
	if err := d.store.Close(); err != nil {
		d.t.Error(err)
	}
}

func (d *pebbleDisk) commit(ready outbox.Ready) {
	write := store.Write{Claim: d.claim, Changes: ready.Changes, Remove: ready.Remove}
	if fenced := must(d.store.Commit(d.t.Context(), []store.Write{write})); len(fenced) > 0 {
		d.t.Fatal("the commit was fenced")
	}
}

func (d *pebbleDisk) read(rows store.Range) []store.Entry {
	return must(d.store.Read(d.t.Context(), d.claim.Session, rows))
}

func (d *pebbleDisk) powerCut() []store.Entry {
	survived := d.fs.CrashClone(d.cut)
	d.close()
	d.fs = survived
	return d.open()
}

func TestPowerCutAtEveryStage(t *testing.T) {
	t.Parallel()
	for _, s := range readScenarios("testdata/transcripts/power_cut.txt") {
		t.Run(s.title, func(t *testing.T) {
			t.Parallel()
			for _, unsyncedPercent := range []int{0, 50} {
				s.check(t, s.play(t, newPebbleDisk(t, unsyncedPercent)))
			}
		})
	}
}
