package wire

import (
	"sync"
	"time"
)

const (
	pulseInterval = 50 * time.Millisecond
	// catchUp is how long the readers get to run after a pulse has come late.
	catchUp = 5 * pulseInterval
)

// pulse stands in for a socket that cannot be asked. A reader that waits in Read takes what
// arrives as promptly as the pulse beats, so nothing lies unread for long while the pulse is on time.
type pulse struct {
	mu       sync.Mutex
	streams  int // it beats only while any rely on it
	timer    *time.Timer
	late     Instant // when the next beat counts as late
	caughtUp Instant
}

func (p *pulse) join() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.streams++; p.streams == 1 {
		p.late, p.timer = Now().Add(3*pulseInterval), time.AfterFunc(pulseInterval, p.beat)
	}
}

func (p *pulse) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.streams--; p.streams == 0 {
		p.timer.Stop()
	}
}

func (p *pulse) beat() {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := Now()
	if now.After(p.late) {
		p.caughtUp = now.Add(catchUp)
	}
	if p.streams > 0 {
		p.late = now.Add(3 * pulseInterval)
		p.timer.Reset(pulseInterval)
	}
}

// stalled reports whether the process has lately failed to run its goroutines on time.
func (p *pulse) stalled() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := Now()
	return now.After(p.late) || p.caughtUp.After(now)
}
