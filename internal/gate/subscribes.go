package gate

import (
	"bytes"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// One connection's filters may take maxAskedBytes while they wait for their SUBACK. The overhead
// keeps them under 2,048, and so bounds the work on one SUBACK.
const (
	maxAskedBytes  = 128 << 10
	filterOverhead = 64
)

// subscribes are the SUBSCRIBEs that have no answer yet. The history and the learning both wait for
// that, since the broker may refuse what the rules allow.
type subscribes struct {
	byID  map[packet.ID]subscribe
	bytes int
}

type subscribe struct {
	filters [][]byte
	bytes   int
	// reused says that a second SUBSCRIBE has come under the id, so that an answer may be to either.
	reused bool
}

// add reports whether the filters are kept.
func (all *subscribes) add(p *packet.Subscribe) bool {
	if s, taken := all.byID[p.ID]; taken {
		s.reused = true
		all.byID[p.ID] = s
		return false
	}
	s := subscribe{bytes: filterOverhead}
	for i := range p.Subscriptions {
		s.bytes += filterOverhead + len(p.Subscriptions[i].Filter)
	}
	if all.bytes+s.bytes > maxAskedBytes {
		return false
	}
	for i := range p.Subscriptions {
		s.filters = append(s.filters, bytes.Clone(p.Subscriptions[i].Filter))
	}
	all.byID[p.ID], all.bytes = s, all.bytes+s.bytes
	return true
}

// take returns the filters that a SUBACK answers, and whether its codes are surely theirs.
func (all *subscribes) take(p *packet.Suback) (filters [][]byte, sure bool) {
	s := all.byID[p.ID]
	delete(all.byID, p.ID)
	all.bytes -= s.bytes
	return s.filters, !s.reused && len(p.Codes) == len(s.filters)
}

func (p *Peer) noteSubscribe(s *packet.Subscribe) {
	if !p.keepsHistory() && !p.learns() {
		return
	}
	if p.asked == nil {
		p.asked = &subscribes{byID: map[packet.ID]subscribe{}}
	}
	if !p.asked.add(s) {
		p.missFilters(len(s.Subscriptions))
	}
}

// Subscribed notes the SUBACK that the client is sent.
func (p *Peer) Subscribed(suback *packet.Suback) {
	if p.asked == nil {
		return
	}
	filters, sure := p.asked.take(suback)
	if len(p.asked.byID) == 0 {
		p.asked = nil
	}
	if !sure {
		p.missFilters(len(filters))
		return
	}
	p.rememberSubscriptions(filters, suback.Codes)
	if p.learns() {
		p.addExtraWork(newTopicWork * p.learningConn().Subscribed(filters, suback.Codes))
	}
}

func (p *Peer) missFilters(count int) {
	p.rememberLost(count)
	if p.learns() {
		p.learningConn().MissedFilters(count)
	}
}
