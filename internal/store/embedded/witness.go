package embedded

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// lastCommit finds a gap in a store's history. Each commit deletes the key of
// the one before it, so the key before a gap is left over.
func lastCommit(from pebble.Reader) (last uint64, err error) {
	found := 0
	err = scan(from, prefixSpan(commitPrefix), func(key, _ []byte) (err error) {
		found++
		last, err = parseNumber(key[1:])
		return err
	})
	if err == nil && found != 1 {
		err = errors.New("some of its commits are missing")
	}
	return last, err
}

// A witness counts commits outside Pebble, which takes a missing log, a cut
// manifest, or damage in a log's last block for a power cut and opens without a
// word. It is written after a commit is safe and needs no sync of its own: it
// may lag behind the store, but is ahead only if the store has lost something.
type witness struct{ file vfs.File }

// The count is followed by its complement, so that a torn write is noticed.
const witnessSize = 16

func openWitness(f *folder, commits uint64) (*witness, error) {
	file, err := f.fs.OpenReadWrite(f.path(witnessFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	w := &witness{file}
	if err := errors.Join(w.record(commits), file.Sync(), syncDir(f.fs, f.dir)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return w, nil
}

func (w *witness) record(commits uint64) error {
	_, err := w.file.WriteAt(binary.BigEndian.AppendUint64(number(commits), ^commits), 0)
	return err
}

func (w *witness) close() error { return errors.Join(w.file.Sync(), w.file.Close()) }

// readWitness returns zero if the witness is missing or torn.
func readWitness(f *folder) (uint64, error) {
	file, err := f.fs.Open(f.path(witnessFile))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	content, err := io.ReadAll(io.LimitReader(file, witnessSize))
	if err = errors.Join(err, file.Close()); err != nil || len(content) < witnessSize {
		return 0, err
	}
	if commits := binary.BigEndian.Uint64(content); commits == ^binary.BigEndian.Uint64(content[8:]) {
		return commits, nil
	}
	return 0, nil
}
