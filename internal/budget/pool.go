// Package budget bounds what all clients of a node can use together: memory, and open files.
package budget

import (
	"container/list"
	"context"
	"math/bits"
	"sync"
	"sync/atomic"
)

// Small is how many bytes a connection or a session may take at a time without asking, so that
// small traffic goes on when a budget is spent.
const Small = 8 << 10

// Class says what memory is wanted for. A later class may fill more of a Pool, so that clients who
// send cannot keep messages from being delivered, and no client can keep a link from storing them.
type Class uint8

// The classes.
const (
	FromClient Class = iota
	// Delivery is for what the broker sends to a relayed client, and for what is read from a queue to be sent.
	Delivery
	Link

	classes
)

// Requests wait in a lane for each doubling of Small, so that none waits behind a much larger one.
const lanes = 16

// Pool counts memory against a limit. It is safe for concurrent use, and its lock comes after any other.
//
// Whatever brings new bytes into the process asks for a Reservation first, and may have to wait.
// Bytes that only move on, as from a frame to a commit to a socket, are charged without asking.
type Pool struct {
	limit, used, waiting atomic.Int64

	mu     sync.Mutex
	lanes  [classes][lanes]list.List
	wanted int64 // by all that wait
	// reached is the most that a grant to each class has brought into use.
	reached [classes]int64
}

// SetLimit may be called at any time. A Pool without a limit grants everything.
func (p *Pool) SetLimit(bytes int64) {
	if p.limit.Swap(bytes) != bytes {
		p.serve()
	}
}

// Limit returns what SetLimit was given.
func (p *Pool) Limit() int64 { return p.limit.Load() }

// Used returns what is charged and reserved.
func (p *Pool) Used() int64 { return p.used.Load() }

// Waiting counts the reservations that are not yet granted.
func (p *Pool) Waiting() int { return int(p.waiting.Load()) }

// Charge counts bytes as used, or as free again if it is negative.
func (p *Pool) Charge(bytes int) {
	if bytes == 0 {
		return
	}
	if p.used.Add(int64(bytes)); bytes < 0 && p.waiting.Load() > 0 {
		p.serve()
	}
}

// ceiling is three, four or five fifths of the limit.
func (p *Pool) ceiling(c Class) int64 { return p.limit.Load() / 5 * (3 + int64(c)) }

func (p *Pool) tightLevel() int64 { return p.ceiling(FromClient) / 8 * 7 }

// Tight reports whether everyone is to take no more than Small without a Reservation.
func (p *Pool) Tight() bool {
	level := p.tightLevel()
	return level > 0 && p.used.Load() >= level || p.waiting.Load() > 0
}

// Shortfall returns about how many bytes must be freed for the Pool not to be Tight.
func (p *Pool) Shortfall() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.used.Load() + 2*p.wanted - p.tightLevel()
}

// fits leaves room for smaller requests. One that is too large for its class gets in when little else is there.
func (p *Pool) fits(r *Reservation) bool {
	ceiling := p.ceiling(r.Class)
	size := min(int64(r.Size), ceiling/2)
	return ceiling == 0 || p.used.Load()+size+min(size, ceiling/8) <= ceiling || p.used.Load() <= p.guaranteed(r.Class)
}

// guaranteed is up to what use a class gets a request of any size. It is as much as the earlier
// classes can fill, because they may be waiting for this one: a message for the broker leaves memory
// only with its PUBACK, which may come behind a large frame on the link.
func (p *Pool) guaranteed(c Class) int64 {
	if c == FromClient {
		return 0
	}
	return max(p.ceiling(c-1), p.reached[c-1], p.guaranteed(c-1))
}

// Reservation is a request for room in a Pool. It is used once.
type Reservation struct {
	Class Class
	Size  int
	// Granted is called, with no lock held, if the Reservation is granted after it had to wait.
	Granted func()

	// The Pool's lock guards these.
	place   *list.Element
	granted bool
}

func (p *Pool) laneOf(r *Reservation) *list.List {
	return &p.lanes[r.Class][min(bits.Len(uint(r.Size/Small)), lanes-1)] //nolint:gosec // not negative
}

// TryReserve returns nil unless there is room at once.
func (p *Pool) TryReserve(class Class, size int) *Reservation {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := &Reservation{Class: class, Size: size}
	if p.laneOf(r).Len() > 0 || !p.fits(r) {
		return nil
	}
	p.grant(r)
	return r
}

// Reserve reports whether r is granted at once. If not, it waits its turn. Free must follow either way.
func (p *Pool) Reserve(r *Reservation) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	// It counts as waiting first, or a Charge could free its room unnoticed.
	p.waiting.Add(1)
	if lane := p.laneOf(r); lane.Len() > 0 || !p.fits(r) {
		r.place, p.wanted = lane.PushBack(r), p.wanted+int64(r.Size)
		return false
	}
	p.waiting.Add(-1)
	p.grant(r)
	return true
}

func (p *Pool) grant(r *Reservation) {
	r.granted = true
	p.reached[r.Class] = max(p.reached[r.Class], p.used.Add(int64(r.Size)))
}

func (p *Pool) dequeue(r *Reservation) {
	p.laneOf(r).Remove(r.place)
	p.waiting.Add(-1)
	r.place, p.wanted = nil, p.wanted-int64(r.Size)
}

// Free gives back r's room, or its place in the queue. r may be nil, or freed already.
func (p *Pool) Free(r *Reservation) {
	if r == nil {
		return
	}
	p.mu.Lock()
	if r.place != nil {
		p.dequeue(r)
	} else if r.granted {
		r.granted = false
		p.used.Add(-int64(r.Size))
	}
	p.mu.Unlock()
	p.serve()
}

func (p *Pool) serve() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for class := classes; class > 0; class-- {
		for i := range p.lanes[class-1] {
			for lane := &p.lanes[class-1][i]; lane.Len() > 0; {
				r, _ := lane.Front().Value.(*Reservation)
				if !p.fits(r) {
					break
				}
				p.dequeue(r)
				p.grant(r)
				go r.Granted()
			}
		}
	}
}

// Await is Reserve for a goroutine that can wait. It returns nil if ctx ends first.
func (p *Pool) Await(ctx context.Context, class Class, size int) *Reservation {
	granted := make(chan struct{})
	r := &Reservation{Class: class, Size: size, Granted: func() { close(granted) }}
	if p.Reserve(r) {
		return r
	}
	select {
	case <-granted:
		return r
	case <-ctx.Done():
		p.Free(r)
		return nil
	}
}
