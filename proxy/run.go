package proxy

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// closeWait is how long a stop waits for peers to close their side. The links are down by
// then, so a device that never does must not hold up the next start.
const closeWait = time.Second

// Run serves until ctx ends. It then stops accepting, tells 5.0 clients why they are being
// disconnected, and returns within about the config's stop_timeout. A Server runs once.
func (s *Server) Run(ctx context.Context) error {
	if err := s.start(ctx); err != nil {
		return err
	}
	var chores sync.WaitGroup
	chores.Go(func() { s.guideCollector(ctx) })
	s.followLogins(ctx, &chores)
	<-ctx.Done()
	chores.Wait()
	s.stopAdmin()
	s.stop(context.WithoutCancel(ctx))
	return nil
}

func (s *Server) start(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.phase.CompareAndSwap(created, running) {
		return errors.New("the server has been run before")
	}
	s.revoke()
	s.listeners.Start(ctx)
	s.startAdmin(ctx)
	for _, a := range s.Addresses() {
		s.log.Info().Str("listener", a.Listener).Stringer("url", a).Msg("listening")
	}
	return nil
}

func (s *Server) stop(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.phase.Store(stopped)
	s.log.Info().Msg("stopping")
	ctx, cancel := context.WithTimeout(ctx, s.config.Load().Limits.StopTimeout.Std())
	defer cancel()

	s.listeners.Close()
	s.arrivals.stop(ctx)
	for _, live := range s.gate.Clients() {
		// To a held session, a stop must not look like a kick.
		if live.Path == gate.Relayed {
			live.Kick(packet.ServerShuttingDown, wire.ErrStopped.Error())
		}
	}
	s.held.sessions.Stop(ctx)
	closing, closed := context.WithTimeout(ctx, closeWait)
	defer closed()
	s.driver.Stop(closing)
	s.log.Info().Msg("stopped")
	s.close()
}
