package hold

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mqttwall/mqttwall/internal/hold/cluster"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
)

// Operator shows the sessions of all nodes to the operator, and carries out commands on them.
type Operator struct{ host *host }

// Revoke cuts off the sessions of this node whose owners match: their devices
// and links close, and their credentials are forgotten. It returns how many matched.
func (o Operator) Revoke(match func(rules.Client) bool, why string) (matched int) {
	var summary session.Summary
	for _, a := range o.host.node.Sessions.All() {
		if !a.summarise(&summary) || !match(summary.Owner) {
			continue
		}
		a.do(func(time.Time) {
			if owner, exists := a.machine.Owner(); exists && match(owner) {
				a.revoke(why)
				matched++
			}
		})
	}
	return matched
}

// Reassign gives a session to another user name and certificate subject.
func (o Operator) Reassign(ctx context.Context, clientID, username, subject string) error {
	return o.change(ctx, clientID, func(s *session.Machine, now time.Time) error {
		s.Reassign(now, username, subject)
		return nil
	})
}

// ErrNoUpstream means that no upstream has the name.
var ErrNoUpstream = errors.New("no such upstream")

// Move takes a session to another upstream, with its queues, its subscriptions and its credentials.
// A connected device is disconnected. Moving a session to where it is does nothing.
func (o Operator) Move(ctx context.Context, clientID, upstream string) error {
	if o.host.policy.router.Named(upstream) == nil {
		return ErrNoUpstream
	}
	return o.change(ctx, clientID, func(s *session.Machine, now time.Time) error {
		s.Move(now, session.Upstream{Name: upstream})
		return nil
	})
}

// Release has a session left to the broker once its queues have drained.
func (o Operator) Release(ctx context.Context, clientID string) error {
	return o.change(ctx, clientID, func(s *session.Machine, _ time.Time) error {
		return s.Release()
	})
}

// Purge ends a session, dropping its backlog. What it owes the broker is still delivered.
func (o Operator) Purge(ctx context.Context, clientID string) error {
	err := o.change(ctx, clientID, func(s *session.Machine, now time.Time) error {
		s.Purge(now)
		return nil
	})
	if damage, damaged := errors.AsType[cluster.DamagedError](err); damaged {
		return o.host.node.Damaged.Purge(ctx, clientID, damage)
	}
	return err
}

var (
	// ErrNoDeadLetter means that no dead letter has the id.
	ErrNoDeadLetter = errors.New("no such dead letter")
	// ErrCannotRetry is wrapped with why a dead letter's session cannot take it at present.
	ErrCannotRetry = errors.New("it cannot be retried")
)

// DeadLetter returns one dead letter, or ErrNoDeadLetter.
func (o Operator) DeadLetter(ctx context.Context, id store.DeadLetterID) (*session.DeadLetter, error) {
	rows, err := o.host.Store.Read(ctx, id.Session, store.Range{Table: store.DeadLetters, From: id.Key, MaxEntries: 1, MaxBytes: 1})
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 || rows[0].Key != id.Key {
		return nil, ErrNoDeadLetter
	}
	return session.DecodeDeadLetter(rows[0].Value)
}

// Retry queues a dead letter for the broker again, and then deletes it.
func (o Operator) Retry(ctx context.Context, id store.DeadLetterID) error {
	letter, err := o.DeadLetter(ctx, id)
	if err != nil {
		return err
	}
	err = o.change(ctx, letter.ClientID, func(s *session.Machine, now time.Time) error {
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
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cluster.StoreTimeout)
	defer cancel()
	return o.host.Store.RemoveDeadLetters(ctx, []store.DeadLetterID{id})
}

// change applies f to a session and waits until the result is stored. A session
// of another node moves here first, which ends its device's connection.
func (o Operator) change(ctx context.Context, clientID string, f func(*session.Machine, time.Time) error) error {
	if store.IsLink(clientID) {
		return store.ErrNotFound
	}
	if o.host.node.Sessions.Lookup(clientID) == nil {
		if _, err := o.host.Store.Peek(ctx, clientID); err != nil {
			return err
		}
	}
	a, err := o.host.node.Acquire(ctx, clientID, o.host.builder(nil))
	if err != nil {
		return err
	}
	stored := make(chan struct{})
	err = errMoved
	a.do(func(now time.Time) {
		if _, exists := a.machine.Owner(); !exists {
			err = store.ErrNotFound
		} else if err = f(a.machine, now); err == nil {
			a.reconfigure()
			a.waiters = append(a.waiters, stored)
		}
	})
	if err != nil {
		return err
	}
	select {
	case <-stored:
	case <-a.claim.Done():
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
