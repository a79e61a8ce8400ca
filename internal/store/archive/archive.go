// Package archive moves a store's whole content as a stream of records: from
// one store to another, into a backup, and out of one.
package archive

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"

	"github.com/mqttwall/mqttwall/internal/store"
)

var (
	// ErrInUse means that a running mqttwall has the store open.
	ErrInUse = errors.New("in use by a running mqttwall")
	// ErrNotEmpty means that a load would mix with what a store already holds.
	ErrNotEmpty = errors.New("not empty")
)

// Kind says which fields of a Record count. Its values are part of the backup format.
type Kind uint8

// The kinds of record.
const (
	// LastSession has in Session the highest id ever given out.
	LastSession Kind = 1
	// Session has Session, and the client id in Name.
	Session Kind = 2
	// Row has Session, Table, Key and Value.
	Row Kind = 3
	// Note has Name and Value.
	Note Kind = 4
	// File is part of the certificate storage: a slash-separated Name, and a Value in the clear.
	File Kind = 5
)

// Record is one item of a store. Claims and leases are not recorded.
type Record struct {
	Kind    Kind
	Session store.SessionID
	Table   store.Table
	Key     uint64
	Name    string
	Value   []byte
}

// Source is anything that can list a store's content as of one moment.
type Source interface {
	// Dump calls emit for each record. A Value is valid only during that call.
	Dump(ctx context.Context, emit func(Record) error) error
}

// Target is an empty store that is being filled. Its Dump lists what was put.
// Nothing counts before Finish, and Close without Finish leaves it empty.
type Target interface {
	Source
	Put(ctx context.Context, record Record) error
	Finish(ctx context.Context) error
	Close() error
}

// Counts sums records up.
type Counts struct {
	Sessions, Messages, DeadLetters, Notes, Files int64
	// Bytes is the size of all values.
	Bytes int64
	// digest covers all content, in any order. It compares only within one process.
	digest uint64
}

var digestSeed = maphash.MakeSeed()

// Add counts one record.
func (c *Counts) Add(r Record) {
	switch {
	case r.Kind == Session:
		c.Sessions++
	case r.Kind == Note:
		c.Notes++
	case r.Kind == File:
		c.Files++
	case r.Table == store.DeadLetters:
		c.DeadLetters++
	case r.Table == store.ToDevice, r.Table == store.ToBroker:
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

func (c *Counts) String() string {
	return fmt.Sprintf("sessions %d, queued messages %d, dead letters %d, notes %d, certificate files %d",
		c.Sessions, c.Messages, c.DeadLetters, c.Notes, c.Files)
}

// Count reads a whole source.
func Count(ctx context.Context, source Source) (Counts, error) {
	var counts Counts
	err := source.Dump(ctx, func(r Record) error {
		counts.Add(r)
		return nil
	})
	return counts, err
}

// Copy fills the target, reads it back, and finishes it only if it holds
// exactly what the source gave. It calls progress after every record.
func Copy(ctx context.Context, from Source, to Target, progress func(Counts)) (Counts, error) {
	var sent Counts
	err := from.Dump(ctx, func(r Record) error {
		sent.Add(r)
		progress(sent)
		return to.Put(ctx, r)
	})
	if err != nil {
		return sent, err
	}
	stored, err := Count(ctx, to)
	if err != nil {
		return sent, fmt.Errorf("cannot read the copy back: %w", err)
	}
	if stored != sent {
		return sent, fmt.Errorf("the copy (%s) differs from its source (%s)", &stored, &sent)
	}
	return sent, to.Finish(ctx)
}
