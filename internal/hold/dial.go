package hold

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/hold/cluster"
	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// dialTimeout bounds the wait for a dial slot, and again that for the broker.
const dialTimeout = 10 * time.Second

// login is one Dial on its way to the broker, for a link or for a login check.
type login struct {
	host     *host
	clientID string
	dial     *outbox.Dial
	// term must still last when the CONNECT is sent, or that would evict another node's link.
	term *cluster.Term
	// unattended says that it is for an absent device, and so has no file yet. hasFile says that it has got one.
	unattended, hasFile, outOfFiles bool

	answer protocol.Answer
	// These are set if the broker has sent a CONNACK, accepting or not.
	conn    net.Conn
	address string
	witness *upstream.Witness
	peer    *gate.Peer
	connack packet.Connack
	pending []byte // read behind the CONNACK
	// onClose must be called when conn is gone.
	onClose func()
}

// run waits its turn, and logs in.
func (l *login) run(ctx context.Context) {
	h := l.host
	l.answer = protocol.NotAsked
	up := h.policy.router.Named(l.dial.Client.Upstream)
	if up == nil {
		return
	}
	g, freeSlot := h.groups.of(up.Name()), func() {}
	if l.dial.Extra {
		if freeSlot = g.takeDialSlot(ctx, up.Limits().MaxDials); freeSlot == nil {
			if !up.Up() {
				l.answer = protocol.Silent // the queue is long because the broker does not answer
			}
			return
		}
	}
	if l.unattended {
		l.hasFile = h.files.take(ctx, l.dial.ForClient)
		l.outOfFiles = !l.hasFile && h.Connections.SpareLinks() <= 0 // or else logins have the files for a moment
	}
	switch attempt := func() protocol.Answer { l.attempt(ctx, up, g); return l.answer }; {
	case l.unattended && !l.hasFile:
	case l.dial.ForClient:
		g.room.connect(ctx, attempt)
	case l.dial.Screening || !l.dial.Extra || !g.room.tight():
		attempt()
	}
	if l.conn == nil || !l.dial.Screening {
		freeSlot()
		return
	}
	// A connection under a side id takes a place at the broker until it is closed.
	free := l.onClose
	l.onClose = func() { free(); freeSlot() }
}

func (l *login) attempt(ctx context.Context, up *upstream.Upstream, g *group) {
	l.dismiss(nil) // what an earlier attempt has left
	waiting, cancel := context.WithTimeout(ctx, l.host.policy.loginTimeout())
	defer cancel()
	connect, shared := l.dial.Connect, up.Login()
	if l.dial.AsUpstream && shared == nil {
		l.answer = protocol.NotAsked // a reload has just taken it away
		return
	} else if l.dial.AsUpstream {
		shared.Into(&connect)
	}
	conn, address, err := up.DialAddress(waiting, l.dial.Origin)
	switch {
	case err != nil:
		l.answer = ReadDialError(err)
		return
	case !l.term.Valid() || ctx.Err() != nil:
		_ = conn.Close() // nothing was sent on it
		l.answer = protocol.NotAsked
		return
	}
	client := l.dial.Client
	client.ID = l.clientID
	l.conn, l.address, l.peer, l.onClose = conn, address, l.host.Gate.NewLink(client), func() {}
	l.witness = up.Witness(address)
	l.peer.SetUpstreamLimit(up.Limits().MaxPacketSize)
	switch l.answer = l.exchange(waiting, connect.Append(nil)); {
	case l.answer == protocol.Refused && l.dial.AsUpstream && protocol.FailedLogin(l.connack.Code):
		// That is an outage until the operator mends it, and no reason to forget a session's login.
		up.ReportAnswer(address)
		l.peer.UpstreamLoginRefused(packet.ConnackCode(packet.V5, l.connack.Code))
		l.answer = protocol.Unreachable
		l.dismiss(nil)
	case l.answer == protocol.Silent && ctx.Err() == nil:
		l.witness.GaveUp()
		fallthrough
	case l.answer == protocol.Silent:
		l.dismiss(nil)
	case l.answer == protocol.HungUp || l.answer == protocol.Unreachable:
		if l.dismiss(nil); g.levels.refuses(waiting, up, address, &connect) {
			l.answer = protocol.WrongVersion
		}
	default:
		if up.ReportAnswer(address); l.answer != protocol.WrongVersion {
			g.levels.answered(&connect)
		}
		if l.answer == protocol.Accepted {
			l.onClose = g.room.occupy()
		}
	}
}

// ReadDialError says what a failure to connect to a broker means.
func ReadDialError(err error) protocol.Answer {
	switch {
	case errors.Is(err, syscall.EMFILE), errors.Is(err, context.Canceled):
		return protocol.NotAsked
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return protocol.Silent
	case errors.Is(err, syscall.ECONNRESET), errors.Is(err, io.EOF):
		return protocol.HungUp // before a TLS or WebSocket handshake was through
	}
	return protocol.Unreachable
}

