package proxy

import (
	"context"
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/gate/auth"
	"github.com/mqttwall/mqttwall/rules"
)

// loginPoll is how often the password file and the age of the keys for tokens are looked at.
const loginPoll = 250 * time.Millisecond

// followLogins starts polls that run until ctx ends. The keys have a goroutine of their own, as their server may be slow.
func (s *Server) followLogins(ctx context.Context, polls *sync.WaitGroup) {
	every := func(poll func(*auth.Methods, time.Time)) {
		polls.Go(func() {
			for tick := time.Tick(loginPoll); ctx.Err() == nil; {
				poll(s.methods.Load(), time.Now())
				select {
				case <-tick:
				case <-ctx.Done():
				}
			}
		})
	}
	every(func(m *auth.Methods, now time.Time) { m.PollKeys(ctx, now) })
	every(func(m *auth.Methods, now time.Time) {
		if m.PollUsers(now) {
			s.revoke()
		}
	})
}

// revoke ends the connections and links of clients that are no longer trusted.
func (s *Server) revoke() {
	if s.phase.Load() != running {
		return // start calls it again
	}
	s.expelUntrusted()
	s.held.sessions.Revoke(s.listeners.IsRevoked, "its certificate is revoked")
	s.held.sessions.Revoke(s.methods.Load().LosesLink, "its user is removed from the password file")
}

func (s *Server) expelUntrusted() {
	for _, live := range s.gate.Clients() {
		s.expelIfUntrusted(&live)
	}
}

func (s *Server) expelIfUntrusted(live *gate.Live) {
	switch methods := s.methods.Load(); {
	case s.listeners.IsRevoked(live.Client):
		s.gate.Expel(live, "revoked", "The client's certificate has been revoked.")
	case methods.Removed(live.Client):
		s.gate.Expel(live, auth.RemovedRule, "The client's user has been removed from the password file.")
	case !methods.Admits(live.Client):
		s.gate.Expel(live, auth.UnverifiedRule, "The client has passed none of the methods that its listener now enforces.")
	}
}

func (s *Server) distrusts(owner rules.Client) bool {
	_, blocked := s.gate.Blocks.Match(owner)
	return blocked || s.listeners.IsRevoked(owner) || s.methods.Load().LosesLink(owner)
}
