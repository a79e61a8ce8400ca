package relay

import (
	"cmp"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Deadline returns when Tick is next needed, or zero. Tick may be called earlier.
func (r *Relay) Deadline() (first wire.Instant) {
	for _, at := range [...]wire.Instant{r.answerLimit(), r.slowUntil, r.silenceLimit(), r.pingDue(), r.request.nextBatchDue()} {
		if at != 0 && (first == 0 || at < first) {
			first = at
		}
	}
	return first
}

// recheck is how soon a side that had something unread is judged again.
const recheck = 100 * time.Millisecond

// Tick lets time pass. A stall of mqttwall is nobody's silence, so no side is overdue while
// unread says that something has come from it, or just after a Tick that is much too late.
func (r *Relay) Tick(now wire.Instant, unread [2]bool, out *Output) {
	out.now = now
	stalled := r.answerLimit().Overslept(now) || r.silenceLimit().Overslept(now)
	for side := range unread {
		if stalled {
			r.excusedUntil[side] = now.Add(wire.StallGrace)
		} else if unread[side] {
			r.excusedUntil[side] = max(r.excusedUntil[side], now.Add(recheck))
		}
	}
	passed := func(at wire.Instant) bool { return at != 0 && at <= now }
	switch {
	case r.ended:
	case passed(r.answerLimit()):
		asked := packet.CONNECT
		if r.request != nil {
			asked = r.request.Kind
		}
		r.Close(packet.ServerUnavailable, gate.ByWall, "the "+asked.String()+" was not answered in time", out)
	case passed(r.silenceLimit()):
		r.Close(packet.KeepAliveTimeout, gate.ByWall, r.peer.Raise(validate.KeepAliveTimeout, client, ""), out)
	default:
		if passed(r.pingDue()) {
			to := out.to(broker)
			to.set(packet.AppendPingreq(to.buffer()))
			r.ownPings++
		}
		if passed(r.slowUntil) {
			r.slowUntil = 0
		}
		if passed(r.request.nextBatchDue()) {
			out.limits = r.upstream.Limits()
			r.continueRequest(nil, nil, out)
		}
	}
	r.finishStep(out)
}

// SetBrokerUnread says whether the broker is left unread for a backlog or a payload test. Its answer
// to a request may be among what waits, so the time for that starts anew afterwards.
func (r *Relay) SetBrokerUnread(unread bool, now wire.Instant) {
	if r.brokerUnread && !unread && r.request != nil && r.request.inFlight > 0 {
		r.answerDue = now.Add(requestTimeout)
	}
	r.brokerUnread = unread
}

func (r *Relay) answerLimit() wire.Instant {
	if r.brokerUnread && r.request != nil {
		return 0
	}
	return r.postponed(r.answerDue, broker)
}

func (r *Relay) postponed(limit wire.Instant, side validate.Direction) wire.Instant {
	if limit == 0 {
		return 0
	}
	return max(limit, r.excusedUntil[side])
}

func (r *Relay) silenceLimit() wire.Instant {
	if !r.peer.Protocol.Connected() {
		return 0
	}
	keepAlive := cmp.Or(time.Duration(r.toldKeepAlive)*time.Second, r.peer.Protocol.KeepAlive())
	return r.postponed(r.silence.Deadline(keepAlive), client)
}

// pingDue is when the broker must hear of a client that is alive, but whose frames were refused,
// are incomplete or are left unread.
func (r *Relay) pingDue() wire.Instant {
	keepAlive := r.peer.Protocol.KeepAlive()
	if keepAlive == 0 || !r.peer.Protocol.Connected() || r.silence.LastHeard() <= r.toldBroker && r.ReadsClient() && !r.unfinished {
		return 0
	}
	return r.toldBroker.Add(keepAlive)
}
