package open

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/jackc/pgx/v5"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/archive"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

const linkID = store.LinkPrefix + "main"

func addLink(d storetest.Driver) {
	d.Write(d.Acquire(linkID).Claim, storetest.Put(store.State, 1, "link"),
		storetest.Put(store.ToDevice, 1, "shared"), storetest.Put(store.ToBroker, 1, "references"))
}

// format reads the number where an older mqttwall looks for it. The store must be closed.
func (s site) format() uint64 {
	s.t.Helper()
	if s.Config.Store.Shared() {
		conn, err := pgx.Connect(s.t.Context(), string(s.Config.Store.URL))
		testbed.Must(s.t, err)
		defer conn.Close(s.t.Context())
		var version uint64
		testbed.Must(s.t, conn.QueryRow(s.t.Context(), `SELECT version FROM mqttwall_meta`).Scan(&version))
		return version
	}
	db, err := pebble.Open(storeDir(s.Config), &pebble.Options{ReadOnly: true})
	testbed.Must(s.t, err)
	defer db.Close()
	value, closer, err := db.Get([]byte("mversion"))
	testbed.Must(s.t, err)
	defer closer.Close()
	return binary.BigEndian.Uint64(value)
}

// wantFormats checks the format of a filled store and of its backup, which it returns.
func (s site) wantFormats(ofStore uint64, ofBackup byte) []byte {
	s.t.Helper()
	var out bytes.Buffer
	s.wantFilled(s.Backup(s.t.Context(), &out))
	if got, head := s.format(), out.Bytes()[len("mqttwall backup\n")]; got != ofStore || head != ofBackup {
		s.t.Fatalf("the store has format %d and its backup %d, want %d and %d", got, head, ofStore, ofBackup)
	}
	return out.Bytes()
}

// wantLinked is wantFilled for a store with a link, which no count and no survey may show.
func (s site) wantLinked(counts archive.Counts, err error) {
	s.t.Helper()
	s.wantFilled(counts, err)
	s.wantFormats(2, 2)
	var surveyed []string
	testbed.Must(s.t, Survey(s.t.Context(), s.Config, func(session store.Session) { surveyed = append(surveyed, session.ClientID) }))
	if len(surveyed) != 1 || store.IsLink(surveyed[0]) {
		s.t.Errorf("the survey found %q", surveyed)
	}
	opened, d := s.open()
	link := d.Peek(linkID)
	d.WantEntries(link.State, storetest.Row(1, "link"))
	d.WantRows(link.Session, store.ToDevice, storetest.Row(1, "shared"))
	d.WantRows(link.Session, store.ToBroker, storetest.Row(1, "references"))
	testbed.Must(s.t, opened.Close())
}

// rise takes a filled store of format 1 through the life of a link.
func (s site) rise(newURL func() string) {
	ctx := s.t.Context()
	s.wantFormats(1, 1)
	opened, d := s.open()
	addLink(d)
	testbed.Must(s.t, opened.Close())
	var backup bytes.Buffer
	s.wantLinked(s.Backup(ctx, &backup))

	// A restore that fails behind the link leaves no format behind.
	target := newSite(s.t, s.t.TempDir(), newURL())
	wantError(s.t, archive.ErrCutOff)(target.Restore(ctx, bytes.NewReader(backup.Bytes()[:backup.Len()-1])))
	opened, d = s.open()
	d.Commit(store.Write{Claim: d.Acquire(linkID).Claim, Remove: true})
	testbed.Must(s.t, opened.Close())
	target.wantFilled(target.Restore(ctx, bytes.NewReader(s.wantFormats(2, 1))))
	target.wantFormats(1, 1)

	target = newSite(s.t, s.t.TempDir(), newURL())
	target.wantLinked(target.Restore(ctx, &backup))
}

func formatRisesOnNeed(t *testing.T, newURL func() string) {
	backup, err := os.ReadFile("testdata/v1.backup")
	testbed.Must(t, err)
	s := newSite(t, t.TempDir(), newURL())
	s.wantFilled(s.Restore(t.Context(), bytes.NewReader(backup)))
	s.rise(newURL)
}

func TestFirstStoreFormatRisesWhole(t *testing.T) {
	t.Parallel()
	s := newSite(t, t.TempDir(), "")
	testbed.Must(t, os.CopyFS(string(s.Config.DataDir), os.DirFS("testdata/v1")))
	s.rise(func() string { return "" })
}

func copyALink(t *testing.T, newURL func() string) {
	ctx, dir := t.Context(), t.TempDir()
	single, shared := newSite(t, dir, ""), newSite(t, dir, newURL())
	running := single.fill()
	addLink(storetest.Driver{T: t, Store: running})
	testbed.Must(t, running.Close())
	shared.wantLinked(shared.Copy(ctx, Postgres))
	testbed.Must(t, errors.Join(os.RemoveAll(storeDir(single.Config)), os.RemoveAll(certificateDir(single.Config))))
	single.wantLinked(shared.Copy(ctx, Embedded))
}

// Every later version must restore this backup, into either store.
func secondBackupFormat(t *testing.T, newURL func() string) {
	backup, err := os.ReadFile("testdata/v2.backup")
	testbed.Must(t, err)
	target := newSite(t, t.TempDir(), newURL())
	target.wantLinked(target.Restore(t.Context(), bytes.NewReader(backup)))
}

// Every later version must open this folder, which has its link and its format only in the log.
func TestSecondStoreFormat(t *testing.T) {
	t.Parallel()
	s := newSite(t, t.TempDir(), "")
	testbed.Must(t, os.CopyFS(string(s.Config.DataDir), os.DirFS("testdata/v2")))
	s.wantLinked(s.Backup(t.Context(), io.Discard))
}
