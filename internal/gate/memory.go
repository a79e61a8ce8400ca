package gate

import (
	"errors"

	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/validate"
)

const frameTimeoutRule = "frame_timeout"

// Starved audits that a large packet from one side has to wait for memory.
func (p *Peer) Starved(from validate.Direction) {
	p.Record(audit.Record{
		Event: audit.Denied, Rule: budget.MemoryRule, Action: ActionSlow, From: from.String(),
		Detail: "A large packet waits until the node has memory for it.",
	})
}

// Lost is WhyLost, and audits a connection that was closed for holding memory.
func (p *Peer) Lost(side validate.Direction, cause error) (Party, string) {
	record := audit.Record{Event: audit.Denied, Action: ActionClose, From: side.String()}
	switch {
	case errors.Is(cause, wire.ErrFrameStalled):
		record.Rule, record.Detail = frameTimeoutRule, "The client began a packet, and then sent nothing more."
		p.Record(record)
	case errors.Is(cause, wire.ErrOverBudget):
		record.Rule, record.Detail = budget.MemoryRule, "The client held memory that others waited for, and made almost no progress."
		p.Record(record)
	}
	return WhyLost(side, cause)
}
