package session

import (
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	minBackoff = 100 * time.Millisecond
	maxBackoff = 10 * time.Second
	// A link that lasted steadyAfter starts its back-off afresh.
	steadyAfter = 2 * time.Second

	// A link pauses once it was evicted maxEvictions times in a row, each within evictionSpan.
	maxEvictions = 6
	evictionSpan = time.Minute

	// A message is a dead letter after maxStrikes hang-ups, and maxPoisoned such in a row pause the link.
	maxStrikes  = 3
	maxPoisoned = 3
	poisonPause = 5 * time.Minute
)

// retry is what decides when the link is dialled next.
type retry struct {
	at          time.Time
	backoff     time.Duration
	evictions   int
	poisoned    int
	pausedUntil time.Time
}

func (r *retry) paused(now time.Time) bool {
	return now.Before(r.pausedUntil)
}

func (r *retry) deviceReturned() {
	r.evictions, r.pausedUntil = 0, time.Time{}
}

// backOff sets the next attempt, after a failed dial or the loss of a link.
func (s *Session) backOff(lost *link) {
	r := &s.retry
	if lost != nil && s.now.Sub(lost.since) >= steadyAfter {
		r.backoff = 0
	}
	r.backoff = min(max(2*r.backoff, 2*minBackoff), maxBackoff)
	half := r.backoff / 2
	r.at = s.now.Add(half + time.Duration(s.jitter.Uint64()%uint64(half)))
}

// BrokerIsBack says that other links, lost together with this one, are up again.
// So the loss was no eviction, and there is no need to wait.
func (s *Session) BrokerIsBack() {
	s.retry.evictions = 0
	s.retry.at = time.Time{}
}

// redialDeadline returns when to dial the broker on the session's own account.
func (s *Session) redialDeadline() time.Time {
	if s.link != nil || s.dial != nil || s.candidate != nil || !s.wantsLink() && !s.wantsWipe() {
		return time.Time{}
	}
	at := s.now
	for _, t := range [...]time.Time{s.retry.at, s.retry.pausedUntil} {
		if t.After(at) {
			at = t
		}
	}
	return at
}

func (s *Session) redial() {
	purpose := forLink
	if s.wantsWipe() {
		purpose = forWipe
	}
	s.startDial(purpose, s.login, nil)
}

// redialed takes the outcome of a dial that no candidate waits for.
func (s *Session) redialed(d *dial, outcome outcome, connack *packet.Connack) {
	switch {
	case d.login != s.login || !s.exists || s.stopping():
		if outcome == accepted && d.purpose == forLink {
			s.dismiss(d)
		}
	case outcome == accepted && d.purpose == forWipe:
		// A message may have been queued meanwhile, such as a dead letter's retry.
		s.exists = !s.wantsWipe()
	case outcome == accepted:
		s.openLink(d.conn, connack, false)
	case outcome == refused:
		s.note(causeLinkRefused)
		s.dropLogin(packet.NotAuthorized, "the broker refuses its credentials")
	default:
		s.retry.evictions = 0
		s.backOff(nil)
	}
}

func (s *Session) brokerDisconnected(code packet.Code) {
	s.hangUp(&s.link.peer, "it sent DISCONNECT "+code.String(), true)
	switch code {
	case packet.SessionTakenOver:
		s.linkLost(false, true)
	case packet.ServerShuttingDown, packet.ServerBusy, packet.KeepAliveTimeout, packet.MaximumConnectTime, packet.AdministrativeAction:
		s.linkLost(false, false)
	default:
		s.linkLost(true, false)
	}
}

// linkHungUp takes a close without a reason, which may be a message's fault or an eviction.
func (s *Session) linkHungUp() {
	s.linkLost(true, s.toBroker.oldestSent().IsZero() && s.link.exchange == nil)
}

func (s *Session) linkLost(blame, evicted bool) {
	l := s.link
	s.backOff(l)
	// A candidate's CONNECT under the real id evicts the link by design.
	if s.candidate == nil && !s.now.Before(l.contestedUntil) {
		if blame {
			s.blameFlights()
			s.blameExchange()
		}
		s.countEviction(evicted && s.now.Sub(l.since) < evictionSpan)
	}
	s.forgetLink()
}

func (s *Session) countEviction(evicted bool) {
	if !evicted || s.device != nil {
		s.retry.evictions = 0
		return
	}
	if s.retry.evictions++; s.retry.evictions >= maxEvictions {
		s.record.Evicted = true
		s.outbox.recordChanged = true
		s.note(causeLinkEvicted)
	}
}

// blameFlights counts a hang-up against a message only if the link had answered
// a ping and that message alone was in flight.
func (s *Session) blameFlights() {
	var sent []*flight
	for _, f := range s.toBroker.flights {
		if !f.sentAt.IsZero() {
			f.suspect = true
			sent = append(sent, f)
		}
	}
	if len(sent) != 1 || !s.link.pinged || s.link.exchange != nil || sent[0].message == nil {
		return
	}
	s.strike(sent[0], causeBrokerHungUp, packet.Success)
}

// strike counts a failure against a message, which the last one makes a dead letter.
func (s *Session) strike(f *flight, cause *Cause, code packet.Code) {
	if f.strikes++; f.strikes < maxStrikes {
		return
	}
	s.deadLetter(f.message, cause, code)
	s.toBroker.land(&s.outbox, f)
	s.retry.backoff = 0
	s.backOff(nil)
	if s.retry.poisoned++; s.retry.poisoned >= maxPoisoned {
		s.retry.poisoned, s.retry.pausedUntil = 0, s.now.Add(poisonPause)
		s.note(causeLinkPoisoned)
	}
}
