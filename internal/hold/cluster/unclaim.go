package cluster

import (
	"context"
	"sync"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/wait"
)

// unclaimer gives up the claims on finished sessions. Each stays registered until
// the store has heard of that, so that nobody here runs it again under the same claim.
type unclaimer struct {
	wake wait.Signal

	mu     sync.Mutex
	claims []*Claim
}

func (u *unclaimer) add(claims ...*Claim) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.claims = append(u.claims, claims...)
	u.wake.Send()
}

func (u *unclaimer) take() []*Claim {
	u.mu.Lock()
	defer u.mu.Unlock()
	claims := u.claims
	u.claims = nil
	return claims
}

func (u *unclaimer) run(life context.Context, lease *Lease, unregister func(*Claim)) {
	for {
		select {
		case <-life.Done():
			return
		case <-u.wake:
		}
		claims := u.take()
		if err := unclaim(lease, claims); err != nil {
			u.add(claims...)
			wait.For(life, StoreRetry)
			continue
		}
		for _, claim := range claims {
			unregister(claim)
		}
	}
}

func unclaim(lease *Lease, claims []*Claim) error {
	var valid []store.Claim
	for _, claim := range claims {
		if claim.Term.Valid() {
			valid = append(valid, claim.Claim)
		}
	}
	if len(valid) == 0 {
		return nil
	}
	ctx, cancel := lease.StoreContext(0)
	defer cancel()
	return lease.store.Unclaim(ctx, valid)
}
