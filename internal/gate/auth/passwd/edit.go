package passwd

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/lockedfile"
)

// Add gives a user a password, and makes the file if need be. It reports whether the user had one before.
func Add(path, name string, password []byte) (replaced bool, err error) {
	switch {
	case name == "" || name != strings.TrimSpace(name) || name[0] == '#' || strings.Contains(name, ":"):
		return false, errors.New("a user name cannot be empty, hold a colon, begin with #, or begin or end with a space")
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return false, errors.New("a user name must be UTF-8 without control characters")
	case len(password) == 0 || bytes.IndexByte(password, 0) >= 0:
		return false, errors.New("a password cannot be empty, or hold a NUL character")
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o640) //nolint:gosec // the service's group may need to read it
	if err != nil {
		return false, err
	}
	if err := file.Close(); err != nil {
		return false, err
	}
	return replaceLine(path, name, name+":"+newHash(password)+"\n")
}

// Remove takes a user out of the file.
func Remove(path, name string) error {
	if _, err := os.Stat(path); err != nil {
		return err
	}
	found, err := replaceLine(path, name, "")
	if err == nil && !found {
		return fmt.Errorf("%s has no user %q", path, name)
	}
	return err
}

func isAnotherKind(text string) bool {
	users := parse(text)
	return len(users.Warnings) > 0 && len(users.usable) == 0
}

// replaceLine writes in place and under a lock. The file so keeps its owner and mode, a container
// that has it mounted sees the change, and edits at the same time lose nothing.
func replaceLine(path, name, replacement string) (found bool, err error) {
	err = lockedfile.Transform(path, func(content []byte) (edited []byte, err error) {
		text, err := decode(content)
		if isAnotherKind(text) {
			return nil, fmt.Errorf("%s is no password file, as none of its lines has a user and a hash", path)
		}
		for line := range strings.Lines(text) {
			if user, _ := splitLine(line); user != name || user == "" {
				edited = append(edited, strings.TrimSuffix(line, "\n")+"\n"...)
			} else {
				edited, replacement, found = append(edited, replacement...), "", true
			}
		}
		if edited = append(edited, replacement...); len(edited) == 0 {
			edited = []byte("# There are no users.\n") // a blank file would be taken for an accident
		}
		return edited, err
	})
	return found, err
}
