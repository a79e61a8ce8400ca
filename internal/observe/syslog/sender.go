// Package syslog sends the audit log to a syslog server, over UDP, TCP or TLS.
//
// Records wait in a bounded queue, which one goroutine empties, so the server can hold up no one.
// Syslog has no acknowledgements. A message counts as delivered once its connection has outlasted
// it by confirmAfter, and is otherwise sent again.
package syslog

import (
	"context"
	"crypto/tls"
	"errors"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/observe/stall"
	"github.com/mqttwall/mqttwall/internal/wait"
)

const (
	// confirmAfter leaves time for a refusal to come back: that of a datagram, or that of our
	// certificate, which TLS 1.3 sends after the handshake.
	confirmAfter  = time.Second
	retryInterval = time.Second
	// stallTimeout is how long a write may take before the server counts as down. The connection
	// stays, as a server that wakes up still gets all that is in it.
	stallTimeout = 10 * time.Second
	// A stop waits for stopWait at most, and not for a dial or a write that has taken stopPatience.
	stopWait     = time.Second
	stopPatience = 250 * time.Millisecond
	// reminderInterval is how often a lasting failure or loss is logged.
	reminderInterval = time.Minute
)

var errStalled = errors.New("the server is reading nothing")

// Options configure a Sender.
type Options struct {
	Network string      // "udp" or "tcp"
	Address string      // host:port
	TLS     *tls.Config // nil for none
	// Facility is one of Facilities.
	Facility int
	// Node is the host name in each message.
	Node string
	// MaxMessage and MaxQueued are in bytes.
	MaxMessage, MaxQueued int
}

// Status says how sending goes.
type Status struct {
	// Err is why the server takes no records at present, or nil.
	Err error
	// Queued is how many bytes wait.
	Queued int
	// Lost counts the records that found no room, or that still waited at the stop.
	Lost uint64
	// Breaks counts the connections that broke after records had counted as delivered on them.
	Breaks uint64
}

// Sender is an audit.Receiver. It is safe for concurrent use.
type Sender struct {
	options       Options
	log           zerolog.Logger
	watch         stall.Watch
	cancel        context.CancelFunc
	wake          wait.Signal
	closing, done chan struct{}

	mu                    sync.Mutex
	format                format
	queue                 queue
	status                Status
	toldFailure, toldLoss time.Time
	untold                uint64 // lost, and not yet logged
}

// Start does not wait for the server.
func Start(o Options, log zerolog.Logger) *Sender {
	ctx, cancel := context.WithCancel(context.Background())
	s := &Sender{
		options: o, log: log.With().Str("syslog", o.Address).Logger(), cancel: cancel,
		wake: wait.NewSignal(), closing: make(chan struct{}), done: make(chan struct{}),
		format: newFormat(o.Facility, o.Node), queue: queue{limit: o.MaxQueued},
	}
	go s.run(ctx)
	return s
}

// MaxLine returns the room that a message has for its record.
func (s *Sender) MaxLine() int { return s.options.MaxMessage - maxHeader }

// Receive queues a record, or counts it as lost.
func (s *Sender) Receive(at time.Time, event audit.Event, line []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.queue.push(s.format.next(at, event, line), event.Routine()) {
		s.status.Lost++
		if s.untold++; time.Since(s.toldLoss) >= reminderInterval {
			s.tellLoss()
		}
	}
	s.wake.Send()
}

func (s *Sender) tellLoss() {
	if s.untold > 0 {
		s.log.Error().Uint64("records", s.untold).Msg("audit records are lost to syslog, as its queue was full")
		s.untold, s.toldLoss = 0, time.Now()
	}
}

// Status returns the zero value for a nil Sender.
func (s *Sender) Status() Status {
	if s == nil {
		return Status{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.status
	status.Queued = s.queue.size
	return status
}

// Close sends what a server that is taking records takes within stopWait, and logs how many are left.
func (s *Sender) Close() {
	close(s.closing)
	s.watch.Await(s.done, stopWait)
	s.cancel()
	<-s.done

	s.mu.Lock()
	defer s.mu.Unlock()
	s.tellLoss()
	if s.status.Err != nil {
		s.queue.rewind() // the last connection has yet to prove itself
	}
	if left := s.queue.unwritten(); left > 0 {
		s.status.Lost += uint64(left)
		s.log.Error().Int("records", left).Msg("audit records are lost to syslog, as they still waited at the stop")
	}
}

func (s *Sender) run(ctx context.Context) {
	defer close(s.done)
	for {
		err := s.connectAndSend(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		s.setFailure(err)
		select {
		case <-time.After(retryInterval):
		case <-s.closing:
			return
		}
	}
}

// connectAndSend returns nil once the Sender is closing and all is written.
func (s *Sender) connectAndSend(ctx context.Context) error {
	var c *conn
	err := s.watch.During(stopPatience, func() (err error) {
		c, err = dial(ctx, &s.options)
		return err
	})
	if err != nil {
		return err
	}
	defer s.watch.During(stopPatience, c.Close) //nolint:errcheck // TLS may fail to say goodbye
	delivered, err := s.feed(c)
	if err != nil && ctx.Err() == nil {
		s.broke(delivered, err)
	}
	return err
}

// feed writes the queue to c, and reports whether any message has counted as delivered.
func (s *Sender) feed(c *conn) (delivered bool, err error) {
	ticker := time.NewTicker(confirmAfter / 4)
	defer ticker.Stop()
	for since, closing := time.Now(), false; c.broken.Err() == nil; {
		if time.Since(since) >= confirmAfter {
			delivered = s.confirm() || delivered
		}
		if wrote, err := s.writeNext(c); err != nil || closing && !wrote {
			return delivered, err
		} else if wrote {
			continue
		}
		select {
		case <-s.wake:
		case <-ticker.C:
		case <-c.broken.Done():
		case <-s.closing:
			closing = true
		}
	}
	return delivered, context.Cause(c.broken)
}

func (s *Sender) writeNext(c *conn) (wrote bool, err error) {
	s.mu.Lock()
	text := s.queue.next()
	s.mu.Unlock()
	if text == nil {
		return false, nil
	}
	watchdog := time.AfterFunc(stallTimeout, func() { s.setFailure(errStalled) })
	defer watchdog.Stop()
	if err := s.watch.During(stopPatience, func() error { return c.send(text) }); err != nil {
		return false, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue.markWritten(time.Now())
	return true, nil
}

// confirm is for a connection that has lasted. It reports whether messages have now counted as delivered.
func (s *Sender) confirm() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.status.Err != nil {
		s.status.Err = nil
		s.log.Warn().Msg("the syslog server takes audit records again")
	}
	if s.queue.unwritten() == 0 && time.Since(s.toldLoss) >= confirmAfter {
		s.tellLoss()
	}
	return s.queue.forget(time.Now().Add(-confirmAfter))
}

func (s *Sender) broke(delivered bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue.rewind()
	if delivered {
		s.status.Breaks++
		s.log.Warn().Err(err).Msg("the connection to the syslog server broke; audit records that it had not read may be lost")
	}
}

func (s *Sender) setFailure(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.status.Err == nil || time.Since(s.toldFailure) >= reminderInterval {
		s.toldFailure = time.Now()
		s.log.Error().Err(err).Msg("the syslog server takes no audit records; they wait for it in memory")
	}
	s.status.Err = err
}
