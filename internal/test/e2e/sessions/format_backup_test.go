package sessions_test

import (
	"flag"
	"fmt"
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
		t.Run(filepath.Base(file)+" into the embedded store", func(t *testing.T) {
			t.Parallel()
			drainBackup(t, file, "")
		})
		t.Run(filepath.Base(file)+" into PostgreSQL", func(t *testing.T) {
			t.Parallel()
			drainBackup(t, file, storeAt(pgtest.Database(t, pgtest.Start(t))))
		})
	}
}

func TestThisVersionsBackupRestoresWhole(t *testing.T) {
	t.Parallel()
	wall := wallWithData(t, writeSample(t, ""))
	admin := startWithoutBroker(t, wall, "")
	for _, block := range sampleBlocks {
		params := url.Values{"kind": {string(block.Kind)}, "value": {block.Value}, "note": {block.Note}}
		_, err := api.Call[api.Blocked](t.Context(), admin, http.MethodPost, "blocks/add", params)
		testbed.Must(t, err)
	}
	wall.Stop()
	file := filepath.Join(t.TempDir(), "backup")
	testbed.Run(t, testbed.Binary(t), "store", "backup", "--config", wall.ConfigPath, file)
	drainBackup(t, file, "")
	if *keepBackup != "" {
		testbed.Must(t, os.WriteFile(filepath.Join("testdata", *keepBackup), readFile(t, file), 0o644))
	}
}

func readFile(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	testbed.Must(t, err)
	return data
}

// startWithoutBroker lets a test use the admin API while the queues stay as they are.
func startWithoutBroker(t *testing.T, wall *testbed.Wall, storeTable string) *api.Caller {
	admin := testbed.Addr(t)
	wall.Configure(wall.Config(testbed.Addr(t), fmt.Sprintf("[admin]\nlisten = %q\n%s%s", admin, storeTable, forEver)))
	wall.Listens = []string{wall.Addr, admin}
	wall.Start()
	wall.Listens = []string{wall.Addr}
	token, err := api.ReadToken(filepath.Join(wall.Dir, "data", "admin.token"))
	testbed.Must(t, err)
	return api.NewCaller("http://"+admin, token, nil)
}

func drainBackup(t *testing.T, file, storeTable string) {
	file, err := filepath.Abs(file)
	testbed.Must(t, err)
	wall := testbed.NewWall(t)
	wall.Configure(wall.Config(testbed.Addr(t), storeTable))
	testbed.Run(t, testbed.Binary(t), "store", "restore", "--config", wall.ConfigPath, file)
	admin := startWithoutBroker(t, wall, storeTable)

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
	drainSample(t, wall, storeTable)
}
