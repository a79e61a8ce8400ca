package proxy

import (
	"errors"

	"github.com/mqttwall/mqttwall/internal/gate/auth"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
)

// Reload applies cfg, which must not have been used before. It ends only the connections of
// clients that cfg no longer admits; its rules and limits bind the others from their next packet
// on. Keys that need a restart keep their running values, and are named in needRestart if they
// differ. On an error nothing changes. The outcome is logged too.
func (s *Server) Reload(cfg *Config) (needRestart []string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.phase.Load() == stopped {
		return nil, errNotRunning
	}
	next := cfg.settings
	needRestart = next.KeepRestartKeys(s.config.Load())
	// These two are all that can fail, so they come first.
	methods, err := auth.Open(next.AuthSettings(), s.methods.Load(), s.log)
	if err != nil {
		return nil, s.reloadFailed(err)
	}
	if err := s.listeners.Reload(next); err != nil {
		return nil, s.reloadFailed(err)
	}
	s.config.Store(next)
	s.logLevel.Set(next.Log.Level)
	s.methods.Swap(methods).Close()
	s.router.Update(next.Routing())
	s.gate.Configure(next.GateSettings())
	s.configureBudgets(next)
	s.configureDriver(next)
	s.held.letters.SetLimit(int64(next.Sessions.MaxDeadLetterBytes))
	s.held.sessions.Reload(holdSettings(next))
	s.expelUntrusted()

	s.noteReload(true)
	s.logWarnings(next)
	s.audit.Write(audit.Record{Event: audit.Admin, Action: "reload", Detail: "The config was reloaded."})
	if len(needRestart) > 0 {
		s.log.Warn().Strs("need_restart", needRestart).Msg("config reloaded, but for keys that need a restart")
	} else {
		s.log.Info().Msg("config reloaded")
	}
	return needRestart, nil
}

// ReloadFile is what SIGHUP asks for: it reopens the audit file, for logrotate, and then reloads
// the file that the running config was loaded from.
func (s *Server) ReloadFile() (needRestart []string, err error) {
	if s.phase.Load() == stopped {
		return nil, errNotRunning
	}
	s.audit.Reopen()
	file := s.config.Load().File
	if file == "" {
		return nil, s.reloadFailed(errors.New("the config did not come from a file"))
	}
	cfg, err := LoadConfig(file)
	if err != nil {
		return nil, s.reloadFailed(err)
	}
	return s.Reload(cfg)
}

func (s *Server) reloadFailed(err error) error {
	s.noteReload(false)
	s.log.Error().Err(err).Msg("reload failed; the old config stays")
	return err
}
