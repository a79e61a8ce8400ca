// Package store defines what held sessions keep, behind one interface with an
// embedded and a shared implementation. Values are opaque to a store.
package store

import (
	"context"
	"errors"
	"time"
)

var (
	// ErrNotFound means that no session has the client id.
	ErrNotFound = errors.New("no such session")
	// ErrFull means that a commit was not tried, because the disk has no room for it.
	ErrFull = errors.New("the store's disk is full")
	// ErrLeaseLost means that this node's lease ran out and all its claims are void.
	ErrLeaseLost = errors.New("this node's lease on its sessions ran out")
)

// SessionID names one life of a session. It is never used again.
type SessionID uint64

// Table is one of a session's ordered maps. Its values are part of the stored format.
type Table uint8

// The tables of a session.
const (
	// State is small and read whole.
	State Table = 1
	// ToDevice and ToBroker are queues, keyed by sequence number and read in ranges.
	ToDevice Table = 2
	ToBroker Table = 3
	// DeadLetters outlive their session.
	DeadLetters Table = 4
)

// Entry is one row of a table. Keys stay below 1<<63.
type Entry struct {
	Key   uint64
	Value []byte
}

// Change puts a row, or deletes it if Value is nil.
type Change struct {
	Table Table
	Key   uint64
	Value []byte
}

// Claim is a node's right to write one session. Every new claim raises the epoch.
type Claim struct {
	Session SessionID
	Epoch   uint64
}

// Session is a session as stored, without its queues.
type Session struct {
	Claim
	ClientID string
	// Node names the node that holds a live claim. It is empty if none does.
	Node string
	// State is in key order, and empty for a session that was just created.
	State []Entry
}

// Write is one session's share of a commit.
type Write struct {
	Claim
	// Changes apply in order, and may name a key more than once.
	Changes []Change
	// Remove deletes the session and all its tables but DeadLetters, after the changes.
	Remove bool
}

// Range selects rows from key From on: at most MaxEntries, and none after the
// one that takes their values to MaxBytes or beyond.
type Range struct {
	Table      Table
	From       uint64
	MaxEntries int
	MaxBytes   int
}

// DeadLetterID names a row of some session's DeadLetters table.
type DeadLetterID struct {
	Session SessionID
	Key     uint64
}

// DeadLetter is a row of some session's DeadLetters table.
type DeadLetter struct {
	DeadLetterID
	Value []byte
}

// DeadLetterSize is a dead letter without its value.
type DeadLetterSize struct {
	DeadLetterID
	Size int64
	// Head is the first HeadBytes of the value. Only the first letter of each session in a page has it.
	Head []byte
}

const (
	// HeadBytes is the most that DeadLetterSize.Head has.
	HeadBytes = 256
	// MaxPageBytes ends a page of dead letters, behind the one that takes their values that far.
	MaxPageBytes = 1 << 20
)

// Space is a store's use of its disk, in bytes.
type Space struct {
	Used int64
	// Free is negative where the store cannot tell.
	Free int64
}

// Store keeps sessions. All methods are safe for concurrent use, and returned
// bytes belong to the caller.
type Store interface {
	Claims

	// Commit applies the writes atomically, and returns once they would survive
	// a power cut. It skips, and returns as fenced, those whose claim is void.
	// After an error the writes may or may not have been applied; repeating them
	// is harmless.
	Commit(ctx context.Context, writes []Write) (fenced []SessionID, err error)
	// Read returns rows of one table in key order.
	Read(ctx context.Context, session SessionID, rows Range) ([]Entry, error)

	// Peek returns a session whichever node runs it, or ErrNotFound.
	Peek(ctx context.Context, clientID string) (Session, error)
	// Sessions pages through all sessions in byte order of client id, starting behind after.
	Sessions(ctx context.Context, after string, limit int) ([]Session, error)

	// DeadLetters pages through all dead letters in id order, starting behind after.
	// A page may be short, and only an empty one is the end.
	DeadLetters(ctx context.Context, after DeadLetterID, limit int) ([]DeadLetter, error)
	// DeadLetterSizes pages in the same way, without the values.
	DeadLetterSizes(ctx context.Context, after DeadLetterID, limit int) ([]DeadLetterSize, error)
	// DeadLetterBytes returns the size of the values of all dead letters. It may take a while.
	DeadLetterBytes(ctx context.Context) (int64, error)
	// RemoveDeadLetters deletes dead letters for good. Unknown ids are ignored.
	RemoveDeadLetters(ctx context.Context, ids []DeadLetterID) error

	// Notes returns the few named values that belong to no session, such as blocks.
	Notes(ctx context.Context) (map[string][]byte, error)
	// SetNote durably puts a note, or deletes it if value is nil.
	SetNote(ctx context.Context, name string, value []byte) error

	// Space is cheap enough to call before every commit.
	Space() Space
	Close() error
}

// Claims gives each session one writer. In the embedded store the only node
// claims whatever it asks for, for as long as it likes.
type Claims interface {
	// Node names this node, as it stands in Session.Node.
	Node() string
	// Acquire claims a client id's session, creating it if there is none. If a
	// live node runs it, Acquire asks that node to hand over and waits until it
	// has, or until its lease has run out.
	Acquire(ctx context.Context, clientID string) (Session, error)
	// AcquireUnclaimed claims up to limit sessions that no live node runs or waits for.
	AcquireUnclaimed(ctx context.Context, limit int) ([]Session, error)
	// Unclaim gives sessions up: each to the node that waits for it, or else to any.
	Unclaim(ctx context.Context, claims []Claim) error
	// Wanted yields the client ids of this node's sessions that another node
	// waits for, again and again until they are unclaimed.
	Wanted() <-chan string
	// Vacated signals that AcquireUnclaimed may have something to claim.
	Vacated() <-chan struct{}
	// Renew extends this node's lease and returns how long it lasts, counted from
	// before the call; zero means for ever. After ErrLeaseLost the next Renew
	// starts a new lease that has no claims.
	Renew(ctx context.Context) (time.Duration, error)
	// Abandon ends this node's lease at once, and with it every claim. The next
	// Renew starts a new lease.
	Abandon(ctx context.Context) error
}
