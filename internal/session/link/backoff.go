package link

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/session/backoff"
)

// redials decides when the link is dialled next.
type redials struct {
	backoff.Backoff

	// Both count what has happened several times in a row.
	evictions, deadLetters int
	pausedUntil            time.Time
}

// skip ends the present wait, which was for an outage and not for an eviction.
func (r *redials) skip() {
	r.Skip()
	r.evictions = 0
}

func (r *redials) paused(now time.Time) bool { return now.Before(r.pausedUntil) }

func (r *redials) nextDial(now time.Time) time.Time {
	if r.paused(now) {
		return r.Next(r.pausedUntil)
	}
	return r.Next(now)
}

// Unpause implements Link.
func (l *Own) Unpause() { l.backoff.pausedUntil = time.Time{} }

// deviceReturned lifts every pause.
func (l *Own) deviceReturned() {
	l.Unpause()
	l.backoff.evictions, l.shed = 0, false
	if l.record.Get().Evicted {
		l.record.Edit().Evicted = false
	}
}
