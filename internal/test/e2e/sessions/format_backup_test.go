package sessions_test

import (
	"flag"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/gate/guard"
	"github.com/mqttwall/mqttwall/internal/test/pgtest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

var keepBackup = flag.String("keep-backup", "", "a new file under testdata for the backup that this version writes")

// sampleBlocks are in the order of the API's list. The client id is not UTF-8, and so is stored in base64.
var sampleBlocks = []guard.Block{
	{Kind: guard.BlockCertificate, Value: strings.Repeat("AB:", 31) + "AB"},
	{Kind: guard.BlockClientID, Value: "not\xffutf8"},
	{Kind: guard.BlockUsername, Value: "mallory", Note: "stolen"},
}

// Each backup under testdata was written by a released version, and must never be changed.
func TestKeptBackupsRestoreWhole(t *testing.T) {
	t.Parallel()
	kept, err := filepath.Glob("testdata/backup-*")
	if err != nil || len(kept) == 0 {
		t.Fatalf("no kept backup: %v", err)
	}
	for _, file := range kept {
		eachLink(t, file, func(t *testing.T, s sample) {
			t.Run("into the embedded store", func(t *testing.T) {
				t.Parallel()
				s.drainBackup(t, file)
			})
			t.Run("into PostgreSQL", func(t *testing.T) {
				t.Parallel()
				s.in(pgtest.Database(t, pgtest.Start(t))).drainBackup(t, file)
			})
		})
	}
}

func TestThisVersionsBackupRestoresWhole(t *testing.T) {
	t.Parallel()
	eachFormat(t, "backup", func(t *testing.T, s sample) {
		file := s.writeBackup(t)
		s.drainBackup(t, file)
		if *keepBackup == s.name("backup") {
			testbed.Must(t, os.WriteFile(filepath.Join("testdata", *keepBackup), readFile(t, file), 0o644))
		}
	})
}

func (s sample) writeBackup(t *testing.T) string {
	wall := wallWithData(t, s.write(t))
	admin := s.startWithoutBroker(t, wall)
	for _, block := range sampleBlocks {
		params := url.Values{"kind": {string(block.Kind)}, "value": {block.Value}, "note": {block.Note}}
		_, err := api.Call[api.Blocked](t.Context(), admin, http.MethodPost, "blocks/add", params)
		testbed.Must(t, err)
	}
	wall.Stop()
	file := filepath.Join(t.TempDir(), "backup")
	testbed.Run(t, testbed.Binary(t), "store", "backup", "--config", wall.ConfigPath, file)
	return file
}

func readFile(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	testbed.Must(t, err)
	return data
}

// startWithoutBroker lets a test use the admin API while the queues stay as they are.
func (s sample) startWithoutBroker(t *testing.T, wall *testbed.Wall) *api.Caller {
	return s.start(t, wall, testbed.Addr(t))
}

func (s sample) drainBackup(t *testing.T, file string) {
	file, err := filepath.Abs(file)
	testbed.Must(t, err)
	wall := testbed.NewWall(t)
	wall.Configure(wall.Config(testbed.Addr(t), s.storeTable))
	testbed.Run(t, testbed.Binary(t), "store", "restore", "--config", wall.ConfigPath, file)
	admin := s.startWithoutBroker(t, wall)

	listed, err := api.Call[api.Page[guard.Block]](t.Context(), admin, http.MethodGet, "blocks", nil)
	if err != nil || !slices.EqualFunc(listed.Items, sampleBlocks, func(got, want guard.Block) bool {
		return got.Kind == want.Kind && got.Value == strings.ToValidUTF8(want.Value, "\uFFFD") && got.Note == want.Note && !got.Since.IsZero()
	}) {
		t.Errorf("the blocks are %+v: %v", listed.Items, err)
	}
	_, _ = testbed.Dial(t, wall.Addr).Raw.Connect(probe.Login(probe.Clean(packet.V311, "thief"), "mallory", password)) // the audit log says why it fails
	wall.WaitAudit(testbed.Record{"event": "denied", "rule": "block", "username": "mallory"})
	// A lift finds a block by the name that it was stored under.
	for _, block := range sampleBlocks {
		_, err := api.Call[api.Done](t.Context(), admin, http.MethodPost, "blocks/lift", url.Values{"kind": {string(block.Kind)}, "value": {block.Value}})
		testbed.Must(t, err)
	}
	wall.Stop()
	s.drain(t, wall)
}
