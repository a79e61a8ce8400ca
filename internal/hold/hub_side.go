package hold

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// A login that the broker has accepted speaks for the same login for acceptedFor.
const (
	acceptedFor = 5 * time.Second
	maxAccepted = 4096
)

// sideSlot is the third of a shared link's places at the broker. Login checks take it one after
// another, in turn with the hub's side connection.
type sideSlot struct {
	hub   *hub
	place chan struct{}
	// waiting counts the login checks. The hub's lock guards it.
	waiting int

	mu       sync.Mutex
	accepted map[[sha256.Size]byte]time.Time
}

func (s *sideSlot) init(h *hub) { s.hub, s.place = h, make(chan struct{}, 1) }

// take returns nil if ctx ends first.
func (s *sideSlot) take(ctx context.Context) (free func()) {
	select {
	case s.place <- struct{}{}:
		return func() { <-s.place }
	case <-ctx.Done():
		return nil
	}
}

func (s *sideSlot) countWaiting(n int) {
	s.hub.do(func(time.Time) {
		s.waiting += n
		s.hub.machine.YieldSide(s.waiting > 0)
	})
}

// check gives l its answer, and leaves no connection open.
func (s *sideSlot) check(ctx context.Context, l *login) {
	up := l.host.policy.router.Named(l.dial.Client.Upstream)
	if l.answer = protocol.NotAsked; up == nil {
		return
	}
	key := seenByBroker(l.dial, up)
	if s.wasAccepted(key) {
		l.answer = protocol.Accepted
		return
	}
	s.countWaiting(+1)
	waiting, cancel := context.WithTimeout(ctx, l.host.policy.loginTimeout())
	free := s.take(waiting)
	cancel()
	switch s.countWaiting(-1); {
	case free == nil && !up.Up():
		l.answer = protocol.Silent // the queue is long because the broker does not answer
	case free == nil:
	case s.wasAccepted(key):
		l.answer = protocol.Accepted
		free()
	default:
		l.connectForClient(ctx, up)
		var goodbye []byte
		if l.answer == protocol.Accepted {
			goodbye = new(packet.Disconnect).Append(nil, l.dial.Connect.Version)
			s.noteAccepted(key)
		}
		l.alsoOnClose(free)
		l.dismiss(goodbye)
	}
}

// seenByBroker sums up all that the broker can judge a login by. A side id is random, and so is nothing to judge by.
func seenByBroker(dial *outbox.Dial, up *upstream.Upstream) [sha256.Size]byte {
	connect := dial.Connect
	if dial.Screening {
		connect.ClientID = nil
	}
	seen := fmt.Appendf(connect.Append(nil), "%t %q", dial.Screening, up.Addresses())
	if origin := dial.Origin; up.PassesOrigin() {
		seen = fmt.Appendf(seen, "%s %s %q %t", origin.Remote.Addr(), origin.Local, origin.CertName, origin.TLS)
	}
	return sha256.Sum256(seen)
}

func (s *sideSlot) wasAccepted(key [sha256.Size]byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.accepted[key]) < acceptedFor
}

func (s *sideSlot) noteAccepted(key [sha256.Size]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.accepted == nil || len(s.accepted) >= maxAccepted {
		s.accepted = map[[sha256.Size]byte]time.Time{}
	}
	s.accepted[key] = time.Now()
}
