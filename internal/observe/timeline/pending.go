package timeline

import (
	"strings"
	"sync"
)

const (
	// maxPending bounds the events that wait to be written, in bytes. As many again may be on their way to the store.
	maxPending = 8 << 20
	// maxPendingOfClass bounds one client's waiting events of one class.
	maxPendingOfClass = 2 * perClass
)

// pending has the events that have not been written yet. It is safe for concurrent use.
type pending struct {
	mu      sync.Mutex
	clients map[string]*backlog
	weight  int
	lost    uint64
}

type backlog struct {
	events []Event
	counts [classes]int
	// lost is an event of that kind, whose Count is 0 while nothing was lost.
	lost Event
}

// add reports whether it is time to write.
func (p *pending) add(clientID string, e *Event) (filling bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b := p.clients[clientID]
	switch {
	case b != nil && fold(b.events, e):
	case p.weight >= maxPending, b != nil && b.counts[e.class()] >= maxPendingOfClass:
		p.lose(b, e)
	default:
		if b == nil {
			b = p.begin(clientID)
		}
		e.bound()
		b.events = append(b.events, *e)
		b.counts[e.class()]++
		p.weight += e.weight()
	}
	return p.weight >= maxPending/8
}

func (p *pending) begin(clientID string) *backlog {
	if p.clients == nil {
		p.clients = map[string]*backlog{}
	}
	b := new(backlog)
	p.clients[strings.Clone(clientID)] = b // a copy, as it may be a view into a far larger text
	p.weight += len(clientID) + b.lost.weight()
	return b
}

func (p *pending) lose(b *backlog, e *Event) {
	p.lost++
	if b == nil {
		return
	}
	if b.lost.Count == 0 {
		b.lost = Event{Kind: Lost, Time: e.Time, Node: e.Node}
	}
	b.lost.Count, b.lost.Last = b.lost.Count+1, e.Time
}

// take empties p, and returns each client's events.
func (p *pending) take() map[string][]Event {
	p.mu.Lock()
	clients := p.clients
	p.clients, p.weight = nil, 0
	p.mu.Unlock()
	taken := make(map[string][]Event, len(clients))
	for clientID, b := range clients {
		if taken[clientID] = b.events; b.lost.Count > 0 {
			taken[clientID] = append(b.events, b.lost)
		}
	}
	return taken
}

func (p *pending) lostSoFar() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lost
}
