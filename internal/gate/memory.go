package gate

import (
	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/validate"
)

// Starved audits that a large packet from one side has to wait for memory.
func (p *Peer) Starved(from validate.Direction) {
	p.Record(audit.Record{
		Event: audit.Denied, Rule: budget.MemoryRule, Action: ActionSlow, From: from.String(),
		Detail: "A large packet waits until the node has memory for it.",
	})
}
