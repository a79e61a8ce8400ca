package open

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/archive"
	"github.com/mqttwall/mqttwall/internal/store/seal"
	"github.com/mqttwall/mqttwall/internal/test/pgtest"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// site is a configuration, and what a test does with it.
type site struct {
	t *testing.T
	Transfer
}

// newSite has an embedded store if url is empty.
func newSite(t *testing.T, dir, url string) site {
	t.Helper()
	text := "data_dir = 'data'\n[[listener]]\nurl = 'mqtt://127.0.0.1:1884'\n[[upstream]]\nurl = 'mqtt://127.0.0.1:1883'\n"
	if url != "" {
		text += fmt.Sprintf("[store]\nlease = '10m'\nurl = %q\n", url)
	}
	cfg, err := config.Parse([]byte(text), dir)
	testbed.Must(t, err)
	return site{t, Transfer{Config: cfg, Progress: func(archive.Counts) {}}}
}

func (s site) open() (*Opened, storetest.Driver) {
	s.t.Helper()
	opened, err := Store(s.t.Context(), s.Config, s.Logger)
	testbed.Must(s.t, err)
	s.t.Cleanup(func() { testbed.Must(s.t, opened.Close()) })
	return opened, storetest.Driver{T: s.t, Store: opened}
}

const (
	certificateName = "certificates/ca/example/example.key"
	sampleCounts    = "sessions 1, queued messages 2, dead letters 1, notes 1, certificate files 1"
)

// fill makes session 2 live, and sessions 1 and 3 past. It leaves the store open.
func (s site) fill() *Opened {
	opened, d := s.open()
	first, device, last := d.Acquire("first"), d.Acquire("device\x00é"), d.Acquire("last")
	d.Write(device.Claim, storetest.Put(store.State, 1, string(opened.Key.Seal([]byte("password"), nil))),
		storetest.Put(store.ToDevice, 7, "down"), storetest.Put(store.ToBroker, 8, ""))
	d.Commit(store.Write{Claim: first.Claim, Changes: []store.Change{storetest.Put(store.DeadLetters, 5, "dead")}, Remove: true},
		store.Write{Claim: last.Claim, Remove: true})
	testbed.Must(s.t, opened.SetNote(s.t.Context(), "blocks", []byte("stolen")))
	testbed.Must(s.t, opened.Certificates.Store(s.t.Context(), certificateName, []byte("pem")))
	testbed.Must(s.t, opened.Certificates.Lock(s.t.Context(), "no part of a backup"))
	s.t.Cleanup(func() { _ = opened.Certificates.Unlock(s.t.Context(), "no part of a backup") })
	return opened
}

// wantFilled checks the outcome of a transfer, and the store that it filled.
func (s site) wantFilled(counts archive.Counts, err error) {
	s.t.Helper()
	if err != nil || counts.String() != sampleCounts {
		s.t.Fatalf("got %s: %v", &counts, err)
	}
	opened, d := s.open()
	claimed := d.AcquireUnclaimed(9)
	device := claimed[slices.IndexFunc(claimed, func(session store.Session) bool { return !store.IsLink(session.ClientID) })]
	d.WantRows(2, store.ToDevice, storetest.Row(7, "down"))
	d.WantRows(2, store.ToBroker, storetest.Row(8, ""))
	d.WantRows(1, store.DeadLetters, storetest.Row(5, "dead"))
	password, openErr := opened.Key.Open(device.State[0].Value, nil)
	notes, notesErr := opened.Notes(s.t.Context())
	pem, loadErr := opened.Certificates.Load(s.t.Context(), certificateName)
	testbed.Must(s.t, errors.Join(openErr, notesErr, loadErr))
	if got := fmt.Sprintf("%d %s %s %s %s", device.Session, device.ClientID, password, notes, pem); got != "2 device\x00é password map[blocks:stolen] pem" {
		s.t.Errorf("got %q", got)
	}
	next := d.Acquire("next")
	if next.Session <= 3 {
		s.t.Errorf("session id %d is used again", next.Session)
	}
	d.Commit(store.Write{Claim: next.Claim, Remove: true})
	testbed.Must(s.t, opened.Close())
}

