package blocks

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/internal/gate/guard"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
	"github.com/mqttwall/mqttwall/internal/store"
)

// notePrefix starts the name of each note in the store that is a block.
const notePrefix = "block/"

var errDamaged = errors.New(`is damaged; "mqttwall store drop-damaged-blocks" deletes it`)

// storedBlock is the value of a note, and part of the stored format.
type storedBlock struct {
	guard.Block
	// Bytes has a value that is not UTF-8, which JSON would change.
	Bytes []byte `json:"value_base64,omitempty"`
}

// noteName is a digest, as a value may be longer than a database's keys.
func noteName(b *guard.Block) string {
	return fmt.Sprintf("%s%s/%x", notePrefix, b.Kind, sha256.Sum256([]byte(b.CanonicalValue())))
}

func encode(block guard.Block) ([]byte, error) {
	return json.Marshal(storedBlock{Block: block, Bytes: logging.Unspellable(block.Value)})
}

func decode(note []byte) (guard.Block, error) {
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

// DropDamaged deletes the stored blocks that cannot be read, and tells dropped of each.
func DropDamaged(ctx context.Context, from store.Store, dropped func(name string, note []byte)) error {
	notes, err := from.Notes(ctx)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(notes)) {
		if _, damage := decode(notes[name]); damage == nil || !strings.HasPrefix(name, notePrefix) {
			continue
		}
		if err := from.SetNote(ctx, name, nil); err != nil {
			return err
		}
		dropped(name, notes[name])
	}
	return nil
}
