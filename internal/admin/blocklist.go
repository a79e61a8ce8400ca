package admin

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/gate/guard"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
)

const (
	maxBlocks     = 10_000
	maxBlockValue = 2048
	maxBlockNote  = 256
	notePrefix    = "block/"
	// blockPoll is how often a node with a shared store looks for the other nodes' blocks.
	blockPoll = 2 * time.Second
)

// storedBlock is the value of a note.
type storedBlock struct {
	guard.Block
	Bytes []byte `json:"value_base64,omitempty"`
}

// noteName is a digest, as a value may be longer than a database's keys.
func noteName(b *guard.Block) string {
	return fmt.Sprintf("%s%s/%x", notePrefix, b.Kind, sha256.Sum256([]byte(b.CanonicalValue())))
}

var errDamagedBlock = errors.New(`is damaged; "mqttwall store drop-damaged-blocks" deletes it`)

func decodeBlock(note []byte) (guard.Block, error) {
	var stored storedBlock
	err := json.Unmarshal(note, &stored)
	if stored.Bytes != nil {
		stored.Value = string(stored.Bytes)
	}
	if err == nil {
		err = new(guard.Blocks).Add(stored.Block)
	}
	return stored.Block, err
}

// DropDamagedBlocks deletes the stored blocks that cannot be read, and tells dropped of each.
func DropDamagedBlocks(ctx context.Context, from store.Store, dropped func(name string, note []byte)) error {
	notes, err := from.Notes(ctx)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(notes)) {
		if _, damage := decodeBlock(notes[name]); damage == nil || !strings.HasPrefix(name, notePrefix) {
			continue
		}
		if err := from.SetNote(ctx, name, nil); err != nil {
			return err
		}
		dropped(name, notes[name])
	}
	return nil
}

// Revoker cuts off held sessions, as hold.Manager.Revoke does.
type Revoker func(match func(rules.Client) bool, why string) (matched int)

// Blocklist keeps a gate's blocks in the store. A node needs it whether or not it serves the API.
type Blocklist struct {
	store  store.Store
	gate   *gate.Gate
	revoke Revoker

	mu    sync.Mutex
	notes map[string][]byte // those that the gate has
}

// LoadBlocks gives the gate the stored blocks. It calls revoke only for later ones.
func LoadBlocks(ctx context.Context, from store.Store, g *gate.Gate, revoke Revoker) (*Blocklist, error) {
	l := &Blocklist{store: from, gate: g, revoke: revoke, notes: map[string][]byte{}}
	if _, err := l.read(ctx); err != nil {
		return nil, fmt.Errorf("cannot read the blocks: %w", err)
	}
	return l, nil
}

// read makes the gate's blocks those of the store. One that is damaged keeps no other from applying.
func (l *Blocklist) read(ctx context.Context) (added bool, err error) {
	stored, err := l.store.Notes(ctx)
	if err != nil {
		return false, err
	}
	for name := range l.notes {
		if stored[name] == nil {
			l.forget(name)
		}
	}
	for name, note := range stored {
		if !strings.HasPrefix(name, notePrefix) || bytes.Equal(note, l.notes[name]) {
			continue
		}
		if l.learn(name, note) == nil {
			added = true
		} else {
			err = fmt.Errorf("%q %w", name, errDamagedBlock)
		}
	}
	return added, err
}

func (l *Blocklist) learn(name string, note []byte) error {
	block, err := decodeBlock(note)
	if err == nil {
		err = l.gate.Blocks.Add(block)
	}
	if err == nil {
		l.notes[name] = note
	}
	return err
}

func (l *Blocklist) forget(name string) {
	block, _ := decodeBlock(l.notes[name]) // learn has read it before
	l.gate.Blocks.Lift(block.Kind, block.Value)
	delete(l.notes, name)
}

// enforce revokes before it kicks, since a kick alone would publish a stolen device's will.
func (l *Blocklist) enforce(blocks *guard.Blocks) (ended api.Blocked) {
	blocked := func(client rules.Client) bool {
		_, found := blocks.Match(client)
		return found
	}
	for _, live := range l.gate.Clients() {
		if blocked(live.Client) {
			ended.Connections++
		}
	}
	ended.Sessions = l.revoke(blocked, "the operator has blocked its owner")
	l.gate.Rejudge()
	return ended
}

// Follow applies the blocks that other nodes add and lift, until ctx ends.
func (l *Blocklist) Follow(ctx context.Context, log zerolog.Logger) {
	failing := false
	every(ctx, blockPoll, func() {
		err := l.refresh(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn().Err(err).Msg("cannot read the blocks; those known stay in force")
		}
		failing = err != nil
	})
}

func (l *Blocklist) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*blockPoll)
	defer cancel()
	l.mu.Lock()
	defer l.mu.Unlock()
	added, err := l.read(ctx)
	if added {
		l.enforce(&l.gate.Blocks)
	}
	return err
}

func (l *Blocklist) add(ctx context.Context, block guard.Block) (ended api.Blocked, err error) {
	var alone guard.Blocks
	if err := alone.Add(block); err != nil {
		return ended, badRequest("%v", err)
	}
	if len(block.Value) > maxBlockValue || len(block.Note) > maxBlockNote {
		return ended, badRequest("a block's value may have %d bytes, and its note %d", maxBlockValue, maxBlockNote)
	}
	note, err := json.Marshal(storedBlock{block, api.Unspellable(block.Value)})
	if err != nil {
		return ended, err
	}
	name := noteName(&block)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.notes[name] == nil && len(l.notes) >= maxBlocks {
		return ended, failure(http.StatusConflict, "there are %d blocks already; lift one, or deny the group with a rule", maxBlocks)
	}
	if err := l.store.SetNote(ctx, name, note); err != nil {
		return ended, fmt.Errorf("the block cannot be stored, and is not in force: %w", err)
	}
	if err := l.learn(name, note); err != nil {
		return ended, err
	}
	return l.enforce(&alone), nil
}

func (l *Blocklist) lift(ctx context.Context, block guard.Block) error {
	// Another node may have added it a moment ago.
	if err := l.refresh(ctx); err != nil && !errors.Is(err, errDamagedBlock) {
		return err
	}
	name := noteName(&block)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.notes[name] == nil {
		return failure(http.StatusNotFound, "no such block")
	}
	if err := l.store.SetNote(ctx, name, nil); err != nil {
		return err
	}
	l.forget(name)
	return nil
}
