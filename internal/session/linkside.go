package session

import (
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// linkSide is a Session as its link sees it. It implements link.Session.
type linkSide Session

func (l *linkSide) session() *Session { return (*Session)(l) }

func (l *linkSide) Situation() link.Situation {
	return link.Situation{
		Exists: l.phase.exists(), Ended: l.phase == ended, DeviceConnected: l.phase == connected,
		Stopping: l.session().stopping(), HasWill: l.record.Get().Will != nil, StoreFull: l.storeFull,
	}
}

func (l *linkSide) Owner() (rules.Client, upstream.Origin) {
	r := l.record.Get()
	return r.Client, upstream.Origin{Remote: r.Remote, Local: r.Local, CertName: r.CertName, TLS: r.TLS}
}

func (l *linkSide) Candidate() link.Candidate {
	// One that stands back waits for the link to deliver what is owed, and must not hold it up.
	if l.candidate == nil || l.candidate.standsBack {
		return nil
	}
	return l.candidate
}

func (l *linkSide) ToBroker() *queue.Queue           { return &l.toBroker }
func (l *linkSide) Subscriptions() *subscription.Set { return &l.subscriptions }
func (l *linkSide) Requests() *subscription.Requests { return &l.requests }

func (l *linkSide) Deliver(p *packet.Publish) bool {
	return l.deliver(p, func(soon bool) { l.toDevice.Push(queue.NewMessage(l.clock.Now(), p), soon) })
}

func (l *linkSide) DeliverBody(p *packet.Publish, body queue.Body) (key uint64) {
	l.deliver(p, func(soon bool) {
		key = l.toDevice.NextKey()
		l.toDevice.PushReference(p, body, soon)
	})
	return key
}

// deliver calls store unless the message is dropped, or goes straight to the device.
func (l *linkSide) deliver(p *packet.Publish, store func(soon bool)) bool {
	var dropped *notice.Cause
	switch d := l.device; {
	case l.toDevice.HalfFull() && l.settings.Host.Withholds(l.record.Get().Client, judged(p)):
		// The rules judge a message as it leaves, so that a mistake in them can be mended while it waits.
		// But one that they deny must not push out one that they allow.
		return false
	case p.QoS > 0 && l.settings.DropNewest && l.toDevice.Full():
		dropped = notice.Overflow
	case p.QoS == 0 && d == nil && !p.Retain: // a retained one is state, and waits for the device
		dropped = notice.DeviceAway
	case p.QoS == 0 && d != nil && l.out.MayKeep(len(p.Payload)) && d.bypass(p):
	case p.QoS == 0 && (l.storeFull || l.toDevice.HalfFull()):
		dropped = notice.DeviceBehind
	default:
		store(d != nil && l.out.MayKeep(len(p.Payload)))
	}
	if dropped != nil {
		l.out.NoteTopic(dropped, p.Topic)
	}
	return dropped == nil
}

func (l *linkSide) MayPublish(m *queue.Message) bool {
	if m.Stored().After(l.record.Get().RenamedAt) {
		return true
	}
	allowed := l.settings.Host.MayPublish(l.record.Get().Client, rules.Message{Topic: m.Topic, QoS: m.QoS, Retain: m.Retain, Payload: m.Payload})
	if !allowed {
		l.DeadLetter(m, notice.DeniedToNewName, packet.Success)
	}
	return allowed
}

func (l *linkSide) Redirected(refusal link.Refusal) {
	if d := l.device; d != nil {
		d.goodbye = refusal.Properties
		l.session().closeDevice(refusal.Code, notice.Redirected.Detail)
	}
}

func (l *linkSide) DeadLetter(m *queue.Message, cause *notice.Cause, code packet.Code) {
	l.session().deadLetter(m, cause, code)
}

func (l *linkSide) LoginRefused() {
	l.out.Note(notice.LinkRefused)
	const why = "the broker refuses its credentials"
	s := l.session()
	if !l.record.Get().Moving {
		s.distrust(why)
		return
	}
	// The broker that accepted them may still do so, and the operator may move the session back.
	s.closeDevice(packet.NotAuthorized, why)
	s.record.Edit().RefusedAfterMove = true
	s.setCredentialsAside(true)
}
