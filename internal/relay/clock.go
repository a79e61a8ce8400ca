package relay

import (
	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Deadline returns when Tick is next needed, or zero. Tick may be called earlier.
func (r *Relay) Deadline() (first wire.Instant) {
	for _, at := range [...]wire.Instant{r.answerLimit(), r.slowUntil, r.silenceLimit(), r.pingDue()} {
		if at != 0 && (first == 0 || at < first) {
			first = at
		}
	}
	return first
}

// Tick lets time pass.
func (r *Relay) Tick(now wire.Instant, out *Output) {
	out.now = now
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
	}
	r.finishStep(out)
}

// SetBrokerUnread says whether the broker is left unread until a backlog has drained. Its answer
// to a request may be among what waits, so the time for that starts anew afterwards.
func (r *Relay) SetBrokerUnread(unread bool, now wire.Instant) {
	if r.brokerUnread && !unread && r.request != nil {
		r.answerDue = now.Add(requestTimeout)
	}
	r.brokerUnread = unread
}

func (r *Relay) answerLimit() wire.Instant {
	if r.brokerUnread && r.request != nil {
		return 0
	}
	return r.answerDue
}

func (r *Relay) silenceLimit() wire.Instant {
	if !r.peer.Protocol.Connected() {
		return 0
	}
	return r.silence.Deadline(r.peer.Protocol.KeepAlive())
}

// pingDue is when the broker must hear of a client that is alive, but whose frames were refused,
// are incomplete or are left unread.
func (r *Relay) pingDue() wire.Instant {
	keepAlive := r.peer.Protocol.KeepAlive()
	if keepAlive == 0 || !r.peer.Protocol.Connected() || r.silence.LastHeard() <= r.toldBroker && r.ReadsClient() {
		return 0
	}
	return r.toldBroker.Add(keepAlive)
}
