package embedded

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func surveyed(t *testing.T, dir string, visit func()) (clientIDs []string) {
	t.Helper()
	testbed.Must(t, Survey(t.Context(), dir, func(session store.Session) {
		clientIDs = append(clientIDs, session.ClientID)
		visit()
	}))
	return clientIDs
}

func filesIn(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	testbed.Must(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		info, err := entry.Info()
		testbed.Must(t, err)
		files[entry.Name()] = fmt.Sprint(info.Size(), info.ModTime())
	}
	return files
}

func needLocklessSurvey(t *testing.T) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("a survey takes the lock on Windows")
	}
}

func TestSurveyChangesNothingAndLetsANodeStart(t *testing.T) {
	t.Parallel()
	needLocklessSurvey(t)
	parent := t.TempDir()
	dir := filepath.Join(parent, "store")
	if len(surveyed(t, dir, func() {}))+len(surveyed(t, parent, func() {}))+len(filesIn(t, parent)) > 0 {
		t.Fatal("a survey has found or made something where there is no store")
	}
	d := mustOpen(t, nil, dir)
	d.Write(d.Acquire("device").Claim, storetest.Put(store.State, 0, "state"))
	testbed.Must(t, d.Store.Close())

	before := filesIn(t, dir)
	if got := surveyed(t, dir, func() {}); !slices.Equal(got, []string{"device"}) {
		t.Errorf("the survey found %q", got)
	}
	if after := filesIn(t, dir); !maps.Equal(before, after) {
		t.Errorf("the files %q became %q", before, after)
	}
	surveyed(t, dir, func() { mustOpen(t, nil, dir) })
}

func TestSurveyGoesOnWhereANodeDeletesFiles(t *testing.T) {
	t.Parallel()
	needLocklessSurvey(t)
	dir := t.TempDir()
	d := mustOpen(t, nil, dir)
	db := d.Store.(*Store).db
	var want []string
	var claims []store.Claim
	for i := range 6 {
		want = append(want, fmt.Sprint("device-", i))
		claims = append(claims, d.Acquire(want[i]).Claim)
	}
	// Large and random states lie in several tables, which a survey opens only when it gets there.
	rewrite := func() {
		for _, claim := range claims {
			state := make([]byte, 3<<20)
			_, _ = rand.Read(state) // It never fails.
			d.Write(claim, storetest.Put(store.State, 0, string(state)))
		}
		testbed.Must(t, db.Compact(t.Context(), []byte{0}, []byte{0xff}, false))
	}
	rewrite()
	tables := func() []string {
		names, err := filepath.Glob(filepath.Join(dir, "*.sst"))
		testbed.Must(t, err)
		return names
	}
	old := tables()
	got := surveyed(t, dir, sync.OnceFunc(func() {
		rewrite()
		testbed.Eventually(t, "the old tables to be deleted", func() bool {
			kept := slices.DeleteFunc(tables(), func(name string) bool { return !slices.Contains(old, name) })
			return len(kept) <= 1 // That of the client ids may stay.
		})
	}))
	if !slices.Equal(got, want) {
		t.Errorf("the survey found %q", got)
	}
}

func TestSurveyOfADamagedStoreFails(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testbed.WriteFile(t, dir, "000005.sst", "left over")
	if err := Survey(t.Context(), dir, func(store.Session) {}); err == nil || !strings.Contains(err.Error(), dir) {
		t.Errorf("the survey gave %v", err)
	}
}
