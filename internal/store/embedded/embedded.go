// Package embedded is the store of a single node, kept by Pebble in one folder.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/wait"
)

var errClosed = errors.New("the store is closed")

// Options are all optional.
type Options struct {
	// FS defaults to the operating system's.
	FS     vfs.FS
	Logger zerolog.Logger
	// Node names this node. It defaults to "local".
	Node string
	// MustExist refuses to create a store.
	MustExist bool
	// OpenFiles is the most descriptors that the store ever has open. It is raised to MinOpenFiles.
	OpenFiles int
	// Memory is what the store may use, in bytes. It sizes the memory tables and the cache. A message
	// is held whole several times over on its way to the disk and back, however little this is.
	Memory int64
}

// Store implements store.Store.
type Store struct {
	folder *folder
	disk   *disk
	db     *pebble.DB
	log    *logger
	node   string
	tables *tableFS
	// memTableSize is in bytes.
	memTableSize int64
	readers      chan struct{}

	// life ends when Close begins. Whoever uses db holds inUse for reading.
	life    context.Context
	endLife context.CancelFunc
	inUse   sync.RWMutex
	closed  func() error

	// turn is held by the one writer, and guards the fields below it.
	turn        chan struct{}
	witness     *witness
	commits     uint64
	lastSession store.SessionID
	lastEpoch   uint64
	// claimedUpTo is an id up to which every session is claimed.
	claimedUpTo store.SessionID

	// claims has the epoch of each claim, in memory only: the folder's lock keeps every other
	// writer out. It is written with turn and claimsMu held, and read with either.
	claimsMu sync.RWMutex
	claims   map[store.SessionID]uint64
	vacated  wait.Signal

	deletions atomic.Int64
	letters   letterTotal
}

var _ store.Store = (*Store)(nil)

// enter keeps the database open until leave.
func (s *Store) enter(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if !s.inUse.TryRLock() {
		return errClosed
	}
	if s.life.Err() != nil {
		s.inUse.RUnlock()
		return errClosed
	}
	return nil
}

func (s *Store) leave() { s.inUse.RUnlock() }

// takeTurn makes the caller the only writer until endTurn.
func (s *Store) takeTurn(ctx context.Context) error { return s.enterThrough(ctx, s.turn) }

// enterThrough takes a place in a semaphore, and enters.
func (s *Store) enterThrough(ctx context.Context, places chan struct{}) error {
	select {
	case places <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	case <-s.life.Done():
		return errClosed
	}
	err := s.enter(ctx)
	if err != nil {
		<-places
	}
	return err
}

func (s *Store) endTurn() {
	s.leave()
	<-s.turn
}

// Space reports as free only what a commit that adds messages may use.
func (s *Store) Space() store.Space { return s.disk.space() }

// Close waits a bounded time: all that was committed is safe either way.
func (s *Store) Close() error { return s.closed() }

func (s *Store) closeOnce() error {
	s.endLife()
	done := make(chan error, 1)
	go func() {
		s.inUse.Lock()
		defer s.inUse.Unlock()
		var flushed error
		if !s.disk.starved() && s.disk.has(commitFloor) {
			flushed = s.db.Flush() // The next start then has no log to recover from.
		}
		s.disk.serving.Store(false)
		done <- errors.Join(flushed, s.db.Close(), s.witness.close(), s.folder.unlock())
	}()
	for waited := 1; ; waited++ {
		select {
		case err := <-done:
			return err
		case <-time.After(time.Second):
		}
		if s.disk.starved() {
			return fmt.Errorf("the store did not close: %w", store.ErrFull)
		}
		if waited == 30 {
			return errors.New("the store did not close within 30 seconds")
		}
	}
}
