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
	return r.Client, upstream.Origin{Remote: r.Remote, Local: r.Local, CertName: r.CertName}
}

func (l *linkSide) Candidate() link.Candidate {
	if l.candidate == nil {
		return nil
	}
	return l.candidate
}

func (l *linkSide) ToBroker() *queue.Queue           { return &l.toBroker }
func (l *linkSide) Subscriptions() *subscription.Set { return &l.subscriptions }
func (l *linkSide) Requests() *subscription.Requests { return &l.requests }

func (l *linkSide) Deliver(p *packet.Publish) {
	switch d := l.device; {
	case p.QoS > 0 && l.settings.DropNewest && l.toDevice.Full():
		l.out.NoteTopic(notice.Overflow, p.Topic)
	case p.QoS == 0 && d == nil:
		l.out.NoteTopic(notice.DeviceAway, p.Topic)
	case p.QoS == 0 && d.bypass(p):
	case p.QoS == 0 && (l.storeFull || l.toDevice.HalfFull()):
		l.out.NoteTopic(notice.DeviceBehind, p.Topic)
	default:
		l.toDevice.Push(queue.NewMessage(l.clock.Now(), p), d != nil)
	}
}

func (l *linkSide) DeadLetter(m *queue.Message, cause *notice.Cause, code packet.Code) {
	l.session().deadLetter(m, cause, code)
}

func (l *linkSide) LoginRefused() {
	l.out.Note(notice.LinkRefused)
	l.session().distrust("the broker refuses its credentials")
}
