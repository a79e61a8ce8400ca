package hold

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/store"
)

const (
	// A wave has minWave sessions, or more if there would otherwise be over maxWaves.
	minWave  = 32
	maxWaves = 200
	// waveWait bounds the wait for a wave's slowest session, and again that for a node to take it.
	waveWait = 500 * time.Millisecond
	wavePoll = 2 * time.Millisecond
)

// Stop closes devices and links in good order until ctx ends, and gives the sessions up.
func (m *Manager) Stop(ctx context.Context) {
	m.mu.Lock()
	m.stopping = true
	m.mu.Unlock()
	actors := m.snapshot()
	if m.lease.shared() {
		m.handOverInWaves(ctx, actors, waveWait)
	}
	stopAll(ctx, actors)
	m.dropAll(errStopping.Error())
	m.finishStop()
}

func (m *Manager) finishStop() {
	m.cancel()
	m.workers.Wait()
	for range maxLoads {
		m.loads <- struct{}{}
	}
	for _, a := range m.releases.take() {
		m.unregister(a)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if err := m.opts.Store.Abandon(ctx); err != nil {
		m.opts.Logger.Warn().Err(err).Msg("the sessions could not be handed over; other nodes take them when the lease runs out")
	}
}

func stopAll(ctx context.Context, actors []*actor) {
	for _, a := range actors {
		a.do(a.machine.Stop)
	}
	for _, a := range actors {
		select {
		case <-a.done:
		case <-ctx.Done():
		}
	}
}

// handOverInWaves closes links no faster than other nodes take their sessions, so
// that a link's gap is as long as its wave's move, and not as that of all. It
// leaves the rest to its caller if no node takes them, or half the time is gone.
func (m *Manager) handOverInWaves(ctx context.Context, actors []*actor, wait time.Duration) {
	if deadline, bounded := ctx.Deadline(); bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	size := max(minWave, len(actors)/maxWaves)
	for ; len(actors) > size; actors = actors[size:] {
		closing, cancel := context.WithTimeout(ctx, wait)
		stopAll(closing, actors[:size])
		cancel()
		if !m.awaitTaker(ctx, actors[:size], wait) {
			return
		}
	}
}

// awaitTaker reports whether a session that the wave has released is soon another node's, or over.
func (m *Manager) awaitTaker(ctx context.Context, wave []*actor, wait time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for _, a := range slices.Backward(wave) {
		if !a.finished() {
			continue
		}
		for sleep(ctx, wavePoll) {
			stored, err := m.opts.Store.Peek(ctx, a.clientID)
			if errors.Is(err, store.ErrNotFound) || err == nil && stored.Node != "" && stored.Node != m.opts.Store.Node() {
				return true
			}
		}
		break
	}
	return false
}
