package session

import (
	"errors"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// The values of the Retain Handling option.
const (
	replayAlways uint8 = iota
	replayIfNew
	replayNever
)

// exchange is the one SUBSCRIBE or UNSUBSCRIBE that the broker has yet to answer.
type exchange struct {
	kind   packet.Type
	id     packet.ID
	sentAt time.Time
	subs   []*subscription
	// request is the device's, if subs are the first of its open filters.
	request *request
}

// advanceExchange tells the broker first what the session has, then what the device asks for.
func (s *Session) advanceExchange() {
	l := s.link
	for l.exchange == nil && !l.deaf && !s.stopping() && (s.syncNext() || s.requestNext()) {
		s.advanceRequests()
	}
	if l.state == LinkRestoring && (l.deaf || len(s.subscriptions.unsynced) == 0 && (l.exchange == nil || l.exchange.request != nil)) {
		l.state = LinkWaiting
		if l.first {
			l.state = LinkUp
		}
	}
	if s.due(s.replay.settles) {
		s.settleReplay()
	}
}

// syncNext sends the next run of stored filters, and reports whether there was any.
func (s *Session) syncNext() bool {
	subs := &s.subscriptions
	subs.unsynced = slices.DeleteFunc(subs.unsynced, func(sub *subscription) bool { return !subs.current(sub) })
	if len(subs.unsynced) == 0 {
		subs.unsynced = nil
		return false
	}
	run := s.nextRun(len(subs.unsynced), func(i int) *subscription { return subs.unsynced[i] })
	if len(run) == 0 {
		s.notify(causeFilterRefused, subs.unsynced[0].Filter, 1)
		subs.remove(&s.outbox, subs.unsynced[0])
		return true
	}
	subs.unsynced = subs.unsynced[len(run):]
	if run[0].strikes > maxStrikes {
		// This link does without it, and the next tries it again.
		run[0].strikes = maxStrikes
		s.notify(causeFilterRefused, run[0].Filter, 1)
		return true
	}
	s.sendExchange(run, nil, func(i int) uint8 {
		if run[i].ReplayOwed {
			return replayAlways
		}
		return replayNever
	})
	return true
}

// requestNext sends the next run of filters that the device asks for, and reports whether there was any.
func (s *Session) requestNext() bool {
	if len(s.requests) == 0 || len(s.requests[0].open) == 0 {
		return false
	}
	r := s.requests[0]
	run := s.nextRun(len(r.open), func(i int) *subscription { return r.open[i].subscription })
	if len(run) == 0 {
		s.notify(causeTooManyFilters, r.open[0].Filter, 1)
		r.codes[r.open[0].index] = packet.TopicFilterInvalid
		r.open = r.open[1:]
		return true
	}
	for _, w := range r.open[:len(run)] {
		w.sent = true
	}
	s.sendExchange(run, r, func(i int) uint8 {
		// Whether a subscription is new is for the session to say: the broker may have lost it.
		if s.asksReplay(r.open[i]) {
			return replayAlways
		}
		return replayNever
	})
	return true
}

// nextRun returns the first of n filters, as many as share one packet within the broker's limits.
func (s *Session) nextRun(n int, at func(int) *subscription) []*subscription {
	const headerSize, perFilter = 5 + 2 + 4, 2 + 1
	first := at(0)
	size := headerSize + len(first.Properties)
	if first.strikes > 0 {
		n = 1
	}
	var run []*subscription
	for i := range tighter(n, s.settings.Broker.MaxFilters) {
		sub := at(i)
		size += perFilter + len(sub.Filter)
		if i > 0 && sub.strikes > 0 || sub.Leaving != first.Leaving || !slices.Equal(sub.Properties, first.Properties) || !s.link.fits(size) {
			break
		}
		run = append(run, sub)
	}
	return run
}

func (s *Session) sendExchange(run []*subscription, r *request, retainHandling func(int) uint8) {
	l := s.link
	x := &exchange{kind: packet.SUBSCRIBE, id: s.toBroker.nextID(0), sentAt: s.now, subs: run, request: r}
	l.exchange = x
	if run[0].Leaving {
		x.kind = packet.UNSUBSCRIBE
		p := packet.Unsubscribe{ID: x.id}
		for _, sub := range run {
			p.Filters = append(p.Filters, sub.Filter)
		}
		l.out = p.Append(l.out, l.version)
		return
	}
	p := packet.Subscribe{ID: x.id, Properties: run[0].Properties}
	for i, sub := range run {
		p.Subscriptions = append(p.Subscriptions, packet.Subscription{
			Filter: sub.Filter, QoS: min(sub.QoS, l.maxQoS),
			NoLocal: sub.NoLocal, RetainAsPublished: sub.RetainAsPublished, RetainHandling: retainHandling(i),
		})
	}
	l.out = p.Append(l.out, l.version)
}

func (s *Session) exchangeAnswered(kind packet.Type, frame []byte) error {
	l := s.link
	x := l.exchange
	if kind == packet.UNSUBACK {
		var p packet.Unsuback
		if err := p.Parse(frame, l.version); err != nil || x == nil || x.id != p.ID || x.kind != packet.UNSUBSCRIBE {
			return err
		}
		for _, sub := range x.subs {
			s.subscriptions.remove(&s.outbox, sub)
		}
	} else {
		var p packet.Suback
		if err := p.Parse(frame, l.version); err != nil || x == nil || x.id != p.ID || x.kind != packet.SUBSCRIBE {
			return err
		}
		if len(p.Codes) != len(x.subs) {
			return errors.New("a SUBACK with the wrong number of codes")
		}
		s.subscribed(x, p.Codes)
	}
	l.exchange = nil
	s.advanceRequests()
	return nil
}

func (s *Session) subscribed(x *exchange, codes []packet.Code) {
	for i, code := range codes {
		sub := x.subs[i]
		granted := code <= packet.GrantedQoS2
		sub.strikes = min(sub.strikes, 1) // it goes on travelling alone
		switch {
		case x.request != nil && granted:
			w := x.request.open[i]
			old := s.subscriptions.active(sub.Filter)
			sub.asked = s.asksReplay(w) || old != nil && old.asked
			s.grant(x.request, w, packet.QoS(code))
		case x.request != nil:
			x.request.codes[x.request.open[i].index] = max(code, packet.UnspecifiedError)
		case !granted && s.subscriptions.current(sub):
			// It stays, to be tried on the next link: the broker's ACL may change back.
			s.notify(causeFilterRefused, sub.Filter, 1)
		}
		if sub.ReplayOwed {
			s.replay.settles = s.now.Add(replaySettleTime)
		}
	}
	if x.request != nil {
		x.request.open = x.request.open[len(codes):]
	}
}

// blameExchange keeps one filter that the broker hangs up on, or ignores, from blocking the link for ever.
func (s *Session) blameExchange() {
	x := s.link.exchange
	if x == nil || x.request != nil || !s.link.pinged {
		return
	}
	for _, sub := range x.subs {
		if sub.strikes++; sub.Leaving && len(x.subs) == 1 && sub.strikes > maxStrikes {
			s.notify(causeLeaveAbandoned, sub.Filter, 1)
			s.subscriptions.remove(&s.outbox, sub)
		}
	}
}
