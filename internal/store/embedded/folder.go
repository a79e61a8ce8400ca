package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/mqttwall/mqttwall/internal/store/archive"
)

// Files beside Pebble's own.
const (
	// creatingMark says that the folder holds nothing of value yet.
	creatingMark = "CREATING"
	// loadingMark says that a copy or a restore has begun and not finished.
	loadingMark = "LOADING"
	ballastFile = "BALLAST"
	witnessFile = "COMMITS"
)

var errHalfLoaded = errors.New("a copy or restore into it was interrupted; run that again")

// folder is a store's folder, locked against other processes.
type folder struct {
	fs   vfs.FS
	dir  string
	lock *pebble.Lock
}

func lockFolder(files vfs.FS, dir string) (*folder, error) {
	if err := makeDir(files, dir); err != nil {
		return nil, fmt.Errorf("cannot create the store's folder: %w", err)
	}
	lock, err := pebble.LockDirectory(dir, files)
	var unopened *fs.PathError
	switch {
	case errors.As(err, &unopened):
		return nil, fmt.Errorf("cannot lock the store's folder: %w", err)
	case errors.Is(err, syscall.ENOLCK):
		return nil, fmt.Errorf("cannot lock the store's folder %s: %w", dir, err)
	case err != nil:
		return nil, fmt.Errorf("the store in %s is %w", dir, archive.ErrInUse)
	}
	return &folder{fs: files, dir: dir, lock: lock}, nil
}

// makeDir syncs each new folder's parent, or a power cut could take the whole store.
func makeDir(files vfs.FS, dir string) error {
	parent := files.PathDir(dir)
	if _, err := files.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDir(files, parent); err != nil {
		return err
	}
	if err := files.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return syncDir(files, parent)
}

func syncDir(files vfs.FS, dir string) error {
	handle, err := files.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(handle.Sync(), handle.Close())
}

func (f *folder) unlock() error { return f.lock.Close() }

func (f *folder) path(name string) string { return f.fs.PathJoin(f.dir, name) }

// list leaves out the lock, and what file systems and file managers put into any folder.
func (f *folder) list() ([]string, error) {
	names, err := f.fs.List(f.dir)
	return slices.DeleteFunc(names, func(name string) bool {
		return name == "LOCK" || name == "lost+found" || strings.HasPrefix(name, ".")
	}), err
}

// isFresh reports whether a store may be created here. Any trace of an earlier one forbids that.
func (f *folder) isFresh() (bool, error) {
	names, err := f.list()
	if err != nil {
		return false, fmt.Errorf("cannot read the store's folder: %w", err)
	}
	if slices.Contains(names, loadingMark) {
		return false, fmt.Errorf("the store in %s is incomplete: %w", f.dir, errHalfLoaded)
	}
	return len(names) == 0 || slices.Contains(names, creatingMark), nil
}

func (f *folder) mark(name string) error {
	file, err := f.fs.OpenReadWrite(f.path(name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close(), syncDir(f.fs, f.dir))
}

func (f *folder) unmark(name string) error {
	if err := f.fs.Remove(f.path(name)); err != nil {
		return err
	}
	return syncDir(f.fs, f.dir)
}

// clear removes all but the marks, one of which must be there to explain a half-cleared folder.
func (f *folder) clear() error {
	names, err := f.list()
	for _, name := range names {
		if name != creatingMark && name != loadingMark {
			err = errors.Join(err, f.fs.Remove(f.path(name)))
		}
	}
	return errors.Join(err, syncDir(f.fs, f.dir))
}

// unreadable tells damage from a lack of permission or another fault of the system.
func (f *folder) unreadable(cause error) error {
	if errors.Is(cause, fs.ErrPermission) || isNoDescriptor(cause) {
		return fmt.Errorf("cannot read the store in %s: %w", f.dir, cause)
	}
	reason, _, _ := strings.Cut(cause.Error(), "\n")
	if errors.Is(cause, pebble.ErrDBDoesNotExist) {
		reason = "the folder has files, but no marker of a manifest"
	}
	return fmt.Errorf("the store in %s is %w (%s); restore a backup, or move the folder away to start empty", f.dir, ErrDamaged, reason)
}
