package proxy

import (
	"context"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/hold"
	"github.com/mqttwall/mqttwall/internal/store/open"
	"github.com/mqttwall/mqttwall/rules"
)

// held is the server's side of held sessions.
type held struct {
	store    *open.Opened
	sessions *hold.Manager
}

// openStore comes before the listeners, which keep their certificates in it.
func (s *Server) openStore(cfg *config.Config) (err error) {
	if s.held.store, err = open.Store(context.Background(), cfg, s.log); err != nil {
		return err
	}
	s.onClose(func() {
		if err := s.held.store.Close(); err != nil {
			s.log.Error().Err(err).Msg("the store did not close in good order")
		}
	})
	return nil
}

// startHeld restores the stored sessions, whose links then connect.
func (s *Server) startHeld(cfg *config.Config) (err error) {
	s.held.sessions, err = hold.Start(context.Background(), hold.Options{
		Config: cfg, Store: s.held.store, Sealer: s.held.store.Key, Distrusted: s.distrusts,
		Gate: s.gate, Driver: s.driver, Router: s.router, Audit: s.audit, Logger: s.log,
	})
	return err
}

func (s *Server) distrusts(client rules.Client) bool {
	_, blocked := s.gate.Blocks.Match(client)
	return blocked || s.listeners.IsRevoked(client)
}

// admitHeld reports whether it has held or refused the client; otherwise that is to be relayed.
func (s *Server) admitHeld(ctx context.Context, a *arrival) (taken bool) {
	held, refusal := s.held.sessions.Admit(ctx, &hold.Arrival{
		Conn: a.conn, Peer: a.peer, Connect: &a.connect, Unreadable: !a.readable, Pending: a.pending, Origin: a.origin, Ended: a.done,
	})
	if refusal != nil {
		s.refuse(a, refusal.Code, refusal.Why)
	}
	return held || refusal != nil
}
