//go:build smalldisk

package embedded

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

var smallDisk = flag.String("disk", "", "an empty file system of 150 to 500 MiB, such as a tmpfs, to fill")

// Mounting takes root, so this runs by hand: go test -tags smalldisk -run RealFullDisk -disk DIR
func TestRealFullDisk(t *testing.T) {
	if usage, err := vfs.Default.GetDiskUsage(*smallDisk); err != nil || usage.TotalBytes > 500<<20 {
		t.Fatalf("-disk must name a small file system: %v", err)
	}
	root, err := os.MkdirTemp(*smallDisk, "")
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, os.RemoveAll(root)) })
	dir := filepath.Join(root, "store")
	queues := storetest.NewQueues(mustOpen(t, nil, dir), 20, 4<<10)

	for err == nil {
		err = queues.Step(5, 0)
	}
	wantFull(t, err)
	t.Logf("full at %d messages: %+v", 20*queues.Len(), queues.Store.Space())

	hog, err := os.Create(filepath.Join(root, "hog"))
	testbed.Must(t, err)
	defer hog.Close()
	for err == nil {
		_, err = hog.Write(make([]byte, 64<<10))
	}
	wantFull(t, queues.Step(1, 0))

	testbed.Must(t, queues.Store.Close())
	queues.Driver = mustOpen(t, nil, dir)
	queues.Reclaim()
	for queues.Len() > 0 {
		testbed.Must(t, queues.Step(0, 5))
	}
	t.Cleanup(func() {
		if s := queues.Store.(*Store); t.Failed() {
			metrics := s.db.Metrics()
			t.Logf("%+v, garbage %+v, errors %v\n%s", s.Space(), metrics.Table.Garbage, s.log.said, metrics)
		}
	})
	testbed.Eventually(t, "the drain to make room", func() bool { return queues.Step(1, 0) == nil })
	testbed.Eventually(t, "the disk", func() bool { return queues.Store.Space().Used < 4<<20 })
	t.Logf("drained: %+v", queues.Store.Space())
}
