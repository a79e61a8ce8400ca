package gate

import (
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// SkipRepeats is validate.Conn.SkipRepeats for a message that MayPublish or MayReceive has just allowed.
// It returns the size of the frames behind it that may pass as it has, and counts them. There are none
// if anything has to see each message: a rule on payloads, a rate, the audit log, a trace or the learning.
func (p *Peer) SkipRepeats(f *validate.Frame, data []byte) (size int) {
	operation := rules.Receive
	if f.From == validate.FromClient {
		operation = rules.Publish
	}
	if p.observed || p.watched || p.learns() || p.hasRate() || p.settings.Policy.HeedsPayloads(operation) {
		return 0
	}
	frames, size := p.Protocol.SkipRepeats(f, data)
	if frames > 0 {
		p.count(f.From, packet.PUBLISH, frames, size)
	}
	return size
}
