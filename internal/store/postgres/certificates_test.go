package postgres

import (
	"context"
	"errors"
	"io/fs"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/caddyserver/certmagic"

	"github.com/mqttwall/mqttwall/internal/store/seal"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// observe returns all that a storage says of some names.
func observe(ctx context.Context, storage certmagic.Storage) map[string][]any {
	seen := map[string][]any{}
	for _, name := range []string{"a", "a/b", "a/b/c.key", "a/b_", "a/%", "ab", "missing"} {
		info, statErr := storage.Stat(ctx, name)
		seen[name] = []any{storage.Exists(ctx, name), errors.Is(statErr, fs.ErrNotExist), info.IsTerminal, info.Key}
		if info.IsTerminal || statErr != nil {
			value, err := storage.Load(ctx, name)
			seen[name] = append(seen[name], string(value), errors.Is(err, fs.ErrNotExist), info.Size)
		}
		for _, recursive := range []bool{false, true} {
			if !info.IsTerminal {
				names, err := storage.List(ctx, name, recursive)
				seen[name] = append(seen[name], slices.Sorted(slices.Values(names)), errors.Is(err, fs.ErrNotExist))
			}
		}
	}
	return seen
}

func certificatesActLikeFiles(t *testing.T, options Options) {
	_, writer := join(t, options)
	_, reader := join(t, options)
	ctx, files := t.Context(), &certmagic.FileStorage{Path: t.TempDir()}
	both := func(change func(certmagic.Storage) error) {
		t.Helper()
		testbed.Must(t, errors.Join(change(files), change(writer.Certificates())))
		if got, want := observe(ctx, reader.Certificates()), observe(ctx, files); !reflect.DeepEqual(got, want) {
			t.Fatalf("got  %v\nwant %v", got, want)
		}
	}
	for i, name := range []string{"a/b/c.key", "a/b/d/e", "a/b_", "ab", "ab"} {
		both(func(s certmagic.Storage) error { return s.Store(ctx, name, []byte("PRIVATE KEY"[i:])) })
	}
	if ask[bool](t, options, `SELECT bool_or(position('KEY' IN sealed) > 0 AND position('ATE ' IN sealed) > 0) FROM mqttwall_files`) {
		t.Error("a value is stored in the clear")
	}
	for _, name := range []string{"missing", "a/%", "a/b"} {
		both(func(s certmagic.Storage) error { return s.Delete(ctx, name) })
	}
	exec(t, options, `UPDATE mqttwall_files SET name = 'moved' WHERE name = 'ab'`)
	if _, err := reader.Certificates().Load(ctx, "moved"); !errors.Is(err, seal.ErrCannotOpen) {
		t.Errorf("a value under another name: %v", err)
	}
}

func certificateLocks(t *testing.T, options Options) {
	_, first := join(t, options)
	_, second := join(t, options)
	ctx, a, b := t.Context(), newLocks(first), newLocks(second)
	wantTry := func(l *locks, name string, want bool) {
		t.Helper()
		if got, err := l.TryLock(ctx, name); got != want || err != nil {
			t.Fatalf("TryLock(%s) = %v, %v", name, got, err)
		}
	}
	wantTry(a, "order", true)
	wantTry(a, "order", false)
	wantTry(b, "order", false)
	wantTry(b, "another", true)
	waiting := make(chan error, 1)
	go func() { waiting <- b.Lock(ctx, "order") }()
	testbed.Must(t, a.Unlock(ctx, "order"))
	testbed.Must(t, receive(t, waiting))

	// A holder that fell silent loses the lock, and cannot unlock its successor's.
	exec(t, options, `UPDATE mqttwall_locks SET expires = clock_timestamp()`)
	wantTry(a, "order", true)
	testbed.Must(t, b.Unlock(ctx, "order"))
	wantTry(b, "order", false)

	brief := newLocks(first)
	brief.length = 3 * time.Second
	wantTry(brief, "kept", true)
	const expires = `SELECT expires FROM mqttwall_locks WHERE name = 'kept'`
	before := ask[time.Time](t, options, expires)
	testbed.Eventually(t, "a refresh", func() bool { return ask[time.Time](t, options, expires).After(before) })
}
