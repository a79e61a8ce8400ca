package sharedlink_test

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/store/archive"
	"github.com/mqttwall/mqttwall/internal/test/clusterrig"
	"github.com/mqttwall/mqttwall/internal/test/pgtest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
)

// large cannot be compressed.
func large(size int) string {
	bytes := make([]byte, size/2)
	_, _ = rand.NewChaCha8([32]byte{}).Read(bytes)
	return hex.EncodeToString(bytes)
}

// storedBytes returns the size of a backup, which has every row once.
func (s *scene) storedBytes() int {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), "backup")
	s.Do("backup", path)
	file, err := os.Open(path)
	testbed.Must(s.t, err)
	defer file.Close()
	backup, err := archive.ReadBackup(file)
	testbed.Must(s.t, err)
	counts, err := archive.Count(s.t.Context(), backup)
	testbed.Must(s.t, err)
	return int(counts.Bytes)
}

// onEachStore gives test the [store] table.
func onEachStore(t *testing.T, test func(t *testing.T, store func() string)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		test(t, func() string { return "" })
	})
	t.Run("PostgreSQL", func(t *testing.T) {
		t.Parallel()
		server := pgtest.Start(t)
		test(t, func() string {
			table, err := clusterrig.Database(pgtest.Database(t, server)).StoreTable("node", server.Addr(), filepath.Join(t.TempDir(), "key"), time.Minute)
			testbed.Must(t, err)
			return table
		})
	})
}

func TestAPayloadIsStoredOnceUntilItsLastSessionIsDone(t *testing.T) {
	onEachStore(t, func(t *testing.T, store func() string) {
		const fleet, size = 20, 256 << 10
		s := onLenient(t, lenient.Options{}, "", shared+"[sessions]\nmax_total_bytes = \"1MiB\"\n"+store())
		s.waitUp()
		s.sleepers(fleet)
		firmware := large(size)
		s.office().Publish("cmd/all", 1, firmware, "behind it")
		s.waitQueued(2 * fleet)
		if stored := s.storedBytes(); stored < size || stored > 2*size {
			t.Fatalf("the store has %d bytes for a message of %d", stored, size)
		}
		if exported := s.Do("sessions", "export", "meter3"); !strings.Contains(exported, base64.StdEncoding.EncodeToString([]byte(firmware))) {
			t.Errorf("the export has %.200s", exported)
		}
		s.Restart()
		s.Do("sessions", "purge", "meter0")
		for i := 1; i < fleet; i++ {
			s.resume(v311, fmt.Sprint("meter", i)).Receive(firmware, "behind it")
		}
		testbed.Eventually(t, "the disk to be given back", func() bool { return s.storedBytes() < size })
	})
}

func TestABackupOfSharedPayloadsIsRestoredWhole(t *testing.T) {
	onEachStore(t, func(t *testing.T, store func() string) {
		s := onWolf(t, shared)
		s.waitUp()
		s.sleepers(3)
		firmware := large(2000)
		s.office().Publish("cmd/all", 1, firmware)
		s.waitQueued(3)
		backup := filepath.Join(t.TempDir(), "backup")
		s.Do("backup", backup)
		s.Stop()

		s.Configure("data_dir = \"restored\"\n" + s.config(shared+store()))
		s.Do("store", "restore", backup)
		s.Start()
		s.waitUp()
		s.office().Publish("cmd/all", 1, "afterwards")
		for i := range 3 {
			s.resume(v311, fmt.Sprint("meter", i)).Receive(firmware, "afterwards")
		}
		if receivers := s.receivers("cmd/#"); len(receivers) != 1 {
			t.Errorf("the broker has the sessions %q", receivers)
		}
	})
}

func TestAQuotaDropsTheOldestOfASleeper(t *testing.T) {
	t.Parallel()
	s := onWolf(t, shared+"[sessions]\nmax_bytes = \"5KiB\"")
	s.waitUp()
	s.sleepers(2)
	padding := large(2000)
	s.office().Publish("cmd/all", 1, "1"+padding, "2"+padding, "3"+padding)
	s.WaitAudit(testbed.Record{"rule": "queue.overflow", "client_id": "meter1"})
	s.resume(v311, "meter1").Receive("2"+padding, "3"+padding)
}

func TestAFullStoreAcknowledgesNothingAndRecovers(t *testing.T) {
	t.Parallel()
	s := onLenient(t, lenient.Options{Faults: lenient.Mosquitto()}, only311, shared+"[sessions]\nmax_total_bytes = \"64KiB\"")
	s.waitUp()
	s.sleepers(1)
	var payloads []string
	for i := range 100 {
		payloads = append(payloads, fmt.Sprint(i, large(2000)))
	}
	s.office().Publish("cmd/meter0", 1, payloads...)
	s.WaitAudit(testbed.Record{"rule": "link.store_full"})
	s.resume(v311, "meter0").Receive(payloads...)
}

func TestASleepersSessionExpires(t *testing.T) {
	t.Parallel()
	s := onWolf(t, shared)
	s.sleepers(2)
	s.Reload(s.config(shared + "[sessions]\nexpiry = \"1s\""))
	s.WaitAudit(testbed.Record{"rule": "session.expiry", "client_id": "meter1"})
	s.waitMetric(`shared_link_sessions{upstream="main"}`, 0)
}
