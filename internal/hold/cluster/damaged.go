package cluster

import (
	"context"
	"errors"
	"sync"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/store"
)

// DamagedError says that a session's stored state cannot be read.
type DamagedError struct {
	Cause error
	Claim store.Claim
}

func (e DamagedError) Error() string { return e.Cause.Error() }

// IsDamage reports whether err is a DamagedError.
func IsDamage(err error) bool {
	_, damaged := errors.AsType[DamagedError](err)
	return damaged
}

// Damaged are the sessions that this node has claimed and cannot run. It keeps
// their claims, so that they do not go from node to node.
type Damaged struct {
	store store.Store
	lease *Lease
	audit *audit.Log
	log   zerolog.Logger

	mu   sync.Mutex
	byID map[string]DamagedError
}

func (d *Damaged) setAside(stored store.Session, cause error) error {
	damage := DamagedError{cause, stored.Claim}
	d.mu.Lock()
	d.byID[stored.ClientID] = damage
	d.mu.Unlock()
	d.log.Error().Err(cause).Str("client_id", stored.ClientID).Msg(notice.Damaged.Detail)
	d.audit.Write(audit.Record{Event: audit.Session, Rule: notice.Damaged.Name, ClientID: stored.ClientID, Detail: notice.Sentence(notice.Damaged.Detail)})
	return damage
}

// handOver gives a damaged session to the node whose operator wants to purge it.
func (d *Damaged) handOver(clientID string) {
	d.mu.Lock()
	damage, found := d.byID[clientID]
	d.mu.Unlock()
	if !found {
		return
	}
	ctx, cancel := d.lease.StoreContext(0)
	defer cancel()
	// If this fails, the other node asks again.
	if d.store.Unclaim(ctx, []store.Claim{damage.Claim}) == nil {
		d.forgetClaim(clientID, damage.Claim)
	}
}

// Purge deletes the session that Acquire has refused with damage, queues and all.
func (d *Damaged) Purge(ctx context.Context, clientID string, damage DamagedError) error {
	fenced, err := d.store.Commit(ctx, []store.Write{{Claim: damage.Claim, Remove: true}})
	if err != nil {
		return err
	}
	if len(fenced) > 0 {
		return store.ErrLeaseLost
	}
	d.forgetClaim(clientID, damage.Claim)
	return nil
}

func (d *Damaged) forget(clientID string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.byID, clientID)
}

// forgetClaim leaves a later claim on the same client id alone.
func (d *Damaged) forgetClaim(clientID string, claim store.Claim) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byID[clientID].Claim == claim {
		delete(d.byID, clientID)
	}
}
