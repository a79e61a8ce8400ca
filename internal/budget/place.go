package budget

import (
	"container/list"
	"context"
	"errors"
	"time"
)

const (
	// A connection may send freeLogin bytes in its TLS handshake, and again in its CONNECT, without asking.
	freeLogin = 2 * Small
	// largeLogin is what it may make crypto/tls keep, with a certificate message of 256 KiB.
	largeLogin = 640 << 10
)

// Place is one client's connection, from before its first byte until it is closed.
type Place struct {
	of     *Connections
	since  time.Time
	memory *Reservation // only Received sets it, before the login ends

	// The lock of Connections guards these.
	evict           func()
	silent          *list.Element
	loggedIn, freed bool
}

var errNoLoginMemory = errors.New("the node had no memory for such a large login; see memory_budget")

// Received says how many bytes have come of a handshake or a CONNECT that will have total, if that
// is known. A large one waits here until there is memory for it.
func (p *Place) Received(ctx context.Context, bytes, total int) error {
	if bytes <= freeLogin || p.memory != nil || p.of.Memory == nil {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if !p.alsoOnEviction(cancel) {
		return errNoLoginMemory
	}
	size := largeLogin
	if total > 0 {
		size = 2 * total // the buffer doubles
	}
	if p.memory = p.of.Memory.Await(ctx, FromClient, size); p.memory == nil {
		return errNoLoginMemory
	}
	return nil
}

// alsoOnEviction reports false if that has happened already.
func (p *Place) alsoOnEviction(f func()) bool {
	p.of.mu.Lock()
	defer p.of.mu.Unlock()
	if evict := p.evict; evict != nil {
		p.evict = func() { evict(); f() }
	}
	return p.evict != nil
}

func (p *Place) stopSilence() {
	if p.silent != nil {
		p.of.silent.Remove(p.silent)
		p.silent, p.evict = nil, nil
	}
}

// Excuse says that the connection waits for mqttwall. Its time begins anew when resume is called.
func (p *Place) Excuse() (resume func()) {
	c := p.of
	c.mu.Lock()
	defer c.mu.Unlock()
	evict := p.evict
	p.stopSilence()
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if evict != nil && !p.loggedIn {
			p.evict, p.since, p.silent = evict, time.Now(), c.silent.PushBack(p)
		}
	}
}

// Heard says that the CONNECT has come. From here on any delay is mqttwall's or the broker's.
func (p *Place) Heard() {
	p.of.mu.Lock()
	defer p.of.mu.Unlock()
	p.stopSilence()
}

// LoggedIn ends the wait for the login.
func (p *Place) LoggedIn() {
	p.of.mu.Lock()
	defer p.of.mu.Unlock()
	p.endLogin()
}

func (p *Place) endLogin() {
	if p.stopSilence(); p.loggedIn {
		return
	}
	p.loggedIn = true
	p.of.pending--
	p.of.wake()
	if p.memory != nil {
		p.of.Memory.Free(p.memory)
	}
}

// Free follows the end of the connection. Further calls do nothing.
func (p *Place) Free() {
	p.of.mu.Lock()
	defer p.of.mu.Unlock()
	if p.endLogin(); !p.freed {
		p.freed = true
		p.of.clients--
		p.of.wake()
	}
}
