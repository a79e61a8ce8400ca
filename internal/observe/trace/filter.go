package trace

import (
	"bytes"
	"net/netip"
	"slices"

	"github.com/mqttwall/mqttwall/internal/glob"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Filter says what a trace shows. An event must meet each condition that is set.
type Filter struct {
	ClientID glob.Pattern
	Network  netip.Prefix
	// Topic is a topic filter.
	Topic []byte
	// Payloads has messages shown with their content.
	Payloads bool
	// Subscribed are the filters that the chosen clients have on a shared link when the trace begins.
	Subscribed []string
}

// Chooses reports whether a client meets the conditions on its id and its address.
func (f *Filter) Chooses(client *rules.Client) bool {
	return (f.ClientID == nil || f.ClientID.Matches(client.ID)) && (!f.Network.IsValid() || f.Network.Contains(client.Addr))
}

// maxRemembered bounds each of a selector's maps, and maxInterests its list.
const (
	maxRemembered = 4096
	maxInterests  = 64
)

// selector applies a Filter to events, and remembers what it takes to judge later ones. It is not locked.
type selector struct {
	Filter
	// exchanges are those whose first packet was chosen for its topic.
	exchanges map[numbered]bool
	aliases   map[numbered][]byte
	// interests are the topics and filters of the chosen clients. A shared link's packets name no
	// client, so those on these topics are shown.
	interests [][]byte
}

// numbered is a packet identifier or a Topic Alias, as one side of one connection has chosen it.
type numbered struct {
	conn   uint64
	sender validate.Direction
	number uint32
}

func newSelector(f Filter) selector {
	s := selector{Filter: f, exchanges: map[numbered]bool{}, aliases: map[numbered][]byte{}}
	for _, filter := range f.Subscribed {
		s.takeInterest([]byte(filter))
	}
	return s
}

func remember[T any](m map[numbered]T, key numbered, value T) {
	if len(m) >= maxRemembered {
		clear(m)
	}
	m[key] = value
}

// selects reports whether an event is to be shown, and returns the topic of a PUBLISH.
func (s *selector) selects(e *Event) (topic []byte, selected bool) {
	chosen := s.Chooses(&e.Client)
	if !chosen && !shared(&e.Client) {
		return nil, false
	}
	wanted := func(topic []byte) bool { return (chosen || s.interested(topic)) && s.meetsTopic(topic) }
	everything := chosen && s.Topic == nil
	switch {
	case e.Kind == Audited && e.Audit.Topic != "":
		return nil, wanted([]byte(e.Audit.Topic))
	case e.Kind != Received && e.Kind != Sent:
		return nil, everything
	}
	var room [1][]byte
	id, topics := s.read(e, room[:0])
	if chosen && !e.Link {
		for _, topic := range topics {
			s.takeInterest(topic)
		}
	}
	if e.Header.Type == packet.PUBLISH && len(topics) > 0 {
		topic = topics[0]
	}
	if everything {
		return topic, true
	}
	return topic, s.follow(e, id, slices.ContainsFunc(topics, wanted))
}

// follow extends the choice of a packet for its topic to the rest of its exchange.
func (s *selector) follow(e *Event, id packet.ID, wanted bool) bool {
	exchange := numbered{e.Conn, e.From, uint32(id)}
	switch e.Header.Type {
	case packet.PUBLISH, packet.SUBSCRIBE, packet.UNSUBSCRIBE:
		if delete(s.exchanges, exchange); wanted && id != 0 {
			remember(s.exchanges, exchange, true)
		}
		return wanted
	case packet.PUBREL:
		return s.exchanges[exchange]
	case packet.PUBACK, packet.PUBREC, packet.PUBCOMP, packet.SUBACK, packet.UNSUBACK:
		exchange.sender = e.From.Reverse()
		return s.exchanges[exchange]
	}
	return false
}

// read returns a frame's packet identifier, and adds the topics or filters that it names.
func (s *selector) read(e *Event, topics [][]byte) (packet.ID, [][]byte) {
	switch e.Header.Type {
	case packet.PUBLISH:
		if p := new(packet.Publish); p.Parse(e.Frame, e.Version) == nil {
			return p.ID, append(topics, s.topicOf(e, p))
		} else if e.Topic != nil {
			return 0, append(topics, e.Topic)
		}
	case packet.SUBSCRIBE:
		var p packet.Subscribe
		_ = p.Parse(e.Frame, e.Version) // the fields in front of a fault will do
		for _, each := range p.Subscriptions {
			topics = append(topics, each.Filter)
		}
		return p.ID, topics
	case packet.UNSUBSCRIBE:
		var p packet.Unsubscribe
		_ = p.Parse(e.Frame, e.Version)
		return p.ID, p.Filters
	case packet.PUBACK, packet.PUBREC, packet.PUBREL, packet.PUBCOMP, packet.SUBACK, packet.UNSUBACK:
		if body := e.Frame[min(len(e.Frame), e.Header.Size):]; len(body) >= 2 {
			return packet.ID(body[0])<<8 | packet.ID(body[1]), nil
		}
	}
	return 0, nil
}

// topicOf resolves an alias in a frame that mqttwall sends, if the trace has seen it with its topic.
func (s *selector) topicOf(e *Event, p *packet.Publish) []byte {
	topic := p.Topic
	if len(topic) == 0 {
		topic = e.Topic
	}
	number, aliased := p.Properties.Uint(packet.TopicAlias)
	alias := numbered{e.Conn, e.From, number}
	switch {
	case aliased && len(topic) == 0:
		return s.aliases[alias]
	case aliased && len(topic) <= maxText:
		remember(s.aliases, alias, bytes.Clone(topic))
	case aliased:
		delete(s.aliases, alias)
	}
	return topic
}

// meetsTopic takes a topic or a filter.
func (s *selector) meetsTopic(topic []byte) bool {
	_, topic, _ = packet.SplitShared(topic)
	return s.Topic == nil || subscription.Overlap(s.Topic, topic)
}

func (s *selector) interested(topic []byte) bool {
	return slices.ContainsFunc(s.interests, func(filter []byte) bool { return packet.MatchTopic(filter, topic) })
}

// takeInterest forgets the oldest one, if it must.
func (s *selector) takeInterest(filter []byte) {
	_, filter, _ = packet.SplitShared(filter)
	known := func(interest []byte) bool { return bytes.Equal(interest, filter) }
	if len(filter) > 0 && len(filter) <= maxText && !slices.ContainsFunc(s.interests, known) {
		s.interests = append(s.interests[max(0, len(s.interests)-maxInterests+1):], bytes.Clone(filter))
	}
}
