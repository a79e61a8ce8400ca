package pki

import (
	"os"
	"slices"
	"sync"
	"sync/atomic"
)

// Watched is a value read from files, which keeps its last good state while the
// files are missing, half written or out of step with each other.
type Watched[T any] struct {
	files []string
	load  func() (*T, error)
	value atomic.Pointer[T]

	mu   sync.Mutex
	seen []os.FileInfo // nil for a missing file
}

// Watch calls load, which reads the files.
func Watch[T any](load func() (*T, error), files ...string) (*Watched[T], error) {
	w := &Watched[T]{files: files, load: load}
	_, err := w.Refresh()
	return w, err
}

// Value returns the last good value.
func (w *Watched[T]) Value() *T { return w.value.Load() }

// Refresh loads again if a file has changed. A failure is returned once for
// each change.
func (w *Watched[T]) Refresh() (changed bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := make([]os.FileInfo, len(w.files))
	for i, file := range w.files {
		now[i], _ = os.Stat(file) // load says what is wrong
	}
	if w.seen != nil && slices.EqualFunc(now, w.seen, unchanged) {
		return false, nil
	}
	w.seen = now
	value, err := w.load()
	if err != nil {
		return false, err
	}
	w.value.Store(value)
	return true, nil
}

func unchanged(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.ModTime().Equal(b.ModTime()) && a.Size() == b.Size() && a.Mode() == b.Mode()
}
