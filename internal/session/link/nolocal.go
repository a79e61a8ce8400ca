package link

import (
	"slices"

	"github.com/mqttwall/mqttwall/internal/session/echo"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func (c *connection) withholdsEchoes(m match) bool { return c.dialect.withholdsEchoes(m.Subscription) }

// awaitEcho notes a message that is being sent, if the broker will send it back against the device's wish.
func (c *connection) awaitEcho(p *packet.Publish) {
	if !c.dialect.lacks.Has(upstream.NoLocal) {
		return
	}
	ms := c.matching(make(matches, 0, usualMatches), p.Topic)
	if !ms.some(c.withholdsEchoes) {
		return
	}
	// The broker may have missed the first attempt, and an echo too many is better than a message too few.
	if l, digest := c.link, echo.DigestOf(p, c.Version); !p.Dup || !l.echoes.Has(digest) {
		l.echoes.Add(digest, p.QoS, ms.highestQoS(), l.clock.Now())
	}
}

// awaitNoEcho follows a message that the broker has refused.
func (c *connection) awaitNoEcho(m *queue.Message) {
	if echoes := &c.link.echoes; echoes.Len() > 0 {
		echoes.Take(echo.DigestOf(&packet.Publish{Topic: m.Topic, Properties: m.Properties, Payload: m.Payload}, c.Version), min(m.QoS, c.MaxQoS))
	}
}

// withoutEcho returns the filters that a live message is for (MQTT-3.8.3-3). It may overwrite ms.
func (c *connection) withoutEcho(p *packet.Publish, ms matches) (_ matches, isEcho bool) {
	echoes := &c.link.echoes
	if echoes.Len() == 0 || !ms.some(c.withholdsEchoes) || !echoes.Take(echo.DigestOf(p, c.Version), p.QoS) {
		return ms, false
	}
	return slices.DeleteFunc(ms, c.withholdsEchoes), true
}
