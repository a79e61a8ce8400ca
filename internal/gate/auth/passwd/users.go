// Package passwd reads, follows and edits the password files that mosquitto_passwd writes.
package passwd

import (
	"fmt"
	"hash/maphash"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxWarnings keeps a file of another kind from filling the log.
const maxWarnings = 10

// Users is the content of a password file.
type Users struct {
	// Warnings name the lines that let nobody in. They quote nothing, as a line may hold a password.
	Warnings []string

	hashes map[string]*hash // nil for a user whose hash cannot be read
	usable []*hash
	blank  bool // the file has no byte
}

// Read fails only if the file cannot be read. A faulty line locks out its own user alone.
func Read(path string) (*Users, error) {
	content, err := os.ReadFile(path) //nolint:gosec // the operator names it
	if err != nil {
		return nil, err
	}
	text, err := decode(content)
	if err != nil {
		return nil, err
	}
	return parse(text), nil
}

func parse(text string) *Users {
	u, number := &Users{hashes: map[string]*hash{}, blank: text == ""}, 0
	for line := range strings.Lines(text) {
		number++
		if problem := u.add(line); problem != "" && len(u.Warnings) < maxWarnings {
			u.Warnings = append(u.Warnings, fmt.Sprintf("line %d: %s", number, problem))
		}
	}
	return u
}

func decode(content []byte) (string, error) {
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(content))
	return text, err
}

// splitLine returns no name for a comment, nor for a line without a colon.
func splitLine(line string) (name, hash string) {
	name, hash, found := strings.Cut(line, ":")
	if !found || strings.HasPrefix(line, "#") {
		return "", ""
	}
	return strings.TrimSpace(name), strings.TrimSpace(hash)
}

func (u *Users) add(line string) (problem string) {
	name, text := splitLine(line)
	if name == "" {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			return "it is not of the form NAME:HASH"
		}
		return ""
	}
	_, repeated := u.hashes[name]
	h, err := parseHash(text)
	if u.hashes[name] = h; err != nil {
		return err.Error()
	}
	if u.usable = append(u.usable, h); repeated {
		return "it replaces an earlier line for the same user"
	}
	return ""
}

// Len returns how many users there are.
func (u *Users) Len() int { return len(u.hashes) }

var decoySeed = maphash.MakeSeed()

// decoy returns a hash to spend an unknown user's time on. A name always gets the same one, so it
// costs what a real user could, even where the file mixes kinds of hash.
func (u *Users) decoy(name string) *hash {
	if len(u.usable) == 0 {
		return nil
	}
	return u.usable[maphash.String(decoySeed, name)%uint64(len(u.usable))]
}
