package hold

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
)

// Revoke cuts off the sessions of this node whose owners match: their devices
// and links close, and their credentials are forgotten. It returns how many matched.
func (m *Manager) Revoke(match func(rules.Client) bool, why string) (matched int) {
	m.each(func(a *actor, _ time.Time) {
		if owner, exists := a.machine.Owner(); exists && match(owner) {
			a.revoke(why)
			matched++
		}
	})
	return matched
}

func (a *actor) revoke(why string) {
	if sum := a.machine.Summary(); sum.Paused != "credentials" {
		a.m.opts.Gate.NewLink(sum.Owner).Record(audit.Record{
			Event: audit.Session, Rule: "session.revoked", Detail: sentence(why + "; the stored credentials are forgotten"),
		})
	}
	a.machine.Revoke(time.Now(), why)
}

// Reassign gives a session to another user name and certificate subject.
func (m *Manager) Reassign(ctx context.Context, clientID, username, subject string) error {
	return m.change(ctx, clientID, func(s *session.Session, now time.Time) error {
		s.Reassign(now, username, subject)
		return nil
	})
}

// Release has a session left to the broker once its queues have drained.
func (m *Manager) Release(ctx context.Context, clientID string) error {
	return m.change(ctx, clientID, func(s *session.Session, _ time.Time) error {
		s.Release()
		return nil
	})
}

// Purge ends a session, dropping its backlog. What it owes the broker is still delivered.
func (m *Manager) Purge(ctx context.Context, clientID string) error {
	err := m.change(ctx, clientID, func(s *session.Session, now time.Time) error {
		s.Purge(now)
		return nil
	})
	return m.purgeDamaged(ctx, clientID, err)
}

var (
	// ErrNoDeadLetter means that no dead letter has the id.
	ErrNoDeadLetter = errors.New("no such dead letter")
	// ErrCannotRetry is wrapped with why a dead letter's session cannot take it at present.
	ErrCannotRetry = errors.New("it cannot be retried")
)

// DeadLetter returns one dead letter, or ErrNoDeadLetter.
func (m *Manager) DeadLetter(ctx context.Context, id store.DeadLetterID) (*session.DeadLetter, error) {
	rows, err := m.opts.Store.Read(ctx, id.Session, store.Range{Table: store.DeadLetters, From: id.Key, MaxEntries: 1, MaxBytes: 1})
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 || rows[0].Key != id.Key {
		return nil, ErrNoDeadLetter
	}
	return session.DecodeDeadLetter(rows[0].Value)
}

// Retry queues a dead letter for the broker again, and then deletes it.
func (m *Manager) Retry(ctx context.Context, id store.DeadLetterID) error {
	letter, err := m.DeadLetter(ctx, id)
	if err != nil {
		return err
	}
	err = m.change(ctx, letter.ClientID, func(s *session.Session, now time.Time) error {
		if err := s.Retry(now, letter); err != nil {
			return fmt.Errorf("%w: %w", ErrCannotRetry, err)
		}
		return nil
	})
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("%w: the client has no session; it must connect first", ErrCannotRetry)
	}
	if err != nil {
		return err
	}
	// The message is queued, so a caller that leaves now must not keep the letter alive.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	return m.opts.Store.RemoveDeadLetters(ctx, []store.DeadLetterID{id})
}

// change applies f to a session and waits until the result is stored. A session
// of another node moves here first, which ends its device's connection.
func (m *Manager) change(ctx context.Context, clientID string, f func(*session.Session, time.Time) error) error {
	if m.lookup(clientID) == nil {
		if _, err := m.opts.Store.Peek(ctx, clientID); err != nil {
			return err
		}
	}
	a, err := m.acquire(ctx, clientID, rules.Client{})
	if err != nil {
		return err
	}
	stored := make(chan struct{})
	err = errMoved
	a.do(func(now time.Time) {
		if _, exists := a.machine.Owner(); !exists {
			err = store.ErrNotFound
		} else if err = f(a.machine, now); err == nil {
			a.waiters = append(a.waiters, stored)
		}
	})
	if err != nil {
		return err
	}
	select {
	case <-stored:
	case <-a.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-stored:
		return nil
	default:
		return errMoved
	}
}

var errMoved = errors.New("the session left this node meanwhile; try again")
