package embedded

import (
	"container/list"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// tableFS reads any number of table files through a fixed number of descriptors. Pebble's
// MaxOpenFiles bounds only its cache: each iterator keeps a table open for every level and sublevel,
// and a compaction opens its tables a second time. Here a table needs a descriptor only during a
// read. Opening it again is safe, as Pebble neither changes a table nor deletes one that it has open.
type tableFS struct {
	vfs.FS
	limit int

	mu       sync.Mutex
	returned sync.Cond
	open     int
	idle     list.List // of *table, the longest unused first
}

// tablePatience is how long a read waits while the process has no descriptor left. It also paces
// the background work that Pebble repeats at once.
const tablePatience = time.Second

func newTableFS(files vfs.FS, limit int) *tableFS {
	t := &tableFS{FS: files, limit: limit}
	t.returned.L = &t.mu
	return t
}

func (t *tableFS) Unwrap() vfs.FS { return t.FS }

func (t *tableFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	if !strings.HasSuffix(name, ".sst") {
		return t.FS.Open(name, options...)
	}
	opened := &table{fs: t, name: name, options: options}
	if err := opened.use(func(vfs.File) error { return nil }); err != nil {
		return nil, err
	}
	return opened, nil
}

// shed gives one descriptor back to the process, if one is idle.
func (t *tableFS) shed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.closeOldest()
}

func (t *tableFS) closeOldest() bool {
	if t.idle.Len() == 0 {
		return false
	}
	oldest, _ := t.idle.Front().Value.(*table)
	oldest.closeFile()
	return true
}

// table is a table file that is open for reading, whether or not it has a descriptor just now.
type table struct {
	fs      *tableFS
	name    string
	options []vfs.OpenOption

	// These are under the lock of fs. A table that has a file has either users or a place in idle.
	file  vfs.File
	users int
	place *list.Element
}

func (t *table) use(read func(vfs.File) error) error {
	file, err := t.borrow()
	for waited := time.Duration(0); isNoDescriptor(err) && waited < tablePatience; waited += roomPoll {
		time.Sleep(roomPoll)
		file, err = t.borrow()
	}
	if err != nil {
		return err
	}
	defer t.giveBack()
	return read(file)
}

func (t *table) borrow() (vfs.File, error) {
	all := t.fs
	all.mu.Lock()
	defer all.mu.Unlock()
	for t.file == nil {
		if all.open == all.limit && !all.closeOldest() {
			all.returned.Wait()
			continue
		}
		switch file, err := all.FS.Open(t.name, t.options...); {
		case err == nil:
			t.file = file
			all.open++
		case !isNoDescriptor(err) || !all.closeOldest():
			return nil, err
		}
	}
	if t.users++; t.place != nil {
		all.idle.Remove(t.place)
		t.place = nil
	}
	return t.file, nil
}

func (t *table) giveBack() {
	t.fs.mu.Lock()
	defer t.fs.mu.Unlock()
	if t.users--; t.users == 0 {
		t.place = t.fs.idle.PushBack(t)
		t.fs.returned.Broadcast()
	}
}

func (t *table) closeFile() {
	t.fs.idle.Remove(t.place)
	_ = t.file.Close() // It was only read.
	t.file, t.place = nil, nil
	t.fs.open--
}

func (t *table) Close() error {
	t.fs.mu.Lock()
	defer t.fs.mu.Unlock()
	if t.place != nil {
		t.closeFile()
	}
	return nil
}

func (t *table) ReadAt(p []byte, offset int64) (n int, err error) {
	err = t.use(func(file vfs.File) (err error) {
		n, err = file.ReadAt(p, offset)
		return err
	})
	return n, err
}

func (t *table) Stat() (info vfs.FileInfo, err error) {
	err = t.use(func(file vfs.File) (err error) {
		info, err = file.Stat()
		return err
	})
	return info, err
}

func (t *table) Prefetch(offset, length int64) error {
	return t.use(func(file vfs.File) error { return file.Prefetch(offset, length) })
}

// Pebble asks none of the following of a table that it reads.

func (*table) Fd() uintptr                        { return vfs.InvalidFd }
func (*table) Read([]byte) (int, error)           { return 0, errors.ErrUnsupported }
func (*table) Write([]byte) (int, error)          { return 0, errors.ErrUnsupported }
func (*table) WriteAt([]byte, int64) (int, error) { return 0, errors.ErrUnsupported }
func (*table) Preallocate(_, _ int64) error       { return errors.ErrUnsupported }
func (*table) Sync() error                        { return errors.ErrUnsupported }
func (*table) SyncTo(int64) (bool, error)         { return false, errors.ErrUnsupported }
func (*table) SyncData() error                    { return errors.ErrUnsupported }
