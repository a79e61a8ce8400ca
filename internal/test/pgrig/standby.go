package pgrig

import (
	"fmt"
	"os"
)

// NewStandby starts an asynchronous standby, which reaches this server at addr.
func (s *Server) NewStandby(addr string, settings ...string) (*Server, error) {
	return newServer(s.password, settings, func(standby *Server) error { return standby.Follow(addr) })
}

// Follow starts a stopped server as a standby, with a fresh copy of the primary at addr.
func (s *Server) Follow(addr string) error {
	if err := os.RemoveAll(s.data()); err != nil {
		return err
	}
	err := s.run("pg_basebackup", "--pgdata", s.data(), "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest",
		"--dbname", fmt.Sprintf("postgres://postgres:%s@%s?sslmode=disable", s.password, addr))
	if err != nil {
		return err
	}
	return s.Start()
}

// RequireStandby has every later commit wait for a standby.
func (s *Server) RequireStandby() error {
	if err := s.Set("synchronous_standby_names", "*"); err != nil {
		return err
	}
	if err := s.await("EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')"); err != nil {
		return err
	}
	// Commits learn of the setting from the checkpointer.
	return s.Exec("CHECKPOINT")
}

// Promote makes a standby a primary.
func (s *Server) Promote() error { return s.Exec("DO $$ BEGIN ASSERT pg_promote(); END $$") }
