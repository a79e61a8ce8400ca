// Package blocks keeps the operator's blocks in the store, gives them to the gate, and cuts off the
// clients and held sessions that a new block names. The gate itself refuses their later connections.
package blocks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/gate/guard"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
)

// The limits on the number of blocks, and on the bytes of a block's value and note.
const (
	MaxBlocks = 10_000
	MaxValue  = 2048
	MaxNote   = 256
)

// pollInterval is how often a node with a shared store looks for the other nodes' blocks.
const pollInterval = 2 * time.Second

var (
	// ErrTooMany means that the list has no room for another block.
	ErrTooMany = fmt.Errorf("there are %d blocks already; lift one, or deny the group with a rule", MaxBlocks)
	// ErrNotFound means that the block to lift is not in the list.
	ErrNotFound = errors.New("no such block")
)

// InvalidError says what is wrong with a block that cannot be added.
type InvalidError string

func (e InvalidError) Error() string { return string(e) }

// Ended counts what a new block has cut off on this node.
type Ended struct {
	Connections int
	Sessions    int
}

// Revoker cuts off held sessions, as hold.Manager.Revoke does.
type Revoker func(match func(rules.Client) bool, why string) (matched int)

// List keeps a gate's blocks in the store. It is safe for concurrent use.
type List struct {
	store  store.Store
	gate   *gate.Gate
	revoke Revoker

	mu    sync.Mutex
	notes map[string][]byte // those that the gate has
}

// Load gives the gate the stored blocks. It calls revoke only for later ones.
func Load(ctx context.Context, from store.Store, g *gate.Gate, revoke Revoker) (*List, error) {
	l := &List{store: from, gate: g, revoke: revoke, notes: map[string][]byte{}}
	if _, err := l.read(ctx); err != nil {
		return nil, fmt.Errorf("cannot read the blocks: %w", err)
	}
	return l, nil
}

// read makes the gate's blocks those of the store. One that is damaged keeps no other from applying.
func (l *List) read(ctx context.Context) (added bool, err error) {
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
			err = fmt.Errorf("%q %w", name, errDamaged)
		}
	}
	return added, err
}

func (l *List) learn(name string, note []byte) error {
	block, err := decode(note)
	if err == nil {
		err = l.gate.Blocks.Add(block)
	}
	if err == nil {
		l.notes[name] = note
	}
	return err
}

func (l *List) forget(name string) {
	block, _ := decode(l.notes[name]) // learn has read it before
	l.gate.Blocks.Lift(block.Kind, block.Value)
	delete(l.notes, name)
}

// enforce revokes before it kicks, since a kick alone would publish a stolen device's will.
func (l *List) enforce(blocks *guard.Blocks) (ended Ended) {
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
func (l *List) Follow(ctx context.Context, log zerolog.Logger) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		err := l.refresh(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn().Err(err).Msg("cannot read the blocks; those known stay in force")
		}
		failing = err != nil
	}
}

func (l *List) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*pollInterval)
	defer cancel()
	l.mu.Lock()
	defer l.mu.Unlock()
	added, err := l.read(ctx)
	if added {
		l.enforce(&l.gate.Blocks)
	}
	return err
}

// Add stores a block and enforces it, in place of any block on the same value.
func (l *List) Add(ctx context.Context, block guard.Block) (ended Ended, err error) {
	var alone guard.Blocks
	if err := alone.Add(block); err != nil {
		return ended, InvalidError(err.Error())
	}
	if len(block.Value) > MaxValue || len(block.Note) > MaxNote {
		return ended, InvalidError(fmt.Sprintf("a block's value may have %d bytes, and its note %d", MaxValue, MaxNote))
	}
	note, err := encode(block)
	if err != nil {
		return ended, err
	}
	name := noteName(&block)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.notes[name] == nil && len(l.notes) >= MaxBlocks {
		return ended, ErrTooMany
	}
	if err := l.store.SetNote(ctx, name, note); err != nil {
		return ended, fmt.Errorf("the block cannot be stored, and is not in force: %w", err)
	}
	if err := l.learn(name, note); err != nil {
		return ended, err
	}
	return l.enforce(&alone), nil
}

// Lift removes the block with the same kind and value.
func (l *List) Lift(ctx context.Context, block guard.Block) error {
	// Another node may have added it a moment ago.
	if err := l.refresh(ctx); err != nil && !errors.Is(err, errDamaged) {
		return err
	}
	name := noteName(&block)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.notes[name] == nil {
		return ErrNotFound
	}
	if err := l.store.SetNote(ctx, name, nil); err != nil {
		return err
	}
	l.forget(name)
	return nil
}
