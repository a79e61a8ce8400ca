package gate

import (
	"errors"
	"io"

	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/edge/wsconn"
	"github.com/mqttwall/mqttwall/internal/gate/guard"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/validate"
)

const frameTimeoutRule = "frame_timeout"

// Lost words the cause of a closed connection for Ended, and audits it if the other end was at fault.
func (p *Peer) Lost(side validate.Direction, cause error) (Party, string) {
	record := audit.Record{Event: audit.Denied, Action: ActionClose, From: side.String()}
	switch {
	case errors.Is(cause, wsconn.ErrText):
		return ByWall, p.broke(validate.WebSocketText, side, "")
	case errors.Is(cause, wsconn.ErrBadFrame):
		return ByWall, p.broke(validate.WebSocketFrame, side, "The "+side.String()+" sent an "+cause.Error()+".")
	case errors.Is(cause, wire.ErrFrameStalled):
		record.Rule, record.Detail = frameTimeoutRule, "The client began a packet, and then sent nothing more."
		p.Record(record)
	case errors.Is(cause, wire.ErrOverBudget):
		record.Rule, record.Detail = budget.MemoryRule, "The client held memory that others waited for, and made almost no progress."
		p.Record(record)
	}
	return whyLost(side, cause)
}

// broke is Raise, and counts toward a ban as Next would.
func (p *Peer) broke(check *validate.Check, side validate.Direction, detail string) string {
	why := p.Raise(check, side, detail)
	if side == validate.FromClient {
		p.offend(guard.Violation)
	}
	return why
}

func whyLost(side validate.Direction, cause error) (Party, string) {
	by := ByClient
	if side == validate.FromBroker {
		by = ByBroker
	}
	_, panicked := errors.AsType[*wire.PanicError](cause)
	switch {
	case cause == nil:
		return ByWall, "closed"
	case errors.Is(cause, io.EOF):
		return by, "the " + side.String() + " closed the connection"
	case errors.Is(cause, wire.ErrWriteBlocked):
		return ByWall, "the " + side.String() + " stopped reading for write_timeout"
	case panicked, errors.Is(cause, wire.ErrStopped), errors.Is(cause, wire.ErrFrameStalled), errors.Is(cause, wire.ErrOverBudget):
		return ByWall, cause.Error()
	default:
		return by, "the connection to the " + side.String() + " failed: " + cause.Error()
	}
}
