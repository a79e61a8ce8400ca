// Package proxy is the mqttwall server, for programs that embed it.
package proxy

import (
	"context"
	"errors"
	"io"
	"net/netip"
)

// Options say where a Server writes. The zero value is ready to use.
type Options struct {
	// Log takes the operational log. The default is standard error.
	Log io.Writer
	// Audit takes the audit log unless the config names a file. The default is standard output.
	Audit io.Writer
}

// Address is where a listener is bound.
type Address struct {
	Listener string // its name
	Scheme   string // mqtt, mqtts, ws or wss
	AddrPort netip.AddrPort
}

// Server is one proxy.
type Server struct{}

// New opens the logs and the store, and binds the listeners. Run must follow, and releases them.
func New(*Config, Options) (*Server, error) { return nil, errors.ErrUnsupported }

// Run serves until ctx ends, and then stops within a bounded time.
func (s *Server) Run(context.Context) error { return errors.ErrUnsupported }

// Reload applies cfg, and returns the changed keys that need a restart.
func (s *Server) Reload(*Config) (needRestart []string, err error) { return nil, errors.ErrUnsupported }

// ReloadFile reopens the audit file and reloads the config file, logging the outcome.
func (s *Server) ReloadFile() (needRestart []string, err error) { return nil, errors.ErrUnsupported }

// Addresses returns where the listeners are bound.
func (s *Server) Addresses() []Address { return nil }

// Ready returns why the server cannot serve clients at present, or nil.
func (s *Server) Ready() error { return errors.ErrUnsupported }