func (l *login) exchange(ctx context.Context, connect []byte) protocol.Answer {
	l.peer.Sent(validate.FromClient, connect)
	l.witness.Sent(connect)
	// A broker may refuse and close before it has read all, so a failed write still leaves its answer to be read.
	_ = wire.Write(ctx, l.conn, connect)
	var f validate.Frame
	data, err := wire.ReadUntil(ctx, l.conn, func(data []byte) bool {
		return l.peer.Next(validate.FromBroker, data, &f) != validate.NeedMore
	})
	switch {
	case err != nil && ctx.Err() != nil:
		return protocol.Silent
	case err != nil:
		return protocol.HungUp
	case f.Verdict != validate.Forward || !f.Readable || f.Header.Type != packet.CONNACK:
		return protocol.Unreachable
	}
	l.connack, l.pending = f.Connack, data[f.Size:]
	return protocol.ReadConnack(f.Connack.Code)
}

// connectForClient logs in without waiting for a dial slot. It may shed a link to make room.
func (l *login) connectForClient(ctx context.Context, up *upstream.Upstream) {
	g := l.host.groups.of(up.Name())
	g.room.connect(ctx, func() protocol.Answer { l.attempt(ctx, up, g); return l.answer })
}

// alsoOnClose has f called when the connection is gone, or at once if there is none.
func (l *login) alsoOnClose(f func()) {
	if first := l.onClose; l.conn != nil {
		l.onClose = func() { first(); f() }
	} else {
		f()
	}
}

// answeredWith returns the CONNACK of a refusal, or nil.
func (l *login) answeredWith() *packet.Connack {
	if l.connack.Code == packet.Success {
		return nil
	}
	return &l.connack
}

// dismiss closes the connection, if there is one.
func (l *login) dismiss(lastWords []byte) {
	if l.conn != nil {
		l.host.Driver.Dismiss(l.conn, lastWords, l.onClose)
		l.conn = nil
	}
}

// dial carries out a machine's Dial, once the last frames of the client id's earlier connections have arrived.
func (a *actor) dial(action outbox.Dial) {
	h := a.host
	ctx, cancel := context.WithCancel(h.life)
	a.cancelDial = cancel
	if action.OnSide {
		go a.checkLoginOnSide(ctx, cancel, &action)
		return
	}
	e := &endpoint{host: h, owner: a, id: action.Conn, from: validate.FromBroker, mentioned: !action.Connect.CleanStart}
	turn := h.LastFrames.Join(action.Client.Upstream, &action.Connect, e.pending)
	unattended := a.admission == nil && !a.machine.Summary().Away.IsZero()
	go func() {
		defer cancel()
		turn.Wait(ctx)
		l := &login{host: h, clientID: a.claim.ClientID, dial: &action, term: a.claim.Term, unattended: unattended}
		l.run(ctx)
		if l.answer == protocol.Accepted {
			turn.Accepted()
		}
		attached := false
		a.do(func(now time.Time) {
			a.cancelDial = nil
			attached = a.loggedIn(now, l, e, turn.Leave)
			// Counted twice for a moment, the file could have another link shed for nothing.
			if attached && l.hasFile && !a.linkCounted {
				a.linkCounted, l.hasFile = true, false
			}
		})
		if l.hasFile {
			h.Connections.CountLinks(-1)
		}
		if !attached {
			l.dismiss(nil)
			turn.Leave()
		}
	}()
}

// loggedIn gives the machine the outcome of its Dial, and reports whether e has the connection now.
func (a *actor) loggedIn(now time.Time, l *login, e *endpoint, onClose func()) bool {
	if a.wasShed && !l.dial.ForClient && !l.dial.Screening && l.answer.MaybeFull() && a.group.links.connected() > 0 {
		a.machine.DialFailed(now, protocol.NotAsked)
		if a.machine.Shed() {
			a.group.room.stillFull(a)
		}
		return false
	}
	if l.conn == nil {
		if a.machine.DialFailed(now, l.answer); l.outOfFiles && a.machine.Shed() {
			a.wasShed = true
			a.group.room.keepShed(a)
			a.auditOutOfFiles()
		}
		return false
	}
	if a.wasShed && !l.dial.Screening && l.answer == protocol.Accepted {
		a.wasShed = false
		a.group.room.forgetShed(a)
	}
	free := l.onClose
	e.peer, e.address, e.witness, e.onClose = l.peer, l.address, l.witness, func() { free(); onClose() }
	e.limitTo(a.host.policy.limitsOf(l.dial.Client.Upstream).MaxPacketSize)
	a.attach(e, l.conn, l.pending)
	if e.mentioned && l.answer == protocol.Accepted {
		e.peer.LinkConnected()
	}
	a.machine.Connected(now, &l.connack)
	if !a.host.policy.hasAddress(a.machine.Upstream().Name, l.address) {
		a.reconfigure() // the config may have changed during the dial
	}
	return true
}
