package proxy

import (
	"context"
	"errors"

	"github.com/mqttwall/mqttwall/internal/wire"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Run serves until ctx ends. It then stops accepting, tells 5.0 clients why they are being
// disconnected, and returns within about the config's stop_timeout. A Server runs once.
func (s *Server) Run(ctx context.Context) error {
	if err := s.start(ctx); err != nil {
		return err
	}
	<-ctx.Done()
	return s.stop(context.WithoutCancel(ctx))
}

func (s *Server) start(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.phase.CompareAndSwap(created, running) {
		return errors.New("the server has been run before")
	}
	s.revoke()
	s.listeners.Start(ctx)
	for _, a := range s.Addresses() {
		s.log.Info().Str("listener", a.Listener).Stringer("url", a).Msg("listening")
	}
	return nil
}

func (s *Server) stop(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.phase.Store(stopped)
	s.log.Info().Msg("stopping")
	ctx, cancel := context.WithTimeout(ctx, s.config.Load().Limits.StopTimeout.Std())
	defer cancel()

	s.listeners.Close()
	s.arrivals.stop(ctx)
	// Held sessions go first: a stop must not look to them like a kick.
	err := s.stopHeld(ctx)
	for _, live := range s.gate.Clients() {
		live.Kick(packet.ServerShuttingDown, wire.ErrStopped.Error())
	}
	s.driver.Stop(ctx)
	s.log.Info().Msg("stopped")
	s.close()
	return err
}
