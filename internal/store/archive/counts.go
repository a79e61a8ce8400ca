package archive

import (
	"context"
	"fmt"
	"hash/maphash"

	"github.com/mqttwall/mqttwall/internal/store"
)

// Counts sums records up. A shared link is not among Sessions, nor are its rows among Messages.
type Counts struct {
	Sessions, Messages, DeadLetters, Notes, Files int64
	// Bytes is the size of all values.
	Bytes int64
	// digest covers all content, in any order. It compares only within one process.
	digest uint64
}

func (c *Counts) String() string {
	return fmt.Sprintf("sessions %d, queued messages %d, dead letters %d, notes %d, certificate files %d",
		c.Sessions, c.Messages, c.DeadLetters, c.Notes, c.Files)
}

// counter makes Counts. It knows a link's rows because a Source lists the link before them.
type counter struct {
	Counts
	links map[store.SessionID]bool
}

var digestSeed = maphash.MakeSeed()

func (c *counter) add(r Record) {
	switch {
	case r.IsLink():
		if c.links == nil {
			c.links = map[store.SessionID]bool{}
		}
		c.links[r.Session] = true
	case r.Kind == Session:
		c.Sessions++
	case r.Kind == Note:
		c.Notes++
	case r.Kind == File:
		c.Files++
	case r.Table == store.DeadLetters:
		c.DeadLetters++
	case (r.Table == store.ToDevice || r.Table == store.ToBroker) && !c.links[r.Session]:
		c.Messages++
	}
	c.Bytes += int64(len(r.Value))
	var hash maphash.Hash
	hash.SetSeed(digestSeed)
	var header [maxHeaderSize]byte
	_, _ = hash.Write(appendHeader(header[:0], r))
	_, _ = hash.WriteString(r.Name)
	_, _ = hash.Write(r.Value)
	c.digest += hash.Sum64()
}

// Count reads a whole source.
func Count(ctx context.Context, source Source) (Counts, error) {
	var seen counter
	err := source.Dump(ctx, func(r Record) error {
		seen.add(r)
		return nil
	})
	return seen.Counts, err
}
