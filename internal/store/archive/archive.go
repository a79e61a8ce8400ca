// Package archive moves a store's whole content as a stream of records: from
// one store to another, into a backup, and out of one.
package archive

import (
	"context"
	"errors"
	"fmt"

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

// IsLink reports whether the record is the Session of a shared link.
func (r Record) IsLink() bool { return r.Kind == Session && store.IsLink(r.Name) }

// Source is anything that can list a store's content as of one moment.
type Source interface {
	// Dump calls emit for each record. A Value is valid only during that call.
	// Shared links come before all other records, so that the first one tells a stream's format.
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

// Copy fills the target, reads it back, and finishes it only if it holds
// exactly what the source gave. It calls progress after every record.
func Copy(ctx context.Context, from Source, to Target, progress func(Counts)) (Counts, error) {
	var sent counter
	err := from.Dump(ctx, func(r Record) error {
		sent.add(r)
		progress(sent.Counts)
		return to.Put(ctx, r)
	})
	if err != nil {
		return sent.Counts, err
	}
	stored, err := Count(ctx, to)
	if err != nil {
		return sent.Counts, fmt.Errorf("cannot read the copy back: %w", err)
	}
	if stored != sent.Counts {
		return sent.Counts, fmt.Errorf("the copy (%s) differs from its source (%s)", &stored, &sent.Counts)
	}
	return sent.Counts, to.Finish(ctx)
}
