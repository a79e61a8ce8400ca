package guard

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/rules"
)

// BlockRule is the name under which a blocked client's refusal is audited.
const BlockRule = "block"

// BlockKind is what a block names.
type BlockKind string

// The kinds of block.
const (
	BlockClientID BlockKind = "client_id"
	BlockUsername BlockKind = "username"
	// BlockCertificate names a SHA-256 fingerprint, a subject or a common name.
	BlockCertificate BlockKind = "certificate"
)

// Block keeps a client out until the operator lifts it. It is stored as JSON.
type Block struct {
	Kind  BlockKind `json:"kind"`
	Value string    `json:"value"` // compared whole, with no wildcards
	Note  string    `json:"note,omitempty"`
	Since time.Time `json:"since,omitzero"`
}

type blockKey struct {
	kind  BlockKind
	value string
}

// newBlockKey takes a fingerprint in either case, and with the colons that
// openssl prints.
func newBlockKey(kind BlockKind, value string) blockKey {
	const fingerprintDigits = 64
	if kind == BlockCertificate {
		digits := strings.ToLower(strings.ReplaceAll(value, ":", ""))
		if len(digits) == fingerprintDigits && strings.Trim(digits, "0123456789abcdef") == "" {
			value = digits
		}
	}
	return blockKey{kind, value}
}

// CanonicalValue is the same for all spellings of one block's value.
func (b Block) CanonicalValue() string { return newBlockKey(b.Kind, b.Value).value }

// Blocks is a set of blocks. The zero value is empty, and it is safe for
// concurrent use.
type Blocks struct {
	mu     sync.RWMutex
	blocks map[blockKey]Block
}

// Add puts b in the set, in place of any block on the same value.
func (s *Blocks) Add(b Block) error {
	if !slices.Contains([]BlockKind{BlockClientID, BlockUsername, BlockCertificate}, b.Kind) {
		return fmt.Errorf("cannot block by %q: use %s, %s or %s", b.Kind, BlockClientID, BlockUsername, BlockCertificate)
	}
	if b.Value == "" {
		return errors.New("a block needs a value")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.blocks == nil {
		s.blocks = map[blockKey]Block{}
	}
	s.blocks[newBlockKey(b.Kind, b.Value)] = b
	return nil
}

// Lift removes a block, and reports whether there was one.
func (s *Blocks) Lift(kind BlockKind, value string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := newBlockKey(kind, value)
	_, ok := s.blocks[key]
	delete(s.blocks, key)
	return ok
}

// List gives the blocks by kind and value.
func (s *Blocks) List() []Block {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.SortedFunc(maps.Values(s.blocks), func(a, b Block) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Value, b.Value))
	})
}

// Match finds a block on c.
func (s *Blocks) Match(c rules.Client) (Block, bool) {
	if found := s.Matching(c); len(found) > 0 {
		return found[0], true
	}
	return Block{}, false
}

// Matching returns every block on c.
func (s *Blocks) Matching(c rules.Client) (found []Block) {
	keys := []blockKey{{BlockClientID, c.ID}, {BlockUsername, c.Username}}
	if c.Cert != nil {
		for _, value := range []string{c.Cert.Fingerprint, c.Cert.Subject, c.Cert.CommonName} {
			keys = append(keys, newBlockKey(BlockCertificate, value))
		}
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, key := range keys {
		if b, ok := s.blocks[key]; ok {
			found = append(found, b)
		}
	}
	return found
}
