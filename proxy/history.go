package proxy

import (
	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/observe/timeline"
)

// openHistory comes before startHeld, whose sessions have things to tell from their start.
func (s *Server) openHistory(cfg *config.Config) {
	if cfg.Admin.Listen == "" || cfg.History.MaxBytes == 0 {
		return
	}
	options := timeline.Options{
		Limits: timeline.Limits{MaxAge: cfg.History.MaxAge.Std(), MaxBytes: int64(cfg.History.MaxBytes)},
		Store:  s.held.store.History, Logger: s.log,
		HasRoom: func() bool {
			free := s.held.store.Space().Free
			return free < 0 || free > int64(s.config.Load().Sessions.DiskReserve)
		},
	}
	if cfg.Store.Shared() {
		options.Node = s.held.store.Node()
	}
	s.admin.history = timeline.Start(options)
	s.onClose(s.admin.history.Close)
	s.gate.KeepHistory(s.admin.history)
	s.audit.Observe(s.admin.history.Audited)
}
