package hold

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// judge gives a session the policy that the relay applies too.
type judge struct {
	peer *gate.Peer
	// tested is called when a payload test that had to leave the socket loop is done.
	tested func()
}

func (j judge) Publish(m rules.Message) session.Ruling {
	switch j.peer.MayPublish(m) {
	case gate.Allow:
		return session.Permit
	case gate.Refuse:
		return session.Refuse
	}
	return session.Expel
}

func (j judge) Subscribe(sub packet.Subscription, others int) packet.Code {
	return j.peer.JudgeFilter(sub, func(limit int64) bool { return limit <= 0 || int64(others) < limit })
}

func (j judge) ReadyToReceive(m rules.Message) bool { return j.peer.ReadyToReceive(m, j.tested) }

func (j judge) Receive(m rules.Message) bool {
	return j.peer.MayReceive(m)
}

func (a *actor) resumeAfterTest() {
	a.do(func(time.Time) {
		for _, e := range a.endpoints {
			e.awaitsTest = false
		}
	})
}

// MayPublish implements session.Host.
func (a *actor) MayPublish(owner rules.Client, m rules.Message) bool {
	return a.host.Gate.NewLink(owner).MayPublish(m) == gate.Allow
}

// Withholds implements session.Host.
func (a *actor) Withholds(owner rules.Client, m rules.Message) bool {
	return a.host.Gate.NewLink(owner).SurelyWithholds(m)
}
