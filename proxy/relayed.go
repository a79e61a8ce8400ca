package proxy

import (
	"bytes"
	"context"
	"errors"
	"net"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/gate/auth"
	"github.com/mqttwall/mqttwall/internal/hold"
	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/relay"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// relay gives a client a connection of its own to the broker, once the last frames of the client
// id's earlier connections have arrived. The broker's answer is passed on by the relay.
func (n *newcomer) relay(ctx context.Context) *gate.Refusal {
	shared := n.upstream.Login()
	asUpstream := shared != nil && auth.Vouches(n.peer.Client().Login)
	if asUpstream {
		shared.Into(&n.connect)
		n.frame = n.connect.Append(nil)
	}
	opening := relay.Opening{Peer: n.peer, Upstream: n.upstream, Frame: n.frame, Connect: &n.connect, Deadline: n.deadline, Sent: true}
	if refusal := relay.CheckOpening(opening); refusal != nil {
		return refusal
	}
	pair, broker := new(relay.Pair), n.server.held.sessions.Broker(n.upstream.Name())
	turn := n.server.lastFrames.Join(n.upstream.Name(), &n.connect, pair.Pending)
	turn.Wait(ctx)
	login := relayedLogin{newcomer: n, broker: broker}
	broker.Connect(ctx, func() protocol.Answer { return login.attempt(ctx) })
	if asUpstream && protocol.FailedLogin(login.code) {
		login.hangUp()
		turn.Leave()
		return n.peer.UpstreamLoginRefused(packet.ConnackCode(packet.V5, login.code))
	}
	if login.wrongVersion {
		turn.Leave()
		n.peer.Deny(packet.CONNECT, notice.WrongVersion.Name, gate.ActionDeny, notice.Sentence(notice.WrongVersion.Detail))
		return &gate.Refusal{Code: packet.UnsupportedProtocolVersion, Why: notice.WrongVersion.Detail}
	}
	if login.conn == nil {
		turn.Leave()
		return &gate.Refusal{Code: packet.ServerUnavailable, Why: login.failure}
	}
	vacate, free := func() {}, n.Free
	if n.loggedIn {
		vacate = broker.Occupy()
	}
	pair.Start(n.server.driver, relay.Sockets{
		Client: n.Conn.Conn, Broker: login.conn, Pending: n.pending, Answer: login.answer,
		Window: broker.Window(), Witness: login.witness, Turn: turn, Closed: func() { vacate(); free() },
	}, opening)
	return nil
}

// relayedLogin sends a relayed client's CONNECT and waits for the broker's first frame, so that it
// can be sent again if the broker turns out to be full.
type relayedLogin struct {
	*newcomer
	broker hold.Broker
	// conn is nil if there is no answer to pass on, and failure then says why.
	conn    net.Conn
	witness *upstream.Witness
	answer  []byte
	code    packet.Code // of the CONNACK, if there was one
	failure string
	// wrongVersion says that the broker gives no CONNACK at the client's protocol level.
	wrongVersion bool
}

func (l *relayedLogin) attempt(ctx context.Context) protocol.Answer {
	l.hangUp()
	conn, address, err := l.upstream.DialAddress(ctx, l.origin)
	if err != nil {
		l.failure = "cannot reach the broker: " + err.Error()
		return hold.ReadDialError(err)
	}
	l.conn, l.witness = conn, l.upstream.Witness(address)
	l.witness.Sent(l.frame)
	asked := time.Now()
	l.peer.Wrote(validate.FromClient, l.frame)
	// A broker may refuse and close before it has read all, so a failed write still leaves its answer to be read.
	_ = wire.Write(ctx, conn, l.frame)
	l.answer, err = wire.ReadUntil(ctx, conn, hasFirstAnswer)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		l.failure = "the CONNECT was not answered in time"
		// A client can use up its own time, and that says nothing of the broker.
		if time.Since(asked) >= l.server.config.Load().Limits.ConnectTimeout.Std()/2 {
			l.witness.GaveUp()
		}
		l.hangUp()
		return protocol.Silent
	case errors.Is(err, context.Canceled):
		l.failure = wire.ErrStopped.Error()
		l.hangUp()
		return protocol.NotAsked
	case (err != nil || l.acceptedInAnotherVersion()) && l.readable && l.broker.RefusesLevel(ctx, l.upstream, address, &l.connect):
		l.hangUp()
		l.wrongVersion = true
		return protocol.WrongVersion
	case err != nil:
		return protocol.HungUp // the relay finds the connection closed, and says so
	}
	l.upstream.ReportAnswer(address)
	header, _ := packet.ParseHeader(l.answer)
	if header.Type != packet.CONNACK || len(l.answer) < header.Size+connackCodeEnd {
		return protocol.Refused // as yet: AUTH proves no login
	}
	l.code = packet.Code(l.answer[header.Size+connackCodeEnd-1])
	answer := protocol.ReadConnack(l.code)
	if l.loggedIn = answer == protocol.Accepted; answer != protocol.WrongVersion {
		l.broker.Understood(&l.connect)
	}
	return answer
}

// acceptedInAnotherVersion holds for a broker that has read a 5.0 CONNECT as if it were 3.1.1.
func (l *relayedLogin) acceptedInAnotherVersion() bool {
	return l.connect.Version == packet.V5 && bytes.HasPrefix(l.answer, new(packet.Connack).Append(nil, packet.V311))
}

// connackCodeEnd is where a CONNACK's code ends, behind the fixed header.
const connackCodeEnd = 2

// hasFirstAnswer holds once a CONNACK's code has come, or anything that is no CONNACK.
func hasFirstAnswer(data []byte) bool {
	header, err := packet.ParseHeader(data)
	if err != nil {
		return !errors.Is(err, packet.ErrShort) || packet.Type(data[0]>>4) != packet.CONNACK
	}
	return header.Type != packet.CONNACK || len(data) >= header.Size+min(header.Length, connackCodeEnd)
}

func (l *relayedLogin) hangUp() {
	if l.conn != nil {
		l.server.driver.Dismiss(l.conn, nil, nil)
		l.conn = nil
	}
}
