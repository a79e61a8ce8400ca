package embedded

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/mqttwall/mqttwall/internal/store"
)

// As the disk fills, work stops in this order. Each figure is the free space it leaves alone.
const (
	// growthFloor stops commits that add messages.
	growthFloor = 32 << 20
	// compactionFloor stops compactions.
	compactionFloor = 18 << 20
	// commitFloor stops all commits, and leaves room for a flush and a new log.
	commitFloor = 16 << 20
	// ballastSize is set aside in a file, and given up when another program has
	// filled the disk, so that queues can still drain.
	ballastSize = 48 << 20
)

const (
	unknownFree = math.MaxInt64 / 2
	// plenty is more than other programs are likely to write between two measurements.
	plenty = 2 << 30
)

var processStart = time.Now()

// sinceStart is a monotonic clock that fits an atomic, and is never zero.
func sinceStart() int64 { return int64(time.Since(processStart)) + 1 }

// disk keeps account of the room that is left.
type disk struct {
	folder *folder
	log    *logger

	used, free atomic.Int64
	// waiting counts writes that wait for room.
	waiting atomic.Int32
	// failedAt is when background work last failed.
	failedAt atomic.Int64
	// serving is false while Pebble opens or closes. Both wait for compactions,
	// whose length follows that of the queues, so these are cancelled.
	serving atomic.Bool
	// opened is false until Pebble has opened. A start without descriptors fails rather than waits.
	opened atomic.Bool

	ballastMu sync.Mutex
	// ballastOwed is the room that the ballast will take back.
	ballastOwed atomic.Int64
}

func newDisk(f *folder, log *logger) *disk {
	d := &disk{folder: f, log: log}
	d.ballastOwed.Store(ballastSize)
	d.measureFree()
	return d
}

func (d *disk) measureFree() int64 {
	free := int64(unknownFree)
	if usage, err := d.folder.fs.GetDiskUsage(d.folder.dir); err == nil {
		free = int64(min(usage.AvailBytes, unknownFree-1))
	}
	d.free.Store(free)
	return free
}

func (d *disk) space() store.Space {
	space := store.Space{Used: d.used.Load()}
	switch free := d.free.Load(); {
	case d.starved():
	case free == unknownFree:
		space.Free = -1
	default:
		space.Free = max(0, free-growthFloor-d.ballastOwed.Load())
	}
	return space
}

func (d *disk) starved() bool { return d.waiting.Load() > 0 }

// admit returns store.ErrFull unless a commit fits twice: in the log, and in a table.
func (d *disk) admit(size int64, grows bool) error {
	need := 2 * size
	switch {
	case d.starved(),
		grows && !d.has(need+growthFloor+d.ballastOwed.Load()),
		!grows && !d.secure(need+commitFloor):
		return store.ErrFull
	}
	d.used.Add(size)
	return nil
}

func (d *disk) has(size int64) bool {
	return d.free.Load() >= size+plenty || d.measureFree() >= size
}

// secure is has, at the price of the ballast if need be.
func (d *disk) secure(size int64) bool {
	return d.has(size) || d.dropBallast() && d.has(size)
}

func (d *disk) dropBallast() bool {
	d.ballastMu.Lock()
	defer d.ballastMu.Unlock()
	d.ballastOwed.Store(ballastSize)
	return d.folder.fs.Remove(d.folder.path(ballastFile)) == nil
}

// restoreBallast writes no data, and so has an effect only where a file system can preallocate.
func (d *disk) restoreBallast() {
	d.ballastMu.Lock()
	defer d.ballastMu.Unlock()
	path := d.folder.path(ballastFile)
	if d.ballastOwed.Load() == 0 {
		return
	}
	if _, err := d.folder.fs.Stat(path); err != nil && !d.has(growthFloor+ballastSize) {
		return
	}
	file, err := d.folder.fs.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err == nil {
		err = errors.Join(file.Preallocate(0, ballastSize), file.Close())
	}
	if !isNoSpace(err) && !isNoDescriptor(err) {
		d.ballastOwed.Store(0)
	}
}
