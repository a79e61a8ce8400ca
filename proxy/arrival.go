package proxy

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// arrival is a client's connection from its first byte of MQTT until a path takes it over.
type arrival struct {
	conn net.Conn
	peer *gate.Peer
	// done must be called when the connection has been closed. Further calls do nothing.
	done func()

	connect  packet.Connect // after any rewriting; it points into frame
	frame    []byte
	readable bool   // false if connect is incomplete, which only observing lets through
	pending  []byte // read behind the CONNECT
	upstream *upstream.Upstream
	origin   upstream.Origin
}

// refuse ends an arrival, and tells the client the 5.0 reason in whatever way its version allows.
func (s *Server) refuse(a *arrival, reason packet.Code, why string) {
	a.peer.Ended(gate.ByWall, why)
	s.dismiss(a, a.peer.Protocol.AppendClose(nil, reason))
}

// dismiss leaves the closing to the driver, so that the last words are not lost to a reset.
func (s *Server) dismiss(a *arrival, lastWords []byte) {
	c := s.driver.Attach(a.conn, nil, dismissed(a.done))
	c.Write(lastWords)
	c.Close()
}

// dismissed is the handler of a connection that is only being closed.
type dismissed func()

func (dismissed) Received(*wire.Conn, []byte) int { return 0 }
func (dismissed) Drained(*wire.Conn)              {}
func (done dismissed) Closed(*wire.Conn, error)   { done() }

// read adds at least one byte to data, whose room follows the bytes received.
func (a *arrival) read(data []byte) ([]byte, error) {
	const firstRead = 512
	if len(data) == cap(data) {
		data = append(make([]byte, 0, max(firstRead, 2*len(data))), data...)
	}
	n, err := io.ReadAtLeast(a.conn, data[len(data):cap(data)], 1)
	return data[:len(data)+n], err
}

// interruptReads ends blocking reads when ctx ends. The func that it returns undoes that, and
// reports false if it comes too late.
func (a *arrival) interruptReads(ctx context.Context) (inTime func() bool) {
	conn := a.conn
	return context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Unix(1, 0)) })
}

// arrivals tracks the goroutines that are admitting a connection.
type arrivals struct {
	ctx    context.Context //nolint:containedctx // listeners hand over connections without one
	cancel context.CancelFunc
	mu     sync.Mutex
	active sync.WaitGroup
}

func (as *arrivals) init() { as.ctx, as.cancel = context.WithCancel(context.Background()) }

// enter reports false once the server is stopping. Otherwise active.Done must follow.
func (as *arrivals) enter() bool {
	as.mu.Lock()
	defer as.mu.Unlock()
	if as.ctx.Err() != nil {
		return false
	}
	as.active.Add(1)
	return true
}

// stop interrupts the admissions, and waits for them until ctx ends.
func (as *arrivals) stop(ctx context.Context) {
	as.mu.Lock()
	as.cancel()
	as.mu.Unlock()
	over := make(chan struct{})
	go func() {
		as.active.Wait()
		close(over)
	}()
	select {
	case <-over:
	case <-ctx.Done():
	}
}
