package sharedlink

import (
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// retryTopicsAfter is when a topic that the broker has refused is asked for again.
const retryTopicsAfter = 10 * time.Second

// topics tells the broker of the shared topics, one at a time, so that a failure shows which it was.
type topics struct {
	receiver *receiver
	// granted are those of the present connection, and heard those on which a message has ever come.
	granted, heard []string
	// refused is replaced and never changed, as a Status has it.
	refused []string
	// doubted wait for the side connection to try them, which has failed for the corrupting.
	doubted, corrupting []string
	// silent are granted, but have brought neither an echo nor any other message.
	silent   []string
	retryAt  time.Time
	exchange *exchange
}

// exchange is the one SUBSCRIBE or UNSUBSCRIBE that is under way.
type exchange struct {
	topic  string
	kind   packet.Type
	id     packet.ID
	sentAt time.Time
	// ping follows the answer, behind any retained messages. It is 0 until then.
	ping uint32
}

func without(list []string, topic string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(other string) bool { return other == topic })
}

func with(list []string, topic string) []string { return append(without(list, topic), topic) }

// reconnected has all topics sent again, since Session Present cannot be trusted.
func (t *topics) reconnected() {
	t.granted = nil
	t.retry()
}

// retry follows a reload too, so it forgets the topics that are no longer shared.
func (t *topics) retry() {
	shared := t.receiver.hub.topics()
	for _, list := range []*[]string{&t.refused, &t.doubted, &t.corrupting, &t.silent, &t.heard} {
		*list = slices.DeleteFunc(slices.Clone(*list), func(topic string) bool { return !slices.Contains(shared, topic) })
	}
	t.granted = slices.DeleteFunc(t.granted, func(topic string) bool { return slices.Contains(t.refused, topic) })
	t.retryAt = time.Time{}
}

// advance reports whether the broker has been told all. New topics go first, so that a change leaves no gap.
func (t *topics) advance() bool {
	r, h := t.receiver, t.receiver.hub
	if x := t.exchange; x != nil && (x.ping == 0 || r.pings.Answered < x.ping) {
		return false
	}
	if t.exchange = nil; h.clock.Due(t.retryAt) {
		t.retry()
	}
	for _, topic := range h.topics() {
		if !slices.Contains(t.granted, topic) && !slices.Contains(t.doubted, topic) {
			t.subscribe(topic)
			return false
		}
	}
	for _, topic := range h.record.Get().Asked {
		if !slices.Contains(h.topics(), topic) {
			t.begin(packet.UNSUBSCRIBE, packet.Subscription{Filter: []byte(topic)})
			return false
		}
	}
	return true
}

func (t *topics) subscribe(topic string) {
	r, h := t.receiver, t.receiver.hub
	if asked := h.record.Get().Asked; !slices.Contains(asked, topic) {
		h.record.Edit().Asked = with(asked, topic)
	}
	filter := packet.Subscription{Filter: []byte(topic), QoS: r.MaxQoS, RetainAsPublished: r.keepsRetain()}
	if h.provides(r.Version, upstream.RetainHandling) {
		filter.RetainHandling = subscription.SendNoRetained
	}
	t.begin(packet.SUBSCRIBE, filter)
}

func (t *topics) begin(kind packet.Type, filter packet.Subscription) {
	r := t.receiver
	t.exchange = &exchange{topic: string(filter.Filter), kind: kind, id: r.nextID(), sentAt: r.hub.clock.Now()}
	r.Send(new(protocol.Part{Kind: kind, Filters: []packet.Subscription{filter}}).Packet(t.exchange.id))
}

func (t *topics) answered(id packet.ID, codes []packet.Code) {
	x, h := t.exchange, t.receiver.hub
	if x == nil || x.id != id || x.ping > 0 {
		return
	}
	x.ping = t.receiver.ping()
	if x.kind == packet.UNSUBSCRIBE {
		t.forget(x.topic)
		return
	}
	t.granted = with(t.granted, x.topic)
	wasRefused := slices.Contains(t.refused, x.topic)
	switch {
	case len(codes) == 0 || codes[0] > packet.GrantedQoS2:
		if t.retryAt = h.clock.In(retryTopicsAfter); !wasRefused {
			t.refused = with(t.refused, x.topic)
			h.prompt.NoteTopic(notice.TopicRefused, []byte(x.topic))
		}
	case t.receiver.up:
		t.refused = without(t.refused, x.topic)
		h.retained.refresh(x.topic)
	default:
		t.refused = without(t.refused, x.topic)
	}
}

func (t *topics) forget(topic string) {
	h := t.receiver.hub
	h.record.Edit().Asked, t.granted = without(h.record.Get().Asked, topic), without(t.granted, topic)
}

func (t *topics) beingAsked(topic []byte) bool {
	return t.exchange != nil && packet.MatchTopic([]byte(t.exchange.topic), topic)
}

// blameExchange keeps a topic off the receiver until the side connection has come through its
// retained messages, so that it cannot take the other topics down again.
func (t *topics) blameExchange() {
	switch x := t.exchange; {
	case x == nil:
	case x.kind == packet.UNSUBSCRIBE && t.receiver.pings.Answered > 0:
		t.forget(x.topic)
	case x.kind == packet.SUBSCRIBE:
		t.doubted = with(t.doubted, x.topic)
		t.receiver.hub.retained.refresh(x.topic)
	}
}

// tried takes the side connection's verdict on a topic.
func (t *topics) tried(topic string, passed bool) {
	switch {
	case passed:
		t.doubted, t.corrupting = without(t.doubted, topic), without(t.corrupting, topic)
	case !slices.Contains(t.corrupting, topic):
		t.doubted, t.corrupting = with(t.doubted, topic), with(t.corrupting, topic)
		t.receiver.hub.prompt.NoteTopic(notice.TopicCorrupts, []byte(topic))
	}
}

// holding returns the shared topic that matches, or "".
func (t *topics) holding(topic []byte) string {
	for _, shared := range t.receiver.hub.topics() {
		if packet.MatchTopic([]byte(shared), topic) {
			return shared
		}
	}
	return ""
}

func (t *topics) heardOn(topic []byte) {
	if len(t.heard) == len(t.receiver.hub.topics()) {
		return
	}
	if shared := t.holding(topic); shared != "" && !slices.Contains(t.heard, shared) {
		t.heard, t.silent = with(t.heard, shared), without(t.silent, shared)
	}
}

// missedEcho finds an ACL that grants a filter and then withholds its messages, as mosquitto's does.
func (t *topics) missedEcho(shared string) {
	if !slices.Contains(t.heard, shared) && !slices.Contains(t.silent, shared) && slices.Contains(t.granted, shared) {
		t.silent = with(t.silent, shared)
		t.receiver.hub.prompt.NoteTopic(notice.TopicSilent, []byte(shared))
	}
}

func (t *topics) answerDeadline() time.Time {
	if t.exchange == nil {
		return time.Time{}
	}
	return t.receiver.silenceDeadline(t.exchange.sentAt, t.receiver.replayPatience())
}

func (t *topics) deadline() time.Time {
	if t.exchange != nil {
		return t.answerDeadline()
	}
	return t.retryAt
}
