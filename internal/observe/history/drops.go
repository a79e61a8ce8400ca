package history

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
)

// drops counts the messages that were dropped, have expired or became dead letters.
type drops struct {
	tally
	last time.Time
}

func isDrop(r *audit.Record) bool {
	switch r.Rule {
	case "session.expiry": // counts sessions; their messages follow as session.ended
		return false
	case "dead_letters.limit", "budget.dead_letters": // counted when they became dead letters
		return false
	}
	return r.Event == audit.Dropped || r.Event == audit.Expired || r.Event == audit.DeadLetter
}

func (d *drops) report(slot int64) Dropped {
	if d.advance(slot); d.total() == 0 {
		return Dropped{}
	}
	return Dropped{Messages: d.total(), Last: d.last.UTC()}
}
