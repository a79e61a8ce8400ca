package embedded

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/mqttwall/mqttwall/internal/store"
)

const (
	// surveyAttempts is how often in a row a survey may fail without getting further.
	surveyAttempts = 5
	surveyPause    = 20 * time.Millisecond
)

// Survey visits the sessions of the store in dir, if there is one, in order of client id and without
// shared links. It writes nothing and takes no lock, so a node may run or start meanwhile. Where that
// node deletes a file that was still to be read, the survey opens the store again and goes on.
func Survey(ctx context.Context, dir string, visit func(store.Session)) error {
	f := &folder{fs: vfs.Default, dir: dir}
	if runtime.GOOS != "windows" { // There, a file that is being read cannot be deleted or renamed.
		f.fs = locklessFS{f.fs}
	}
	switch fresh, err := f.isFresh(); {
	case fresh, errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	last := ""
	for failures := 1; ; failures++ {
		err := surveyAfter(ctx, f, last, func(session store.Session) {
			last, failures = session.ClientID, 1
			visit(session)
		})
		if err == nil || ctx.Err() != nil {
			return err
		}
		if failures == surveyAttempts {
			return fmt.Errorf("cannot read the store in %s: %w", dir, err)
		}
		time.Sleep(surveyPause)
	}
}

func surveyAfter(ctx context.Context, f *folder, after string, visit func(store.Session)) (err error) {
	s := &Store{folder: f, log: &logger{}, memTableSize: Options{}.memTableSize()}
	options := s.readOnlyOptions()
	options.FS = f.fs
	db, err := pebble.Open(f.dir, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	version, err := getNumber(db, versionKey)
	if err != nil {
		return err
	}
	if version < firstFormat || version > formatVersion {
		return fmt.Errorf("it has format %d, and this mqttwall reads format %d", version, formatVersion)
	}
	return s.scanSessions(db, after, func(session store.Session) error {
		if !store.IsLink(session.ClientID) {
			visit(session)
		}
		return ctx.Err()
	})
}

// locklessFS grants a lock without taking it.
type locklessFS struct{ vfs.FS }

func (locklessFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }
