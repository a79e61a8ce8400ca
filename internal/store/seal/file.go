package seal

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/mqttwall/mqttwall/internal/durable"
)

// A key file is one line: this label, the secret in hex, and the fingerprint as a checksum.
const (
	fileLabel   = "mqttwall-key-1"
	maxFileSize = 1024
)

// Fingerprint identifies the key and reveals nothing of it.
func (k *Key) Fingerprint() string {
	return hex.EncodeToString(k.derive("fingerprint", 8))
}

// Export returns the content of the key's file, secret included.
func (k *Key) Export() []byte {
	return fmt.Appendf(nil, "%s %x %s\n", fileLabel, k.secret(), k.Fingerprint())
}

// Parse reverses Export.
func Parse(content []byte) (*Key, error) {
	fields := strings.Fields(strings.TrimPrefix(string(content), "\uFEFF"))
	if len(fields) == 0 {
		return nil, errors.New("it is empty")
	}
	if fields[0] != fileLabel {
		return nil, fmt.Errorf("it does not start with %q", fileLabel)
	}
	if len(fields) == 3 {
		if secret, err := hex.DecodeString(fields[1]); err == nil && len(secret) == secretSize {
			if key := keyOf(secret); key.Fingerprint() == fields[2] {
				return key, nil
			}
		}
	}
	return nil, errors.New("it is cut off or altered")
}

// FromEnv stands before the name of an environment variable that takes the place of a key file.
const FromEnv = "$"

// Load reads a key file. If there is none, the error is fs.ErrNotExist.
func Load(path string) (*Key, error) {
	if name, inEnv := strings.CutPrefix(path, FromEnv); inEnv {
		key, err := Parse([]byte(os.Getenv(name)))
		if err != nil {
			return nil, fmt.Errorf(`%s holds no key from "mqttwall store new-key": %w`, path, err)
		}
		return key, nil
	}
	file, err := os.Open(filepath.Clean(path))
	if err != nil {
		return nil, fmt.Errorf("cannot read the key file: %w", err)
	}
	content, err := io.ReadAll(io.LimitReader(file, maxFileSize))
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, fmt.Errorf("cannot read the key file: %w", err)
	}
	key, err := Parse(content)
	if err != nil {
		return nil, fmt.Errorf("the key file %s is damaged: %w; put back a good copy", path, err)
	}
	return key, nil
}

// LoadOrCreate reads a key file, or makes one. Processes that race get the same key.
func LoadOrCreate(path string) (*Key, error) {
	if key, err := Load(path); !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	if err := New().Save(path); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf(`%w, or put a key from "mqttwall store new-key" there`, err)
	}
	return Load(path)
}

// Save makes the key's file, of mode 0600. It never replaces one, but returns fs.ErrExist.
func (k *Key) Save(path string) error {
	if err := durable.Create(path, k.Export()); err != nil {
		return fmt.Errorf("cannot create the key file: %w; set [store] key_file to a path that mqttwall may write", err)
	}
	return nil
}
