package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/wait"
)

const (
	// MinWave is how many sessions a stopping node hands over at a time. It takes
	// more if there would otherwise be over maxWaves.
	MinWave  = 32
	maxWaves = 200
	// waveWait bounds the wait for a wave's slowest session, and again that for a node to claim it.
	waveWait = 500 * time.Millisecond
	wavePoll = 2 * time.Millisecond
)

// handOverOnRequest gives sessions to the nodes that ask for them.
func (n *Node[S]) handOverOnRequest() {
	var none S
	for {
		select {
		case <-n.life.Done():
			return
		case clientID := <-n.opts.Store.Wanted():
			if s := n.Sessions.Lookup(clientID); s != none {
				s.HandOver()
			} else {
				n.Damaged.handOver(clientID)
			}
		}
	}
}

// StopSessions closes devices and links in good order until ctx ends, and then at once.
func (n *Node[S]) StopSessions(ctx context.Context) {
	n.Sessions.Close()
	sessions := n.Sessions.All()
	if n.Lease.Shared() {
		n.HandOverInWaves(ctx, sessions, waveWait)
	}
	stopAll(ctx, sessions)
	n.dropAll(ErrStopping.Error())
}

func stopAll[S Session](ctx context.Context, sessions []S) {
	for _, s := range sessions {
		s.Stop()
	}
	for _, s := range sessions {
		select {
		case <-s.Claim().Done():
		case <-ctx.Done():
		}
	}
}

// HandOverInWaves closes links no faster than other nodes claim their sessions, so
// that a link's gap is as long as its wave's move, and not as that of all. It
// leaves the rest to its caller if no node claims them, or half the time is gone.
func (n *Node[S]) HandOverInWaves(ctx context.Context, sessions []S, patience time.Duration) {
	if deadline, bounded := ctx.Deadline(); bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	size := max(MinWave, len(sessions)/maxWaves)
	for ; len(sessions) > size; sessions = sessions[size:] {
		closing, cancel := context.WithTimeout(ctx, patience)
		stopAll(closing, sessions[:size])
		cancel()
		if !n.awaitClaim(ctx, sessions[:size], patience) {
			return
		}
	}
}

// awaitClaim reports whether a finished session of the wave is soon another node's, or over.
func (n *Node[S]) awaitClaim(ctx context.Context, wave []S, patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, s := range slices.Backward(wave) {
		if !s.Finished() {
			continue
		}
		for wait.For(ctx, wavePoll) {
			stored, err := n.opts.Store.Peek(ctx, s.Claim().ClientID)
			if errors.Is(err, store.ErrNotFound) || err == nil && n.claimedElsewhere(stored) {
				return true
			}
		}
		break
	}
	return false
}
