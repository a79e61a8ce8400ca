package seal

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func TestOnlyTheSameKeyAndContextOpen(t *testing.T) {
	key, context := New(), []byte("device")
	for _, plain := range []string{"", "password"} {
		sealed := key.Seal([]byte(plain), context)
		if got, err := key.Open(sealed, context); err != nil || string(got) != plain || len(sealed) != len(plain)+Overhead {
			t.Fatalf("%d sealed bytes opened as %q, %v", len(sealed), got, err)
		}
		if bytes.Equal(sealed, key.Seal([]byte(plain), context)) || bytes.Contains(sealed, []byte("password")) {
			t.Error("the sealed value tells its content")
		}
		refused := func(key *Key, sealed, context []byte) {
			t.Helper()
			if _, err := key.Open(sealed, context); !errors.Is(err, ErrCannotOpen) {
				t.Errorf("%x: got %v", sealed, err)
			}
		}
		refused(New(), sealed, context)
		refused(key, sealed, []byte("other"))
		for i := range sealed {
			altered := bytes.Clone(sealed)
			altered[i] ^= 1
			refused(key, altered, context)
			refused(key, sealed[:i], context)
		}
	}
}

// Every later version must read these files.
func TestStoredFormat(t *testing.T) {
	key, err := Load("testdata/v1.key")
	testbed.Must(t, err)
	sealed, err := os.ReadFile("testdata/v1.sealed")
	testbed.Must(t, err)
	if got, err := key.Open(sealed, []byte("context")); string(got) != "plain" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestRacersGetOneKey(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "folder", "store.key")
	if _, err := Load(path); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("got %v", err)
	}
	keys, errs := make([]*Key, 8), make([]error, 8)
	var group sync.WaitGroup
	for i := range keys {
		group.Go(func() { keys[i], errs[i] = LoadOrCreate(path) })
	}
	group.Wait()
	testbed.Must(t, errors.Join(errs...))
	if err := New().Save(path); !errors.Is(err, fs.ErrExist) {
		t.Errorf("saving over a key: %v", err)
	}
	stored, err := Load(path)
	testbed.Must(t, err)
	for _, key := range keys {
		if key.Fingerprint() != stored.Fingerprint() {
			t.Fatal("the keys differ")
		}
	}
	entries, err := os.ReadDir(filepath.Dir(path))
	testbed.Must(t, err)
	info, err := entries[0].Info()
	testbed.Must(t, err)
	if len(entries) != 1 || runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Errorf("the folder holds %v, the first of mode %v", entries, info.Mode())
	}
}

func TestADamagedFileIsNeverReplaced(t *testing.T) {
	good := string(New().Export())
	for content, want := range map[string]string{
		"":                              "it is empty",
		"-----BEGIN PRIVATE KEY-----\n": "does not start with",
		good[:40]:                       "cut off or altered",
		good[:20] + strings.Repeat("0", 20) + good[40:]: "cut off or altered",
	} {
		path := testbed.WriteFile(t, t.TempDir(), "store.key", content)
		_, err := LoadOrCreate(path)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%q: got %v", content, err)
		}
		if after, _ := os.ReadFile(path); string(after) != content {
			t.Errorf("%q was replaced", content)
		}
	}
	if _, err := Parse([]byte("\uFEFF" + strings.TrimSpace(good) + "\r\n")); err != nil {
		t.Errorf("a file saved on Windows: %v", err)
	}
}

func TestFormattingShowsNoSecret(t *testing.T) {
	key := keyOf(bytes.Repeat([]byte{'x'}, secretSize))
	shown := fmt.Sprintf("%v %+v %#v", key, *key, key)
	for _, secret := range []string{"xxxx", "120 120", "0x78, 0x78"} {
		if strings.Contains(shown, secret) {
			t.Errorf("shown: %s", shown)
		}
	}
}
