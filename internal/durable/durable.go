// Package durable writes small private files that appear whole or not at all,
// and that survive a power cut once the call has returned.
package durable

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// Create makes a file of mode 0600. If the name is taken, even by a process
// that races this one, it changes nothing and returns fs.ErrExist.
func Create(path string, content []byte) error {
	return publish(path, writeAll(content), os.Link)
}

// Replace makes or replaces a file of mode 0600.
func Replace(path string, content []byte) error {
	return publish(path, writeAll(content), os.Rename)
}

// Stream is Replace for content that fill writes piece by piece.
func Stream(path string, fill func(io.Writer) error) error {
	return publish(path, fill, os.Rename)
}

func writeAll(content []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	}
}

func publish(path string, fill func(io.Writer) error, name func(draft, path string) error) error {
	dir := filepath.Dir(path)
	if err := makeDir(dir); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*")
	if err != nil {
		// The draft's random name would mean nothing to the reader.
		return &fs.PathError{Op: "create", Path: path, Err: cmp.Or(errors.Unwrap(err), err)}
	}
	err = errors.Join(fill(draft), draft.Sync(), draft.Close())
	if err == nil {
		err = name(draft.Name(), path)
	}
	_ = os.Remove(draft.Name()) // Already gone after a rename.
	// The loser of a race syncs too, as it is about to rely on the winner's file.
	return errors.Join(err, syncDir(dir))
}

func makeDir(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(parent)
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // Folders cannot be synced there.
	}
	folder, err := os.Open(filepath.Clean(dir))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
