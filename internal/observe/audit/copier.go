package audit

import (
	"bytes"
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/logging"
	"github.com/mqttwall/mqttwall/internal/wait"
)

// Receiver takes a copy of the log.
type Receiver interface {
	// MaxLine returns the most bytes that a line may have, which is at least MinLine.
	MaxLine() int
	// Receive must not wait. The line is JSON in ASCII, without a newline.
	Receive(at time.Time, event Event, line []byte)
}

// MinLine is a length that every record can be cut to.
const MinLine = 1600

// copier gives a Receiver its lines. It sums in a table of its own, so that it goes on while the file fails.
type copier struct {
	node          string
	to            Receiver
	wake          wait.Signal
	closing, done chan struct{}

	mu    sync.Mutex
	table table
}

func startCopier(node string, to Receiver) *copier {
	c := &copier{node: node, to: to, wake: wait.NewSignal(), closing: make(chan struct{}), done: make(chan struct{})}
	go c.run()
	return c
}

func (c *copier) add(r Record, now time.Time) {
	c.mu.Lock()
	isNew := c.table.add(r, now)
	c.mu.Unlock()
	if isNew {
		c.wake.Send()
	}
}

func (c *copier) run() {
	defer close(c.done)
	ticker := time.NewTicker(window)
	defer ticker.Stop()
	for {
		select {
		case <-c.wake:
			c.pass(false)
		case <-ticker.C:
			c.pass(true)
		case <-c.closing:
			c.pass(true)
			return
		}
	}
}

func (c *copier) pass(endWindow bool) {
	c.mu.Lock()
	entries := c.table.take(endWindow)
	c.mu.Unlock()
	for _, e := range entries {
		c.to.Receive(e.first, e.Event, e.fitted(c.node, c.to.MaxLine()))
	}
}

func (c *copier) close() {
	close(c.closing)
	<-c.done
}

// leastKept is how many bytes of a text stay, however short the line must be.
const leastKept = 8

// fitted returns the entry as a line of at most limit bytes. It cuts the texts, so that the line
// stays JSON, and comes last to those that say who it was.
func (e entry) fitted(node string, limit int) []byte {
	encoded := func() []byte { return logging.ASCII(bytes.TrimSpace(encode(node, []entry{e})[0])) }
	line := encoded()
	for _, texts := range [][]*string{
		{&e.Detail, &e.Topic},
		{&e.CertIssuer, &e.CertSubject},
		{&e.ClientID, &e.Username},
		{&e.Rule, &e.Listener, &e.Upstream, &node},
	} {
		for keep := maxDetail / 2; keep >= leastKept && len(line) > limit; keep /= 2 {
			for _, text := range texts {
				*text = logging.Clip(*text, keep)
			}
			e.Evidence = e.Evidence[:min(len(e.Evidence), keep)]
			line = encoded()
		}
	}
	return line
}
