package gate

import (
	"bytes"

	"github.com/mqttwall/mqttwall/internal/gate/learn"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// learning is a Peer's part in the summary. While learning is off, only a client with a will or
// without an id has one, since a reload may switch learning on long after its CONNECT.
type learning struct {
	opening learn.Opening // it never changes, so that the registry's readers can use it
	conn    *learn.Conn
}

// ResetLearning starts the summary afresh.
func (g *Gate) ResetLearning() error {
	err := g.Learner.Reset()
	if err == nil && g.settings.Load().Learning.On {
		g.learnConnected()
	}
	return err
}

func (g *Gate) configureLearning(s learn.Settings) {
	if g.Learner.Configure(s) {
		g.learnConnected()
	}
}

// learnConnected covers the clients that are connected already, which may stay silent for long.
func (g *Gate) learnConnected() {
	type login struct {
		client  rules.Client
		opening learn.Opening
	}
	g.registry.mu.Lock()
	logins := make([]login, 0, len(g.registry.live))
	for _, p := range g.registry.live {
		if p.accepted {
			logins = append(logins, login{p.client, p.opening()})
		}
	}
	g.registry.mu.Unlock()
	for i := range logins {
		g.Learner.Connected(&logins[i].client, logins[i].opening)
	}
}

func (p *Peer) opening() learn.Opening {
	if p.learning == nil {
		return learn.Opening{}
	}
	return p.learning.opening
}

// keepOpening comes before Register, so it needs no lock.
func (p *Peer) keepOpening(connect *packet.Connect) {
	o := learn.Opening{NoID: p.client.ID == "", HasWill: connect.Will != nil && isTopic(connect.Will.Topic)}
	if o.HasWill {
		o.WillTopic = string(connect.Will.Topic)
	}
	if o.NoID || o.HasWill {
		p.learning = &learning{opening: o}
	}
}

func (p *Peer) learnLogin() {
	if p.gate.settings.Load().Learning.On {
		p.gate.Learner.Connected(&p.client, p.opening())
	}
}

// learns is false for a link too, which is never accepted.
func (p *Peer) learns() bool { return p.settings.Learning.On && p.accepted }

func (p *Peer) learningConn() *learn.Conn {
	if p.learning == nil {
		p.gate.registry.mu.Lock()
		p.learning = new(learning)
		p.gate.registry.mu.Unlock()
	}
	if p.learning.conn == nil {
		p.learning.conn = p.gate.Learner.Follow(&p.client, p.learning.opening)
	}
	return p.learning.conn
}

// newTopicWork has a client with ever new topics give way to the others; see maxExtraWork.
const newTopicWork = 4 << 10

// isTopic is false for a name with a wildcard, which passes only while it is observed. In a rule it would match other topics.
func isTopic(name []byte) bool {
	return bytes.IndexByte(name, '+') < 0 && bytes.IndexByte(name, '#') < 0
}

func (p *Peer) learnPublish(topic []byte) {
	if isTopic(topic) && p.learningConn().Published(topic) {
		p.addExtraWork(newTopicWork)
	}
}

func (p *Peer) learnDelivery(topic []byte) {
	if isTopic(topic) && p.learningConn().Received(topic) {
		p.addExtraWork(newTopicWork)
	}
}
