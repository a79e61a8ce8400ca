package embedded

import (
	"errors"
	"runtime"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/mqttwall/mqttwall/internal/store"
)

// Pebble's names for what a file is written by.
const (
	byCompaction vfs.DiskWriteCategory = "pebble-compaction"
	byFlush      vfs.DiskWriteCategory = "pebble-memtable-flush"
)

const (
	roomPoll     = 100 * time.Millisecond
	failurePause = time.Second
)

// patientFS stands between Pebble and a full disk. Pebble ends the process when
// it cannot write its log or manifest, so such writes wait for room. It repeats
// failed background work at once, so that work is slowed down. A compaction
// fails rather than waits, which frees what it has written. In the same way,
// whatever opens a file to write waits while the process has no descriptor left.
type patientFS struct {
	*tableFS
	disk *disk
}

func (p patientFS) Unwrap() vfs.FS { return p.tableFS }

func (p patientFS) Create(name string, by vfs.DiskWriteCategory) (vfs.File, error) {
	if by == byCompaction && !p.disk.serving.Load() {
		return nil, pebble.ErrCancelledCompaction
	}
	if failedAt := p.disk.failedAt.Load(); failedAt != 0 && (by == byCompaction || by == byFlush) {
		time.Sleep(failurePause - time.Duration(sinceStart()-failedAt))
	}
	if by != byCompaction {
		return p.open(func() (vfs.File, error) { return p.FS.Create(name, by) })
	}
	file, err := p.untilDescriptor(func() (vfs.File, error) { return p.FS.Create(name, by) })
	if err != nil {
		return nil, err
	}
	return modestFile{file, p.disk}, nil
}

func (p patientFS) ReuseForWrite(oldName, newName string, by vfs.DiskWriteCategory) (vfs.File, error) {
	return p.open(func() (vfs.File, error) {
		if _, err := p.Stat(newName); err == nil { // An earlier try has renamed the file, and failed to open it.
			return p.OpenReadWrite(newName, by)
		}
		return p.FS.ReuseForWrite(oldName, newName, by)
	})
}

func (p patientFS) OpenDir(name string) (vfs.File, error) {
	return p.untilDescriptor(func() (vfs.File, error) { return p.FS.OpenDir(name) })
}

func (p patientFS) untilDescriptor(try func() (vfs.File, error)) (vfs.File, error) {
	for {
		file, err := try()
		if !isNoDescriptor(err) || !p.disk.opened.Load() {
			return file, err
		}
		if !p.shed() {
			p.disk.log.seldom("the store waits for a file descriptor; raise the limit on open files", err)
			time.Sleep(roomPoll)
		}
	}
}

func (p patientFS) open(try func() (vfs.File, error)) (vfs.File, error) {
	var file vfs.File
	err := p.disk.untilRoom(func() (err error) {
		file, err = p.untilDescriptor(try)
		return err
	})
	if err != nil {
		return nil, err
	}
	return patientFile{file, p.disk}, nil
}

type patientFile struct {
	vfs.File
	disk *disk
}

func (f patientFile) Write(b []byte) (written int, err error) {
	err = f.disk.untilRoom(func() error {
		n, err := f.File.Write(b[written:])
		written += n
		return err
	})
	return written, err
}

// modestFile leaves the last of the disk to the log.
type modestFile struct {
	vfs.File
	disk *disk
}

func (f modestFile) Write(b []byte) (int, error) {
	if !f.disk.serving.Load() {
		return 0, pebble.ErrCancelledCompaction
	}
	if !f.disk.has(compactionFloor + int64(len(b))) {
		return 0, store.ErrFull
	}
	return f.File.Write(b)
}

func (d *disk) untilRoom(try func() error) error {
	err := try()
	if isNoSpace(err) && d.dropBallast() {
		err = try()
	}
	if !isNoSpace(err) {
		return err
	}
	d.waiting.Add(1)
	defer d.waiting.Add(-1)
	for ; isNoSpace(err); err = try() {
		d.log.seldom("the store waits for room on its disk", err)
		time.Sleep(roomPoll)
	}
	return err
}

func isNoSpace(err error) bool {
	if err == nil {
		return false
	}
	if runtime.GOOS == "windows" {
		const handleDiskFull, diskFull = syscall.Errno(39), syscall.Errno(112)
		return errors.Is(err, handleDiskFull) || errors.Is(err, diskFull)
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

func isNoDescriptor(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}
