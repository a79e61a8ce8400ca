package open

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/mqttwall/mqttwall/internal/durable"
	"github.com/mqttwall/mqttwall/internal/store/archive"
)

// withFiles is an embedded store together with the certificate folder beside it.
type withFiles struct {
	store archive.Source
	dir   string
}

func (w withFiles) Dump(ctx context.Context, emit func(archive.Record) error) error {
	if err := w.store.Dump(ctx, emit); err != nil {
		return err
	}
	files := os.DirFS(w.dir)
	return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		var content []byte
		switch {
		case err != nil:
		case name == "locks" && entry.IsDir():
			return fs.SkipDir
		case entry.IsDir():
			return nil
		default:
			content, err = fs.ReadFile(files, name)
		}
		// There may be no folder, and a challenge's file comes and goes.
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("cannot read the certificates in %s: %w", w.dir, err)
		}
		return emit(archive.Record{Kind: archive.File, Name: name, Value: content})
	})
}

// fileTarget keeps certificate files back from an embedded store, and writes them last.
type fileTarget struct {
	archive.Target
	dir   string
	files []archive.Record
}

func (t *fileTarget) Put(ctx context.Context, r archive.Record) error {
	if r.Kind != archive.File {
		return t.Target.Put(ctx, r)
	}
	if _, err := filepath.Localize(r.Name); err != nil {
		return fmt.Errorf("the certificate file %q cannot be put in %s", r.Name, t.dir)
	}
	r.Value = append([]byte{}, r.Value...)
	t.files = append(t.files, r)
	return nil
}

func (t *fileTarget) Dump(ctx context.Context, emit func(archive.Record) error) error {
	if err := t.Target.Dump(ctx, emit); err != nil {
		return err
	}
	for _, file := range t.files {
		if err := emit(file); err != nil {
			return err
		}
	}
	return nil
}

func (t *fileTarget) Finish(ctx context.Context) error {
	for _, file := range t.files {
		if err := durable.Replace(filepath.Join(t.dir, filepath.FromSlash(file.Name)), file.Value); err != nil {
			return fmt.Errorf("cannot write a certificate file: %w", err)
		}
	}
	return t.Target.Finish(ctx)
}
