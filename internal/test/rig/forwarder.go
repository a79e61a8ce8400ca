package rig

import (
	"context"
	"io"
	"net"
	"sync"
)

// Tap is called for each forwarded connection. Its writers get the bytes of each
// direction before they are passed on, and ended is called after the last.
// A writer that returns an error has the connection reset.
type Tap func() (fromClient, fromServer io.Writer, ended func())

// Forwarder passes TCP connections on to a target, and breaks them on demand.
type Forwarder struct {
	target   string
	tap      Tap
	listener net.Listener
	workers  sync.WaitGroup

	mu       sync.Mutex
	thawed   *sync.Cond
	pairs    map[*pair]struct{}
	refusing bool
	frozen   bool
}

type pair struct{ client, server *net.TCPConn }

// Forward listens on a loopback port of its own. tap may be nil.
func Forward(target string, tap Tap) (*Forwarder, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: loopback})
	if err != nil {
		return nil, err
	}
	f := &Forwarder{target: target, tap: tap, listener: listener, pairs: map[*pair]struct{}{}}
	f.thawed = sync.NewCond(&f.mu)
	f.workers.Go(func() {
		for {
			client, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			f.workers.Go(func() { f.serve(client) })
		}
	})
	return f, nil
}

// Addr returns the host:port to connect to.
func (f *Forwarder) Addr() string { return f.listener.Addr().String() }

// Cut resets every open connection. New ones pass.
func (f *Forwarder) Cut() { f.change(f.cutAll) }

// Refuse cuts every connection, and every new one until Restore.
func (f *Forwarder) Refuse() { f.change(func() { f.refusing = true; f.cutAll() }) }

// Freeze holds back all bytes until Restore, as a dead network does.
func (f *Forwarder) Freeze() { f.change(func() { f.frozen = true }) }

// Restore ends Refuse and Freeze.
func (f *Forwarder) Restore() { f.change(func() { f.refusing, f.frozen = false, false }) }

// Open returns the number of connections being forwarded.
func (f *Forwarder) Open() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.pairs)
}

// Close ends the forwarder and its connections.
func (f *Forwarder) Close() {
	_ = f.listener.Close()
	f.Refuse()
	f.workers.Wait()
}

func (f *Forwarder) change(apply func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	apply()
	f.thawed.Broadcast()
}

func (f *Forwarder) cutAll() {
	for p := range f.pairs {
		f.cut(p)
	}
}

func (f *Forwarder) cut(p *pair) {
	reset(p.client)
	reset(p.server)
	delete(f.pairs, p)
}

func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	_ = conn.Close()
}

func (f *Forwarder) serve(client *net.TCPConn) {
	p := f.connect(client)
	if p == nil {
		reset(client)
		return
	}
	fromClient, fromServer := io.Discard, io.Discard
	if f.tap != nil {
		var ended func()
		fromClient, fromServer, ended = f.tap()
		defer ended()
	}
	var upward sync.WaitGroup
	upward.Go(func() { f.pump(p, p.client, p.server, fromClient) })
	f.pump(p, p.server, p.client, fromServer)
	upward.Wait()
	_, _ = p.client.Close(), p.server.Close()
	f.change(func() { delete(f.pairs, p) })
}

func (f *Forwarder) connect(client *net.TCPConn) *pair {
	var refusing bool
	f.change(func() { refusing = f.refusing })
	if refusing {
		return nil
	}
	dialer := net.Dialer{Timeout: Patience}
	conn, err := dialer.DialContext(context.Background(), "tcp", f.target)
	server, ok := conn.(*net.TCPConn)
	if err != nil || !ok {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.refusing {
		reset(server)
		return nil
	}
	p := &pair{client, server}
	f.pairs[p] = struct{}{}
	return p
}

// pump copies one direction, and passes its end on as a half-close.
func (f *Forwarder) pump(p *pair, from, to *net.TCPConn, tap io.Writer) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if !f.awaitThaw(p) {
			return
		}
		if err != nil {
			_ = to.CloseWrite()
			return
		}
		if _, err := tap.Write(buffer[:n]); err != nil {
			f.change(func() { f.cut(p) })
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// awaitThaw reports false if the pair has been cut.
func (f *Forwarder) awaitThaw(p *pair) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for {
		if _, open := f.pairs[p]; !open || !f.frozen {
			return open
		}
		f.thawed.Wait()
	}
}