func wantError(t *testing.T, want error) func(archive.Counts, error) {
	return func(_ archive.Counts, err error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
}

func copyThereAndBack(t *testing.T, newURL func() string) {
	ctx, dir := t.Context(), t.TempDir()
	single, shared := newSite(t, dir, ""), newSite(t, dir, newURL())
	running := single.fill()
	wantError(t, archive.ErrInUse)(shared.Copy(ctx, Postgres))
	testbed.Must(t, running.Close())
	shared.wantFilled(shared.Copy(ctx, Postgres))
	wantError(t, archive.ErrNotEmpty)(shared.Copy(ctx, Postgres))
	wantError(t, archive.ErrNotEmpty)(shared.Copy(ctx, Embedded))

	testbed.Must(t, errors.Join(os.Rename(storeDir(single.Config), dir+"/old"), os.Rename(certificateDir(single.Config), dir+"/old acme")))
	running, _ = shared.open()
	wantError(t, archive.ErrInUse)(shared.Copy(ctx, Embedded))
	testbed.Must(t, running.Close())
	single.wantFilled(shared.Copy(ctx, Embedded))
}

// meddler runs a function when the first bytes of a backup arrive.
type meddler struct {
	bytes.Buffer
	meddle func()
}

func (m *meddler) Write(b []byte) (int, error) {
	if m.Len() == 0 {
		m.meddle()
	}
	return m.Buffer.Write(b)
}

func backupIsOneMoment(t *testing.T, newURL func() string) {
	opened, d := newSite(t, t.TempDir(), newURL()).open()
	queues := storetest.NewQueues(d, 10, 10<<10)
	testbed.Must(t, queues.Step(10, 0))
	counts, err := opened.Backup(t.Context(), &meddler{meddle: func() { testbed.Must(t, queues.Step(1, 10)) }})
	if err != nil || counts.Messages != 100 || queues.Len() != 1 {
		t.Errorf("got %s: %v", &counts, err)
	}
}

func backupAndRestore(t *testing.T, newURL func() string) {
	opened := newSite(t, t.TempDir(), newURL()).fill()
	var out bytes.Buffer
	_, err := opened.Backup(t.Context(), &out)
	testbed.Must(t, err)
	whole := out.Bytes()
	ctx, target := t.Context(), newSite(t, t.TempDir(), newURL())
	keyFile := string(target.Config.Store.KeyFile)

	wantError(t, archive.ErrCutOff)(target.Restore(ctx, bytes.NewReader(whole[:len(whole)-1])))
	wantError(t, archive.ErrDamaged)(target.Restore(ctx, bytes.NewReader(bytes.Replace(whole, []byte("stolen"), []byte("stoLen"), 1))))
	if _, err := os.Stat(keyFile); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("a failed restore left a key file: %v", err)
	}
	if _, err := target.Backup(ctx, io.Discard); err == nil || !strings.Contains(err.Error(), "no store") {
		t.Fatalf("a failed restore left a store: %v", err)
	}
	testbed.Must(t, seal.New().Save(keyFile))
	if _, err := target.Restore(ctx, bytes.NewReader(whole)); err == nil || !strings.Contains(err.Error(), "another key") {
		t.Fatalf("got %v", err)
	}
	testbed.Must(t, os.Remove(keyFile))
	target.wantFilled(target.Restore(ctx, bytes.NewReader(whole)))
	wantError(t, archive.ErrNotEmpty)(target.Restore(ctx, bytes.NewReader(whole)))
}

// Every later version must restore this backup, into either store.
func firstBackupFormat(t *testing.T, newURL func() string) {
	backup, err := os.ReadFile("testdata/v1.backup")
	testbed.Must(t, err)
	target := newSite(t, t.TempDir(), newURL())
	target.wantFilled(target.Restore(t.Context(), bytes.NewReader(backup)))
}

func runAll(t *testing.T, newURL func(*testing.T) string, more map[string]func(*testing.T, func() string)) {
	more["backup is one moment"] = backupIsOneMoment
	more["backup and restore"] = backupAndRestore
	more["first backup format"] = firstBackupFormat
	more["format rises on need"] = formatRisesOnNeed
	more["second backup format"] = secondBackupFormat
	for name, test := range more {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, func() string { return newURL(t) })
		})
	}
}

func TestEmbedded(t *testing.T) {
	t.Parallel()
	runAll(t, func(*testing.T) string { return "" }, map[string]func(*testing.T, func() string){})
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "fsync=off")
	runAll(t, func(t *testing.T) string { return pgtest.Database(t, server) },
		map[string]func(*testing.T, func() string){"copy there and back": copyThereAndBack, "copy a link": copyALink})
}

func TestALostKeyKeepsTheQueues(t *testing.T) {
	t.Parallel()
	s := newSite(t, t.TempDir(), "")
	var log bytes.Buffer
	s.Logger = zerolog.New(zerolog.SyncWriter(&log)).Level(zerolog.WarnLevel)
	opened := s.fill()
	testbed.Must(t, errors.Join(opened.Close(), os.Remove(string(s.Config.Store.KeyFile))))
	opened, d := s.open()
	d.WantRows(2, store.ToDevice, storetest.Row(7, "down"))
	testbed.Must(t, opened.Close())
	if strings.Count(log.String(), "the key file is lost") != 1 {
		t.Errorf("the log says %q", &log)
	}
}

// Every later version must open this folder, which a killed process left.
func TestFirstStoreFormat(t *testing.T) {
	t.Parallel()
	s := newSite(t, t.TempDir(), "")
	testbed.Must(t, os.CopyFS(string(s.Config.DataDir), os.DirFS("testdata/v1")))
	s.wantFilled(s.Backup(t.Context(), io.Discard))
}

func TestABackupCannotWriteOutsideTheDataFolder(t *testing.T) {
	t.Parallel()
	target := fileTarget{dir: t.TempDir()}
	for _, name := range []string{"../store.key", "/a", "a/../../b", ""} {
		if err := target.Put(t.Context(), archive.Record{Kind: archive.File, Name: name}); err == nil {
			t.Errorf("%q was taken", name)
		}
	}
}

func TestSurveyLeavesAnEmptyDatabaseEmpty(t *testing.T) {
	t.Parallel()
	url := pgtest.Database(t, pgtest.Start(t))
	testbed.Must(t, Survey(t.Context(), newSite(t, t.TempDir(), url).Config, func(session store.Session) {
		t.Errorf("found %+v", session)
	}))
	conn, err := pgx.Connect(t.Context(), url)
	testbed.Must(t, err)
	defer conn.Close(t.Context())
	var tables int
	testbed.Must(t, conn.QueryRow(t.Context(), `SELECT count(*) FROM pg_tables WHERE tablename LIKE 'mqttwall%'`).Scan(&tables))
	if tables > 0 {
		t.Errorf("the survey has made %d tables", tables)
	}
}
