package hold

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

var errInjected = errors.New("injected fault")

// call is a point at which a faultyStore can fail or stall.
type call uint8

const (
	beforeCommit call = iota
	afterCommit
	beforeRead
	beforePeek
	beforeRenew
	afterUnclaim
	afterOrphans // when AcquireUnclaimed has claimed something
)

type hook func(ctx context.Context, writes []store.Write) error

// faultyStore is a real store with hooks. With a lease it passes for a shared one.
type faultyStore struct {
	store.Store
	lease  time.Duration
	wanted chan string

	mu    sync.Mutex
	hooks map[call]hook
}

// on sets a hook, or removes it if h is nil.
func (s *faultyStore) on(c call, h hook) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hooks[c] = h
}

func (s *faultyStore) run(ctx context.Context, c call, writes []store.Write) error {
	s.mu.Lock()
	h := s.hooks[c]
	s.mu.Unlock()
	if h == nil {
		return nil
	}
	return h(ctx, writes)
}

// fail makes a call fail until on removes that, and counts the failures.
func (s *faultyStore) fail(c call) *atomic.Int32 {
	failures := new(atomic.Int32)
	s.on(c, func(context.Context, []store.Write) error {
		failures.Add(1)
		return errInjected
	})
	return failures
}

// stall holds calls up until its resume.
type stall struct {
	t       *testing.T
	reached atomic.Bool
	resume  func()
}

func (s *faultyStore) stall(t *testing.T, c call) *stall {
	resumed := make(chan struct{})
	st := &stall{t: t, resume: sync.OnceFunc(func() { close(resumed) })}
	t.Cleanup(st.resume)
	s.on(c, func(ctx context.Context, _ []store.Write) error {
		st.reached.Store(true)
		select {
		case <-resumed:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return st
}

func (st *stall) wait() {
	st.t.Helper()
	testbed.Eventually(st.t, "the call of the store", st.reached.Load)
}

func (s *faultyStore) Commit(ctx context.Context, writes []store.Write) ([]store.SessionID, error) {
	if err := s.run(ctx, beforeCommit, writes); err != nil {
		return nil, err
	}
	fenced, err := s.Store.Commit(ctx, writes)
	return fenced, errors.Join(err, s.run(ctx, afterCommit, writes))
}

func (s *faultyStore) Read(ctx context.Context, id store.SessionID, rows store.Range) ([]store.Entry, error) {
	if err := s.run(ctx, beforeRead, nil); err != nil {
		return nil, err
	}
	return s.Store.Read(ctx, id, rows)
}

func (s *faultyStore) Peek(ctx context.Context, clientID string) (store.Session, error) {
	if err := s.run(ctx, beforePeek, nil); err != nil {
		return store.Session{}, err
	}
	return s.Store.Peek(ctx, clientID)
}

func (s *faultyStore) Renew(ctx context.Context) (time.Duration, error) {
	return s.lease, s.run(ctx, beforeRenew, nil)
}

func (s *faultyStore) Unclaim(ctx context.Context, claims []store.Claim) error {
	return errors.Join(s.Store.Unclaim(ctx, claims), s.run(ctx, afterUnclaim, nil))
}

func (s *faultyStore) AcquireUnclaimed(ctx context.Context, limit int) ([]store.Session, error) {
	sessions, err := s.Store.AcquireUnclaimed(ctx, limit)
	if len(sessions) > 0 {
		err = s.run(ctx, afterOrphans, nil)
	}
	return sessions, err
}

// Node is not the name under which the real store claims, so a test's own claims pass for another node's.
func (*faultyStore) Node() string { return "this node" }

func (s *faultyStore) Wanted() <-chan string { return s.wanted }
