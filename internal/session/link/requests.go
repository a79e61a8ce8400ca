package link

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// ServeRequests implements Link.
func (l *Own) ServeRequests() {
	requests := l.session.Requests()
	for r := requests.First(); r != nil && !l.brokerHas(r); r = requests.First() {
		switch {
		case r.Kind == packet.UNSUBSCRIBE:
			r.SettleEach(l.unsubscribe)
		case l.conn == nil || l.conn.outOfRoom || l.clock.Due(r.Deadline):
			r.SettleEach(func(f *protocol.Filter) (packet.Code, bool) { return l.subscribeAlone(r, f) })
		}
		if len(r.Open) > 0 {
			return
		}
		requests.AnswerFirst()
	}
}

// brokerHas reports whether a part of r waits for the broker's answer.
func (l *Own) brokerHas(r *subscription.Request) bool {
	return l.conn != nil && l.conn.exchange != nil && l.conn.exchange.request == r
}

func (l *Own) requestDeadline() time.Time {
	if r := l.session.Requests().First(); r != nil && !l.brokerHas(r) {
		return r.Deadline
	}
	return time.Time{}
}

// unsubscribe answers at once. The broker is told when that is possible.
func (l *Own) unsubscribe(f *protocol.Filter) (code packet.Code, settled bool) {
	if l.session.Subscriptions().Active(f.Filter) == nil {
		code = packet.NoSubscriptionExisted
	}
	l.LeaveFilter(f.Filter)
	return code, true
}

// LeaveFilter implements Link.
func (l *Own) LeaveFilter(filter []byte) {
	if l.session.Subscriptions().Active(filter) == nil && l.suspectFilters.barred(checksum(filter), l.clock.Now()) {
		return // the broker would hang up on the UNSUBSCRIBE too
	}
	if sub := l.session.Subscriptions().Leave(filter); sub != nil && l.conn != nil {
		l.conn.unsynced = append(l.conn.unsynced, sub)
	}
}

// subscribeAlone grants again, without the broker, what the broker has granted
// before. A new filter fails once the request has waited long enough.
func (l *Own) subscribeAlone(r *subscription.Request, f *protocol.Filter) (code packet.Code, settled bool) {
	subs := l.session.Subscriptions()
	switch old := subs.Active(f.Filter); {
	case old != nil:
		sub := subs.Grant(f, r.Properties, min(f.QoS, old.Granted))
		if subs.WantsRetained(f) {
			l.retained.forgetSeen() // they come with the next connection
		}
		if l.conn != nil && !l.conn.outOfRoom {
			l.conn.unsynced = append(l.conn.unsynced, sub)
		}
		return packet.Code(sub.Granted), true
	case l.clock.Due(r.Deadline):
		l.out.NoteTopic(notice.SubscribeWait, f.Filter)
		l.session.FilterTimedOut()
		if f.Sent {
			l.LeaveFilter(f.Filter)
		}
		return packet.UnspecifiedError, true
	}
	return packet.Success, false
}

// beingRequested returns the device's filters that the broker is at work on.
func (c *connection) beingRequested() []protocol.Filter {
	if x := c.exchange; x != nil && x.request != nil {
		return x.request.Open[:x.filters]
	}
	return nil
}

// requestBarrier keeps a device's messages behind the SUBSCRIBE that it sent
// before them, as it may expect their answers through that subscription.
func (c *connection) requestBarrier() uint64 {
	for _, r := range c.link.session.Requests().Waiting() {
		if r.Kind == packet.SUBSCRIBE && (!c.link.brokerHas(r) || c.exchange.filters < len(r.Open)) {
			return r.Barrier
		}
	}
	return queue.NoBarrier
}
