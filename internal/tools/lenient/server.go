package lenient

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

const tickInterval = 50 * time.Millisecond

// Server is a Core on a TCP socket. It is safe for concurrent use, but for
// Start, Stop and Restart, which one goroutine at a time may call.
type Server struct {
	addr    string
	workers sync.WaitGroup

	mu      sync.Mutex
	core    *Core
	sockets map[ConnID]*socket
	halt    func() // nil while stopped
}

// Listen starts a broker on host:port, where port 0 picks a free one.
func Listen(addr string, options Options) (*Server, error) {
	s := &Server{addr: addr, core: NewCore(options)}
	if err := s.Start(Snapshot{}); err != nil {
		return nil, err
	}
	return s, nil
}

// Addr returns the host:port that the broker listens on.
func (s *Server) Addr() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addr
}

// Start brings a stopped broker back on its port, with the given state.
func (s *Server) Start(state Snapshot) error {
	if s.Running() {
		return errors.New("the broker is already running")
	}
	listener, err := listen(s.Addr())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addr, s.sockets = listener.Addr().String(), map[ConnID]*socket{}
	s.halt = func() { cancel(); _ = listener.Close() }
	s.core.Restart(state, time.Now())
	s.workers.Go(func() { s.accept(listener) })
	s.workers.Go(func() { s.tick(ctx) })
	return nil
}

// listen tries for a while: a child process that is being started holds a copy
// of the old listener until it has run exec.
func listen(addr string) (net.Listener, error) {
	for deadline := time.Now().Add(2 * time.Second); ; time.Sleep(tickInterval) {
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", addr)
		if err == nil || time.Now().After(deadline) {
			return listener, err
		}
	}
}

// Stop closes all sockets, as a crash would, and returns the state at that moment.
func (s *Server) Stop() Snapshot {
	s.die()
	s.workers.Wait()
	return s.Snapshot()
}

// Restart is Stop and Start, with the state kept or lost.
func (s *Server) Restart(keepState bool) error {
	state := s.Stop()
	if !keepState {
		state = Snapshot{}
	}
	return s.Start(state)
}

// Running reports false after Stop, and after the broker has died of a fault.
func (s *Server) Running() bool { return view(s, func(*Core) bool { return s.halt != nil }) }

// Snapshot returns the state now, for a later Start.
func (s *Server) Snapshot() Snapshot { return view(s, (*Core).Snapshot) }

// Holdings counts what the broker keeps now.
func (s *Server) Holdings() Holdings { return view(s, (*Core).Holdings) }

// Session looks a client id up.
func (s *Server) Session(clientID string) Session {
	return view(s, func(b *Core) Session { return b.Session(clientID) })
}

// Received returns the recorded frames of the given types, or of all.
func (s *Server) Received(types ...packet.Type) []Received {
	all := view(s, func(b *Core) []Received { return slices.Clone(b.Received) })
	return slices.DeleteFunc(all, func(r Received) bool { return len(types) > 0 && !slices.Contains(types, r.Type) })
}

// Routed returns the recorded messages that the broker passed on.
func (s *Server) Routed() []Routed {
	return view(s, func(b *Core) []Routed { return slices.Clone(b.Routed) })
}

// Change alters the options of the running broker.
func (s *Server) Change(change func(*Options)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.core.Options)
}

// Kick closes a client's connection.
func (s *Server) Kick(clientID string) {
	s.step(func(now time.Time) []Output { return s.core.Kick(clientID, now) })
}

// Inject publishes a message, however ill-formed, as if a client had.
func (s *Server) Inject(publish packet.Publish) {
	s.step(func(now time.Time) []Output { return s.core.Inject(publish, now) })
}

func view[T any](s *Server, look func(*Core) T) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return look(s.core)
}

// step runs one event, unless the broker is stopped, and carries out its outputs.
func (s *Server) step(event func(now time.Time) []Output) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.halt == nil {
		return
	}
	for _, output := range event(time.Now()) {
		if socket := s.sockets[output.Conn]; socket != nil {
			socket.carryOut(output, s.core.StallOnSlowRead)
		}
	}
}

func (s *Server) die() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.halt != nil {
		s.halt()
		s.halt = nil
	}
	for _, socket := range s.sockets {
		socket.abort()
	}
}

func (s *Server) tick(ctx context.Context) {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			s.step(s.core.Tick)
		}
	}
}

func (s *Server) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(tickInterval)
			continue
		}
		s.mu.Lock()
		if s.halt == nil {
			_ = conn.Close()
		} else {
			id, socket := s.core.Open(), newSocket(conn)
			s.sockets[id] = socket
			s.workers.Go(func() { s.serve(id, socket) })
		}
		s.mu.Unlock()
	}
}

func (s *Server) serve(id ConnID, socket *socket) {
	var writer sync.WaitGroup
	writer.Go(func() {
		if socket.writeAll() && view(s, func(b *Core) bool { return b.DieOnBrokenPipe }) {
			s.die()
		}
	})
	buffer := make([]byte, 4096)
	for {
		n, err := socket.conn.Read(buffer)
		if err != nil {
			break
		}
		time.Sleep(view(s, func(b *Core) time.Duration { return b.readDelay(id) }))
		s.step(func(now time.Time) []Output { return s.core.Receive(id, buffer[:n], now) })
	}
	s.step(func(now time.Time) []Output { return s.core.Closed(id, now) })
	writer.Wait()
	socket.abort()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sockets, id)
}

// readDelay is how long bytes from a connection wait before they are handled.
func (b *Core) readDelay(id ConnID) time.Duration {
	if c := b.conn(id); c != nil && c.session != nil {
		return b.Latency + b.ConnectOvertakes
	}
	return b.Latency
}
