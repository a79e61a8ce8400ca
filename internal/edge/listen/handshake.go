package listen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/edge/wsconn"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/rules"
)

// errUnremarkable ends a connection without an audit record: a load balancer's
// health check, a CA's visit, or a refusal that the server audits itself.
var errUnremarkable = errors.New("nothing to report")

// handshake takes one connection from accept to the server's handler.
type handshake struct {
	*settings
	opts    *Options
	raw     net.Conn
	place   *budget.Place
	undo    []func()
	conn    Conn
	check   string             // the audit log's name for the step under way
	hello   string             // describes the TLS ClientHello, once it has come
	refused *rules.Certificate // what the client showed in a TLS handshake that failed
}

func (h *handshake) run(ctx context.Context, done func()) {
	done = sync.OnceFunc(done)
	defer done()
	defer func() {
		if cause := recover(); cause != nil {
			h.opts.Log.Error().Str("listener", h.Name).Str("panic", fmt.Sprint(cause)).Bytes("stack", debug.Stack()).Msg("internal error; closing the connection")
			h.abandon()
		}
	}()
	h.conn = Conn{Conn: h.raw, Place: h.place, Listener: h.Name, Remote: addrPort(h.raw.RemoteAddr()), Local: addrPort(h.raw.LocalAddr())}
	if err := h.complete(ctx); err != nil {
		if ctx.Err() == nil && !errors.Is(err, errUnremarkable) {
			h.report(err)
		}
		h.abandon()
		return
	}
	done()
	// A copy, so that a long-lived connection does not keep the handshake.
	conn := h.conn
	conn.Free = h.freeAll()
	h.opts.Handle(&conn)
}

// freeAll returns the one function that gives back all that was taken.
func (h *handshake) freeAll() func() {
	if h.conn.Free == nil {
		undo := h.undo
		h.conn.Free = sync.OnceFunc(func() {
			for _, free := range undo {
				if free != nil {
					free()
				}
			}
		})
	}
	return h.conn.Free
}

func (h *handshake) abandon() {
	_ = h.raw.Close()
	h.freeAll()()
}

func (h *handshake) complete(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(h.HandshakeTimeout))
	defer cancel()
	raw := h.raw
	keep := context.AfterFunc(ctx, func() { _ = raw.Close() })
	for _, step := range []func(context.Context) error{h.readProxy, h.admit, h.secure, h.upgrade} {
		if err := step(ctx); err != nil {
			keep()
			return h.orTimeout(ctx, err)
		}
	}
	if !keep() {
		return h.orTimeout(ctx, ctx.Err())
	}
	return nil
}

func (h *handshake) orTimeout(ctx context.Context, err error) error {
	if ctx.Err() == nil || errors.Is(err, errBusy) {
		return err
	}
	return fmt.Errorf("the handshake did not finish within %s", time.Duration(h.HandshakeTimeout))
}

func (h *handshake) readProxy(context.Context) error {
	peer := h.conn.Remote.Addr().WithZone("")
	if !slices.ContainsFunc(h.ProxyFrom, func(n config.Network) bool { return n.Contains(peer) }) {
		return nil
	}
	h.check = "handshake.proxy"
	header, err := readProxyHeader(h.raw)
	if err != nil {
		return err
	}
	// A balancer that speaks for itself, or for a client without an IP address,
	// leaves the socket's addresses in force.
	if remote, local, ok := header.TCPAddrs(); ok && header.Command.IsProxy() {
		h.conn.Remote, h.conn.Local = addrPort(remote), addrPort(local)
	}
	return nil
}

func (h *handshake) admit(context.Context) error {
	if h.opts.Admit == nil {
		return nil
	}
	free, ok := h.opts.Admit(h.Name, h.conn.Remote)
	if !ok {
		return errUnremarkable
	}
	h.undo = append(h.undo, free)
	return nil
}

func (h *handshake) upgrade(context.Context) error {
	if !h.URL.WebSocket() {
		return nil
	}
	h.check = "handshake.websocket"
	stream, err := wsconn.Accept(h.conn.Conn, wsconn.Policy{Paths: h.Paths, Origins: h.Origins})
	if errors.Is(err, wsconn.ErrNoRequest) {
		return errUnremarkable
	}
	h.conn.Conn = stream
	return err
}

func (h *handshake) report(err error) {
	// The record has the addresses; without them, repeats read alike and are summed.
	cause := err.Error()
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Addr != nil {
		cause = network.Err.Error()
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		cause = "the client hung up"
	}
	h.opts.Audit(audit.Record{
		Event: audit.Handshake, Check: h.check, Action: "close", From: audit.FromClient,
		Listener: h.Name, Remote: h.conn.Remote, Detail: fmt.Sprintf("The handshake failed: %.300s.%s", cause, h.hello),
	}.WithCert(cmp.Or(h.conn.Cert, h.refused)))
}

// hungUp reports whether a read failed because the peer closed or reset.
func hungUp(err error) bool {
	network, ok := errors.AsType[*net.OpError](err)
	return errors.Is(err, io.EOF) || ok && network.Op == "read"
}
