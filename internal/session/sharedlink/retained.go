package sharedlink

import (
	"cmp"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Retained messages stay with the broker. The side connection subscribes to the filters that want them,
// and unsubscribes in the same breath: what comes with RETAIN 1 in between is the answer.

const (
	// So many filters share a SUBSCRIBE at most, and so many of those are under way.
	maxBatchFilters = 64
	maxBatches      = 16
	// An ask takes retained messages for linger after its UNSUBACK, as some brokers send them late.
	linger = 2 * time.Second
	// A filter whose retained messages have broken the connection is not tried for barFilterFor.
	barFilterFor     = 30 * time.Second
	maxBarredFilters = 1024
	// maxSeen is for how many topics an ask remembers what its session has got.
	maxSeen = 1 << 16
)

// retained fetches retained messages for the members.
type retained struct {
	hub *Hub
	// waiting have yet to be sent, and byFilter has the same.
	waiting   []*question
	byFilter  map[string]*question
	untilTidy int
	// batches are under way, oldest first. index has their questions, and the lingering ones.
	batches   []*batch
	lingering []*batch
	index     subscription.Index[*question]
	barred    map[string]time.Time
	// refreshes are the asks that are the link's own.
	refreshes []*ask
	// retryAt is when the shared topics that have failed are tried again.
	retryAt time.Time
	known   knownValues
}

// question is one filter of a SUBSCRIBE, with all who have asked for it.
type question struct {
	filter []byte
	asks   []*ask
	// alone says that it was among those under way when the connection broke.
	alone bool
}

// TopicFilter implements subscription.Indexed.
func (q *question) TopicFilter() []byte { return q.filter }

// ask is a member's wait for the retained messages of a filter. The link's own has no member.
type ask struct {
	member   *Member
	question *question
	// seen has the checksum of the payload that was passed on for each topic, or sawLive.
	seen map[uint64]uint64
	over bool
}

// sawLive stands for a live message, which is newer than any retained one that may follow it.
const sawLive = 0

type batch struct {
	questions              []*question
	subscribe, unsubscribe packet.ID
	answers                int
	at                     time.Time
}

func (r *retained) ask(m *Member, filter []byte) {
	if m.asks == nil {
		m.asks = new([]*ask)
	}
	if q := r.byFilter[string(filter)]; slices.ContainsFunc(*m.asks, func(a *ask) bool { return a.question == q }) {
		return
	}
	*m.asks = append(*m.asks, r.newAsk(m, filter))
	if r.untilTidy--; r.untilTidy < 0 {
		r.tidy()
	}
}

// tidy forgets the asks that were cancelled while they waited, so that those cannot outnumber the others by much.
func (r *retained) tidy() {
	r.untilTidy = 1024
	r.waiting = slices.DeleteFunc(r.waiting, func(q *question) bool {
		q.asks = slices.DeleteFunc(q.asks, func(a *ask) bool { return a.over })
		if r.untilTidy += len(q.asks); len(q.asks) == 0 && r.byFilter[string(q.filter)] == q {
			delete(r.byFilter, string(q.filter))
		}
		return len(q.asks) == 0
	})
}

// refresh finds the values that have changed while the link was down, and passes them on.
func (r *retained) refresh(topics ...string) {
	for _, topic := range topics {
		waits := func(a *ask) bool { return a.question == r.byFilter[topic] }
		if !slices.ContainsFunc(r.refreshes, waits) {
			r.refreshes = append(r.refreshes, r.newAsk(nil, []byte(topic)))
		}
	}
}

func (r *retained) newAsk(m *Member, filter []byte) *ask {
	q := r.byFilter[string(filter)]
	if q == nil {
		q = &question{filter: filter}
		if r.byFilter == nil {
			r.byFilter = map[string]*question{}
		}
		r.waiting, r.byFilter[string(filter)] = append(r.waiting, q), q
	}
	a := &ask{member: m, question: q}
	q.asks = append(q.asks, a)
	return a
}

func (m *Member) cancelAsks(which func(*ask) bool) {
	if m.asks == nil {
		return
	}
	*m.asks = slices.DeleteFunc(*m.asks, func(a *ask) bool {
		a.over = which(a)
		return a.over
	})
	if len(*m.asks) == 0 {
		m.asks = nil
	}
}

func (m *Member) gotLive(topic []byte, kind mailKind) {
	if m.asks != nil && kind == liveMessage {
		markLive(*m.asks, topic)
	}
}

func markLive(asks []*ask, topic []byte) {
	for _, a := range asks {
		if packet.MatchTopic(a.question.filter, topic) {
			a.see(queue.Digest(topic, nil), sawLive)
		}
	}
}

func (a *ask) see(topic, payload uint64) {
	if a.seen == nil {
		a.seen = map[uint64]uint64{}
	}
	if _, has := a.seen[topic]; has || len(a.seen) < maxSeen {
		a.seen[topic] = payload
	}
}

func (r *retained) sawLive(p *packet.Publish) {
	markLive(r.refreshes, p.Topic)
	r.known.set(p)
}

func (r *retained) passOnIfChanged(p *packet.Publish) {
	if h := r.hub; !r.known.has(p) {
		r.known.set(p)
		h.router.fanOut(&h.router.index, Mail{kind: changedRetained}, h.keep(p), nil)
	}
}

func (r *retained) hasQuestions() bool { return len(r.waiting) > 0 }

func (r *retained) fetching() bool { return len(r.batches) > 0 }

// fetch sends the questions that wait, as far as there is room.
func (r *retained) fetch() {
	h, s := r.hub, &r.hub.side
	limits := protocol.PartLimits{MaxFilters: protocol.Tighter(maxBatchFilters, h.settings.Broker.MaxFilters), MaxPacketSize: s.MaxPacketSize}
	// A 3.x broker's queue would drop some of a long replay, unless it comes at QoS 0.
	var qos packet.QoS
	if h.provides(s.Version, upstream.ReceiveMaximum) {
		qos = s.MaxQoS
	}
	for len(r.waiting) > 0 && len(r.batches) < maxBatches {
		if r.fetching() && (r.waiting[0].alone || r.batches[0].questions[0].alone) {
			return
		}
		b, part := &batch{at: h.clock.Now()}, protocol.Part{Kind: packet.SUBSCRIBE}
		for len(r.waiting) > 0 && (len(b.questions) == 0 || !b.questions[0].alone && !r.waiting[0].alone) {
			q := r.waiting[0]
			wanted := slices.ContainsFunc(q.asks, func(a *ask) bool { return !a.over }) && !h.clock.Now().Before(r.barred[string(q.filter)])
			fits := wanted && part.Add(packet.Subscription{Filter: q.filter, QoS: qos}, limits)
			if wanted && !fits && len(b.questions) > 0 {
				break
			}
			if r.pop(); fits {
				b.questions = append(b.questions, q)
				r.index.Add(q)
			} else {
				r.giveUp(q)
			}
		}
		if len(b.questions) > 0 {
			b.subscribe, b.unsubscribe, r.batches = s.nextID(), s.nextID(), append(r.batches, b)
			s.Send(part.Packet(b.subscribe))
			part.Kind = packet.UNSUBSCRIBE
			s.Send(part.Packet(b.unsubscribe))
		}
	}
}

func (r *retained) pop() {
	if q := r.waiting[0]; r.byFilter[string(q.filter)] == q {
		delete(r.byFilter, string(q.filter))
	}
	r.waiting[0], r.waiting = nil, r.waiting[1:]
}

// replayed takes a retained message. Filters overlap, so it may come several times.
func (r *retained) replayed(p *packet.Publish) {
	h := r.hub
	topic, payload := queue.Digest(p.Topic, nil), queue.Digest(nil, p.Payload)|1
	var kept *message
	changed := false
	for q := range r.index.Matching(p.Topic) {
		for _, a := range q.asks {
			if last, seen := a.seen[topic]; a.over || seen && (last == sawLive || last == payload) {
				continue
			}
			if a.see(topic, payload); kept == nil {
				kept = &message{Body: queue.Body{Message: h.keep(p)}}
			}
			if a.member == nil {
				changed = !r.known.has(p)
				continue
			}
			h.router.post(a.member, Mail{kind: retainedMessage, message: kept, filter: q.filter})
			h.router.weight += len(p.Payload)
		}
	}
	if changed {
		h.router.fanOut(&h.router.index, Mail{kind: changedRetained}, kept.Message, nil)
	}
	// While a refresh is to come, the value may be news to those who have not asked.
	if changed || kept != nil && len(r.refreshes) == 0 {
		r.known.set(p)
	}
}

// answered takes a SUBACK or an UNSUBACK. Some brokers send them in any order.
func (r *retained) answered(id packet.ID, codes []packet.Code) {
	h := r.hub
	i := slices.IndexFunc(r.batches, func(b *batch) bool { return id == b.subscribe || id == b.unsubscribe })
	if i < 0 {
		return
	}
	b := r.batches[i]
	for j, code := range codes {
		if code > packet.GrantedQoS2 && j < len(b.questions) {
			h.prompt.NoteTopic(notice.RetainedRefused, b.questions[j].filter)
		}
	}
	if b.answers++; b.answers < 2 {
		return
	}
	r.batches, b.at, r.lingering = slices.Delete(r.batches, i, i+1), h.clock.Now(), append(r.lingering, b)
	for _, q := range b.questions {
		r.done(q, true)
	}
}

func (r *retained) done(q *question, passed bool) {
	h := r.hub
	for _, a := range q.asks {
		switch {
		case a.over:
		case a.member != nil:
			h.router.post(a.member, Mail{kind: retainedDone, filter: q.filter})
		default:
			if h.receiver.topics.tried(string(q.filter), passed); !passed {
				r.retryAt = h.clock.In(barFilterFor)
			}
		}
	}
}

func (r *retained) giveUp(q *question) {
	r.done(q, false)
	r.close(q)
}

func (r *retained) close(q *question) {
	for _, a := range q.asks {
		if a.member != nil {
			a.member.cancelAsks(func(other *ask) bool { return other == a })
		} else if i := slices.Index(r.refreshes, a); i >= 0 {
			r.refreshes = slices.Delete(r.refreshes, i, i+1)
		}
		a.over = true
	}
}

// takeBack follows the end of the connection, and returns the batch that the broker was at work on.
func (r *retained) takeBack() (first *batch) {
	var questions []*question
	for _, b := range r.batches {
		for _, q := range b.questions {
			r.index.Remove(q)
		}
		first, questions = cmp.Or(first, b), append(questions, b.questions...)
	}
	r.batches, r.waiting = nil, append(questions, r.waiting...)
	return first
}

// blame has each filter of a batch tried alone, and gives up one that has failed alone.
func (r *retained) blame(b *batch) {
	h := r.hub
	if q := b.questions[0]; q.alone {
		if r.barred == nil || len(r.barred) >= maxBarredFilters {
			r.barred = map[string]time.Time{}
		}
		r.barred[string(q.filter)] = h.clock.In(barFilterFor)
		h.prompt.NoteTopic(notice.RetainedCorrupts, q.filter)
	}
	for _, q := range b.questions {
		q.alone = true
	}
}

func (r *retained) advance() {
	h := r.hub
	for len(r.lingering) > 0 && h.clock.Due(r.lingering[0].at.Add(linger)) {
		for _, q := range r.lingering[0].questions {
			r.index.Remove(q)
			r.close(q)
		}
		r.lingering[0], r.lingering = nil, r.lingering[1:]
	}
	if h.clock.Due(r.retryAt) {
		r.retryAt = time.Time{}
		r.refresh(h.receiver.topics.corrupting...)
	}
}

func (r *retained) answerDeadline() time.Time {
	if !r.fetching() {
		return time.Time{}
	}
	return r.hub.side.silenceDeadline(r.batches[0].at, r.hub.side.replayPatience())
}

func (r *retained) deadline() time.Time {
	if len(r.lingering) == 0 {
		return r.retryAt
	}
	return clock.Earliest(r.retryAt, r.lingering[0].at.Add(linger))
}
