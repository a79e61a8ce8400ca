package sharedlink

import (
	"fmt"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/queue"
)

// A device that has resumed during an outage may have lost its right meanwhile, and the broker never
// sees its login on the link. So that login is checked once the link is back, and nothing is published before.

const recheckEvery = 5 * time.Second

func (p *Port) unverified() bool { return p.login != nil && !p.record.Get().UnverifiedSince.IsZero() }

func (p *Port) verified() {
	if !p.record.Get().UnverifiedSince.IsZero() {
		p.record.Edit().UnverifiedSince = time.Time{}
	}
}

// recheckDeadline is zero unless a check is owed and can be made.
func (p *Port) recheckDeadline() time.Time {
	if !p.unverified() || p.check != nil || p.quiet || p.hub().State != link.Up || p.session.Candidate() != nil || p.session.Situation().Stopping {
		return time.Time{}
	}
	if p.recheckAt.IsZero() {
		return p.clock.Now()
	}
	return p.recheckAt
}

func (p *Port) recheck(realID bool) {
	clientID := p.clientID
	if !realID {
		clientID = fmt.Sprintf("mqttwall%015x", queue.Digest([]byte(clientID), []byte(p.clock.Now().String()))>>4)
	}
	d := outbox.Dial{Conn: p.out.NextConn(), OnSide: true, Screening: !realID}
	d.Connect = p.login.Check(clientID, p.settings.Broker.LinkKeepAlive, p.settings.Broker)
	d.Client, d.Origin = p.session.Owner()
	p.check = &loginCheck{conn: d.Conn, realID: realID}
	p.out.Do(d)
}

func (p *Port) rechecked(k *loginCheck, answer protocol.Answer) {
	switch {
	case !p.unverified():
	case answer == protocol.Accepted:
		p.verified()
	case !k.realID && (answer == protocol.Refused || answer == protocol.HungUp):
		p.recheck(true)
	case answer == protocol.Refused:
		p.session.LoginRefused()
	default:
		p.recheckAt = p.clock.In(recheckEvery)
	}
}
