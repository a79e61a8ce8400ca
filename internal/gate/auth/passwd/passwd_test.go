package passwd

import (
	"bytes"
	"context"
	"crypto/sha512"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/gate/auth/verdict"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

const password = "pass wörd:$1"

func open(t testing.TB, path string) *File {
	t.Helper()
	f, err := Open(path, zerolog.Nop())
	testbed.Must(t, err)
	return f
}

func try(ctx context.Context, f *File, name, password string) error {
	_, err := f.Check(ctx, &verdict.Attempt{Username: []byte(name), Password: []byte(password)})
	return err
}

func TestEveryHashThatMosquittoWritesIsRead(t *testing.T) {
	t.Parallel()
	f := open(t, "testdata/users")
	if f.state.Load().Len() != 5 || f.state.Load().Warnings != nil {
		t.Fatal(f.state.Load().Len(), f.state.Load().Warnings)
	}
	for name := range f.state.Load().hashes {
		for tried, want := range map[string]error{password: nil, password + "\x00rest": nil, password + "x": errWrongPassword, "": errWrongPassword} {
			if err := try(t.Context(), f, name, tried); !errors.Is(err, want) {
				t.Errorf("%s with %q: %v", name, tried, err)
			}
		}
	}
}

func TestAnUnknownUserCostsTheHashOfARealOne(t *testing.T) {
	t.Parallel()
	f, hashed := open(t, "testdata/users"), map[string]int{}
	for name, h := range f.state.Load().hashes {
		h.derive = func([]byte) []byte { hashed[name]++; return h.digest }
	}
	for i := range 200 {
		if err := try(t.Context(), f, fmt.Sprint("stranger-", i), password); !errors.Is(err, errUnknownUser) {
			t.Fatal("a stranger with a real user's password gets", err)
		}
	}
	if len(hashed) != f.state.Load().Len() {
		t.Error("the hashes that were tried:", hashed)
	}
	clear(hashed)
	for range 20 {
		_ = try(t.Context(), f, "stranger", password)
	}
	if len(hashed) != 1 {
		t.Error("one name must always cost the same:", hashed)
	}
}

func TestAPasswordThatGetsNoTurnIsNotWrong(t *testing.T) {
	t.Parallel()
	f := open(t, "testdata/users")
	testbed.Must(t, f.hashing.Acquire(t.Context(), f.cores))
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if err := try(ctx, f, "old-sha512", password); !errors.Is(err, verdict.ErrUnavailable) {
		t.Error(err)
	}
}

func TestAFaultyLineLocksOutItsOwnUserAlone(t *testing.T) {
	t.Parallel()
	good := newHash([]byte(password))
	for line, want := range map[string]string{
		"bob:hunter2":               "mosquitto_passwd -U",
		"bob:":                      "no hash",
		"hunter2":                   "NAME:HASH",
		"bob:" + good[:len(good)-8]: "cut off",
		"bob:" + strings.Replace(good, "$1000$", "$0$", 1):                            "cut off",
		"bob:" + strings.Replace(good, "$1000$", "$99999999$", 1):                     "too much",
		"bob:$argon2id$v=19$m=9999999,t=1,p=1$AAAAAAAAAAA$" + strings.Repeat("A", 86): "too much",
		"bob:$argon2id$v=19$m=8,t=1,p=0$AAAAAAAAAAA$" + strings.Repeat("A", 86):       "cut off",
	} {
		f := open(t, testbed.WriteFile(t, t.TempDir(), "users", "\uFEFF# users\r\n\r\n ann : "+good+" \r\n"+line))
		said := strings.Join(f.state.Load().Warnings, "; ")
		if !strings.HasPrefix(said, "line 4: ") || !strings.Contains(said, want) || strings.Contains(said, "hunter2") {
			t.Errorf("%s: %s", line, said)
		}
		if try(t.Context(), f, "ann", password) != nil || try(t.Context(), f, "bob", password) == nil || try(t.Context(), f, "bob", "hunter2") == nil {
			t.Errorf("%s: the wrong users get in", line)
		}
	}
}

func TestAHalfWrittenFileRemovesNobody(t *testing.T) {
	t.Parallel()
	dir, line, start := t.TempDir(), "ann:"+newHash([]byte(password)), time.Now()
	f := open(t, testbed.WriteFile(t, dir, "users", line))
	testbed.WriteFile(t, dir, "users", "# half")
	if f.Poll(start) || !f.Has("ann") || !errors.Is(try(t.Context(), f, "ann", password), verdict.ErrUnavailable) {
		t.Error("while the file is half written, ann must be neither in nor out")
	}
	testbed.WriteFile(t, dir, "users", line)
	if f.Poll(start.Add(time.Hour)) || try(t.Context(), f, "ann", password) != nil {
		t.Error("ann must be back")
	}
	testbed.Must(t, os.Remove(f.path))
	if f.Poll(start) || f.Poll(start.Add(time.Hour)) || try(t.Context(), f, "ann", password) != nil {
		t.Error("without the file, ann must stay")
	}
	testbed.Must(t, Remove(testbed.WriteFile(t, dir, "users", line), "ann"))
	if f.Poll(start) || f.Blank() || !f.Poll(start.Add(removalDelay)) || f.Has("ann") || !errors.Is(try(t.Context(), f, "ann", password), errUnknownUser) {
		t.Error("ann must be removed")
	}
}

func TestEditsAtTheSameTimeLoseNothing(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "users")
	var edits sync.WaitGroup
	for i := range 20 {
		edits.Go(func() {
			if _, err := Add(path, fmt.Sprint("user-", i), []byte(password)); err != nil {
				t.Error(err)
			}
		})
	}
	edits.Wait()
	if users := open(t, path).state.Load(); users.Len() != 20 || users.Warnings != nil {
		t.Error(users.Len(), users.Warnings)
	}
}

// BenchmarkRefusal shows that an unknown user costs what a wrong password does.
func BenchmarkRefusal(b *testing.B) {
	f := open(b, testbed.WriteFile(b, b.TempDir(), "users", "known:"+newHash([]byte(password))))
	for _, name := range []string{"known", "unknown"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_ = try(b.Context(), f, name, "a guess")
			}
		})
	}
}

// FuzzParse requires that a line neither changes the users behind it, nor shows in a warning.
func FuzzParse(f *testing.F) {
	sound, err := os.ReadFile("testdata/users")
	testbed.Must(f, err)
	for line := range strings.Lines(string(sound)) {
		f.Add(line)
	}
	last := "\nlast:" + newHash([]byte(password))
	f.Fuzz(func(t *testing.T, line string) {
		users := parse(line + "CANARY" + last)
		if h := users.hashes["last"]; h == nil || !bytes.Equal(h.digest, parse(last).hashes["last"].digest) || strings.Contains(fmt.Sprint(users.Warnings), "CANARY") {
			t.Fatalf("got %v, with the warnings %q", h, users.Warnings)
		}
		if h := parse(line).decoy(""); h != nil && len(h.digest) != sha512.Size {
			t.Fatalf("a digest has %d bytes", len(h.digest))
		}
	})
}
