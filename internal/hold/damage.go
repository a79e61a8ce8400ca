package hold

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/store"
)

var causeDamaged = &session.Cause{Kind: session.Denied, Name: "session.damaged",
	Detail: "the stored session cannot be read; it is kept as it is until it is restored or purged"}

// damagedError says that a session's stored state cannot be read.
type damagedError struct {
	error
	claim store.Claim
}

func isDamage(err error) bool {
	_, damaged := errors.AsType[damagedError](err)
	return damaged
}

// setAside keeps the claim on a damaged session, so that it does not go from node to node.
func (m *Manager) setAside(stored store.Session, cause error) {
	m.mu.Lock()
	m.damaged[stored.ClientID] = damagedError{cause, stored.Claim}
	m.mu.Unlock()
	m.opts.Logger.Error().Err(cause).Str("client_id", stored.ClientID).Msg(causeDamaged.Detail)
	m.opts.Audit.Write(audit.Record{
		Event: audit.Session, Rule: causeDamaged.Name, ClientID: stored.ClientID, Detail: sentence(causeDamaged.Detail),
	})
}

// firstDamage returns why some session is set aside, or nil.
func (m *Manager) firstDamage() error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if len(m.damaged) == 0 {
		return nil
	}
	return m.damaged[slices.Min(slices.Collect(maps.Keys(m.damaged)))]
}

// releaseDamaged gives a damaged session to the node whose operator wants to purge it.
func (m *Manager) releaseDamaged(clientID string) {
	m.mu.RLock()
	damage, found := m.damaged[clientID]
	m.mu.RUnlock()
	if !found {
		return
	}
	ctx, cancel := m.storeContext(0)
	defer cancel()
	// If this fails, the other node asks again.
	if m.opts.Store.Unclaim(ctx, []store.Claim{damage.claim}) == nil {
		m.forgetDamage(clientID, damage.claim)
	}
}

func (m *Manager) forgetDamage(clientID string, claim store.Claim) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.damaged[clientID].claim == claim {
		delete(m.damaged, clientID)
	}
}

// purgeDamaged deletes the session that acquire has refused with err, queues and
// all. It returns any other err as it is.
func (m *Manager) purgeDamaged(ctx context.Context, clientID string, err error) error {
	damage, damaged := errors.AsType[damagedError](err)
	if !damaged {
		return err
	}
	fenced, err := m.opts.Store.Commit(ctx, []store.Write{{Claim: damage.claim, Remove: true}})
	if err != nil {
		return err
	}
	if len(fenced) > 0 {
		return store.ErrLeaseLost
	}
	m.forgetDamage(clientID, damage.claim)
	return nil
}
