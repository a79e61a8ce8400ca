package proxy

import (
	"context"
	"os"

	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/hold"
	"github.com/mqttwall/mqttwall/internal/hold/letters"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/store/open"
	"github.com/mqttwall/mqttwall/rules"
)

// held is the server's side of held sessions.
type held struct {
	store    *open.Opened
	sessions *hold.Manager
	letters  *letters.Keeper
}

// openStore comes before the listeners, which keep their certificates in it.
func (s *Server) openStore(cfg *config.Config) (err error) {
	if s.held.store, err = open.StoreWithin(context.Background(), cfg, s.log, s.budgets.ofStore()); err != nil {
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
	// Reading many sessions makes much garbage, which guideCollector gives back once clients are served.
	if s.ownsProcess && os.Getenv("GOMEMLIMIT") == "" && os.Getenv("GOGC") == "" {
		defer budget.RelaxCollector()()
	}
	s.held.letters = letters.Start(int64(cfg.Sessions.MaxDeadLetterBytes), letters.Options{
		Store: s.held.store, Locks: s.held.store.Locks, Audit: s.audit, Logger: s.log,
	})
	s.onClose(s.held.letters.Stop)
	s.held.sessions, err = hold.Start(context.Background(), holdSettings(cfg), hold.Options{
		Store: s.held.store, Sealer: s.held.store.Key, Distrusted: s.distrusts, Methods: s.methods.Load,
		Gate: s.gate, Driver: s.driver, Router: s.router, Audit: s.audit, Logger: s.log,
		LastFrames: &s.lastFrames, Memory: &s.budgets.memory, Connections: &s.budgets.connections, Letters: s.held.letters,
	})
	return err
}

var afterOutage = map[string]session.AfterOutage{
	"auto": session.ReconnectIfAnnounced, "reconnect": session.ReconnectAll, "stay": session.StayConnected,
}

func holdSettings(cfg *config.Config) hold.Settings {
	c := &cfg.Sessions
	return hold.Settings{
		Lease: cfg.Store.Lease.Std(),
		Mode:  rules.HoldMode(c.Hold), Rules: cfg.Policy.Compiled(),
		ReplayWait: c.ReplayWait.Std(), MaxTotalBytes: int64(c.MaxTotalBytes), DiskReserve: int64(c.DiskReserve),
		MaxPerIdentity: c.MaxPerIdentity, ReconnectsPerSecond: c.ReconnectsPerSecond, ConnectTimeout: cfg.Limits.ConnectTimeout.Std(),
		Session: session.Settings{
			AfterOutage:      afterOutage[c.AfterOutage],
			ReconnectGrace:   c.ReconnectGrace.Std(),
			MaxMessages:      c.MaxMessages,
			MaxBytes:         int64(c.MaxBytes),
			MaxAge:           c.MaxAge.Std(),
			Expiry:           c.Expiry.Std(),
			DropNewest:       c.Overflow == "newest",
			ReplaceOwner:     c.OtherIdentity == "replace",
			MaxInflight:      c.MaxInflight,
			ResendAfter:      c.ResendAfter.Std(),
			OfflineResume:    c.OfflineResume.Std(),
			WillGrace:        c.WillGrace.Std(),
			SubscribeWait:    c.SubscribeWait.Std(),
			MaxSubscriptions: c.MaxSubscriptions,
			MaxDeadLetters:   c.MaxDeadLetters,
			MaxPacketSize:    cfg.Limits.MaxPacketSize.Int(),
		},
	}
}
