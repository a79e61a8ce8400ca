package sharedlink

import (
	"cmp"
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// loginCheck asks the broker about a candidate that mqttwall has not verified itself. It tries a side
// id first, as that answer can serve others with the same login. If the broker turns that away, the
// real client id decides. No link has that id, so a wrong password evicts nothing.
type loginCheck struct {
	// candidate is nil for the stored login, with which the device has resumed during an outage.
	candidate link.Candidate
	conn      outbox.ConnID
	realID    bool
	// cancelled says that only the dial's answer is still awaited.
	cancelled bool
}

// ResumeOffline implements link.Link.
func (*Port) ResumeOffline(link.Candidate) {}

// CheckLogin implements link.Link.
func (p *Port) CheckLogin(c link.Candidate) {
	outage := !p.hub().OutageSince.IsZero()
	switch {
	case p.check != nil:
	case strings.HasPrefix(p.clientID, ClientIDPrefix):
		c.Refuse(link.Refusal{Code: packet.ClientIdentifierNotValid, Cause: notice.ReservedID})
	case c.Vouched() && outage && (c.StartsAnew() || !p.session.Situation().Exists):
		c.Refuse(link.Refusal{Code: packet.ServerUnavailable, Cause: notice.SharedDown})
	case c.Vouched():
		p.verified()
		p.admit(c)
	case outage && p.hub().Trouble != notice.SharedRefused && p.mayResumeOffline(c):
		p.resumeOffline(c)
	default:
		p.ask(c, p.settings.Broker.SkipScreening)
	}
}

func (p *Port) dial(c link.Candidate, realID bool) *outbox.Dial {
	clientID := p.clientID
	if !realID {
		clientID = c.SideID()
	}
	d := &outbox.Dial{OnSide: true, Screening: !realID}
	d.Connect = c.Login().Check(clientID, cmp.Or(time.Duration(c.KeepAlive())*time.Second, p.settings.Broker.LinkKeepAlive), p.settings.Broker)
	d.Client, d.Origin = c.Identity()
	return d
}

func (p *Port) ask(c link.Candidate, realID bool) {
	d := p.dial(c, realID)
	d.Conn = p.out.NextConn()
	p.check = &loginCheck{candidate: c, conn: d.Conn, realID: realID}
	p.out.Do(*d)
}

// FirstLogins is link.Own.FirstLogins for a session on a shared link.
func (p *Port) FirstLogins(c link.Candidate) *link.FirstLogins {
	if p.login == nil || c.Known() || c.Vouched() {
		return nil
	}
	first := &link.FirstLogins{Trial: p.dial(c, true)}
	if !p.settings.Broker.SkipScreening {
		first.Screening = p.dial(c, false)
	}
	return first
}

// CancelLoginCheck implements link.Link.
func (p *Port) CancelLoginCheck() {
	if p.check != nil && p.check.candidate != nil {
		p.check.cancelled = true
	}
}

// LoginChecked answers a Dial that has OnSide set. connack is nil if the broker sent none.
func (p *Port) LoginChecked(answer protocol.Answer, connack *packet.Connack) {
	k := p.check
	if p.check = nil; k == nil || k.cancelled {
		return
	}
	if k.candidate == nil {
		p.rechecked(k, answer)
		return
	}
	switch c, refusal := k.candidate, link.RefusalFor(answer, connack); {
	case answer == protocol.Accepted:
		p.verified()
		p.admit(c)
	case !k.realID && (answer == protocol.Refused || answer == protocol.HungUp):
		p.ask(c, true)
	case answer.Outage() && p.mayResumeOffline(c):
		p.resumeOffline(c)
	default:
		revoked := answer == protocol.Refused && c.Known()
		if c.Refuse(refusal); revoked {
			p.session.LoginRefused()
		}
	}
}

// mayResumeOffline holds only for the stored credentials, and only for OfflineResume from when the broker could last be asked.
func (p *Port) mayResumeOffline(c link.Candidate) bool {
	allowed, since := p.settings.OfflineResume, clock.Earliest(p.hub().OutageSince, p.record.Get().UnverifiedSince)
	return p.session.Situation().Exists && allowed > 0 && !p.clock.Due(clock.After(since, allowed)) && c.Known() && !c.StartsAnew()
}

func (p *Port) resumeOffline(c link.Candidate) {
	if p.record.Get().UnverifiedSince.IsZero() {
		p.record.Edit().UnverifiedSince = p.clock.Now()
	}
	p.out.Note(notice.OfflineResume)
	p.admit(c)
}

// admit looks at the candidate once more, as the session may have changed while the broker was being asked.
func (p *Port) admit(c link.Candidate) {
	switch unsupported := c.Unsupported(p.hub().BrokerProperties); {
	case unsupported != nil:
		c.Refuse(*unsupported)
	case !c.Eligible() || c.StartsAnew() && c.Displace():
		c.StandBack()
	default:
		p.outages = p.hub().Outages // the device announces itself after its CONNACK
		c.Admit(c.StartsAnew())
		p.Follow()
	}
}
