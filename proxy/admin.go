package proxy

import (
	"context"
	"sync"

	"github.com/mqttwall/mqttwall/internal/admin"
	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/gate/blocks"
	"github.com/mqttwall/mqttwall/internal/observe/metrics"
	"github.com/mqttwall/mqttwall/internal/observe/timeline"
	"github.com/mqttwall/mqttwall/rules"
)

// operations is the server's side of the admin server and the operator's blocks.
type operations struct {
	server    *admin.Server // nil unless the config asks for one
	history   *timeline.Log // nil unless there is a server, and the config allows it
	blocks    *blocks.List
	following sync.WaitGroup
}

// openAdmin comes before startHeld, so that no blocked owner's link connects.
func (s *Server) openAdmin(cfg *config.Config) (err error) {
	revoke := func(match func(rules.Client) bool, why string) int { return s.held.sessions.Revoke(match, why) }
	s.admin.blocks, err = blocks.Load(context.Background(), s.held.store, s.gate, revoke)
	if err != nil || cfg.Admin.Listen == "" {
		return err
	}
	if s.admin.server, err = admin.Open(cfg.Admin, s.audit, s.log); err == nil {
		s.onClose(s.admin.server.Close)
	}
	return err
}

func (s *Server) startAdmin(ctx context.Context) {
	if s.config.Load().Store.Shared() {
		s.admin.following.Go(func() { s.admin.blocks.Follow(ctx, s.log) })
	}
	if s.admin.server == nil {
		return
	}
	s.admin.server.Start(admin.Node{Blocks: s.admin.blocks, Reload: s.ReloadFile, MaxConnections: adminConnections(), Sources: metrics.Sources{
		Config: s.config.Load, Ready: s.Ready, Certificates: s.listeners.Certificates,
		Gate: s.gate, Audit: s.audit, Syslog: s.syslog, Store: s.held.store, Sessions: s.held.sessions, Router: s.router,
		History: s.admin.history, Budgets: s.budgetUse, MemoryWaiting: s.budgets.memory.Traffic.Waiting,
	}})
}

// stopAdmin runs once the context of startAdmin has ended, and without s.mu, which a request to reload may wait for.
func (s *Server) stopAdmin() {
	if s.admin.server != nil {
		s.admin.server.Close()
	}
	s.admin.following.Wait()
}

func (s *Server) noteReload(ok bool) {
	if s.admin.server != nil {
		s.admin.server.Reloaded(ok)
	}
}

// AdminURL returns where this machine reaches the admin server, or "" if the config has none.
func (s *Server) AdminURL() string {
	if s.admin.server == nil {
		return ""
	}
	return s.admin.server.URL()
}
