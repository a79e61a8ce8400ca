// Package httpcap caps the connections of an HTTP server. A cap that fits the reserve of file
// descriptors is small, so a connection that asks nothing gives way to a new one.
package httpcap

import (
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// grace is how long a connection may take over its request while another waits for its place.
	grace = 500 * time.Millisecond
	poll  = 10 * time.Millisecond
)

// Listener has at most its limit of connections open, and one more that waits for a place.
type Listener struct {
	net.Listener
	limit int

	mu     sync.Mutex
	closed bool
	// quietSince has each connection, with the zero time while a request is being served.
	quietSince map[net.Conn]time.Time
}

// Wrap sets the ConnState of server, which must then serve the result, with or without TLS on top.
func Wrap(socket net.Listener, server *http.Server, limit int) *Listener {
	l := &Listener{Listener: socket, limit: limit, quietSince: map[net.Conn]time.Time{}}
	server.ConnState = l.note
	return l
}

// Accept waits for a place only once there is a connection, so that none is closed without need.
func (l *Listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	for {
		switch placed, closed := l.place(conn); {
		case placed:
			return conn, nil
		case closed:
			_ = conn.Close()
			return nil, net.ErrClosed
		}
		time.Sleep(poll)
	}
}

func (l *Listener) place(conn net.Conn) (placed, closed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.quietSince) >= l.limit {
		var quietest net.Conn
		earliest := time.Now().Add(-grace)
		for other, since := range l.quietSince {
			if !since.IsZero() && since.Before(earliest) {
				quietest, earliest = other, since
			}
		}
		if quietest == nil {
			return false, l.closed
		}
		_ = quietest.Close()
		delete(l.quietSince, quietest)
	}
	l.quietSince[conn] = time.Now()
	return true, false
}

func (l *Listener) note(conn net.Conn, state http.ConnState) {
	if secured, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = secured.NetConn()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch _, placed := l.quietSince[conn]; {
	case !placed, state == http.StateNew:
	case state == http.StateActive:
		l.quietSince[conn] = time.Time{}
	case state == http.StateIdle:
		l.quietSince[conn] = time.Now()
	default:
		delete(l.quietSince, conn)
	}
}

// Close also ends an Accept that waits for a place.
func (l *Listener) Close() error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	return l.Listener.Close()
}
