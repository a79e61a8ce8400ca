package proxy

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/listen"
	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/hold"
	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// newcomer is a client's connection from its first byte of MQTT until a path takes it over.
type newcomer struct {
	*listen.Conn
	server *Server
	peer   *gate.Peer
	// deadline is when connect_timeout has passed.
	deadline wire.Instant

	upstream *upstream.Upstream
	origin   upstream.Origin
	connect  packet.Connect // after any rewriting; it points into frame
	frame    []byte
	readable bool      // false if connect is incomplete, which only observing lets through
	pending  []byte    // read behind the CONNECT
	until    time.Time // when its token ends the connection, or zero
	loggedIn bool      // the broker, or the client's session, has accepted it
}

// serve is a CONNECT's whole way from its listener to one of the two paths. It runs in the
// handshake's goroutine, which ends with it.
//
//  1. read takes the first frame. It routes the client and then has the validator check the frame,
//     in that order because exceptions to the checks may depend on the upstream.
//  2. authenticate, in login.go, holds the client to its certificate and to the methods of [auth].
//  3. authorise asks the blocks and the rules.
//  4. attach gives the connection to a held session, which first has the broker check the login.
//     Any other client is relayed. On either path, a verified client may get the upstream's login.
//
// No broker is dialled before the last step.
func (s *Server) serve(c *listen.Conn) {
	n := &newcomer{Conn: c, server: s, peer: s.gate.NewPeer(c.Listener, c.Remote, c.Cert)}
	if !s.arrivals.enter() {
		n.dismiss(nil)
		return
	}
	defer s.arrivals.active.Done()
	timeout := s.config.Load().Limits.ConnectTimeout.Std()
	n.deadline = wire.Now().Add(timeout)
	ctx, cancel := context.WithTimeout(s.arrivals.ctx, timeout)
	defer cancel()

	if !n.read(ctx) {
		return
	}
	refusal := n.authenticate(ctx)
	if refusal == nil {
		refusal = n.authorise()
	}
	if refusal == nil {
		refusal = n.attach(ctx)
	}
	if refusal != nil {
		n.refuse(refusal)
		return
	}
	n.Place.LoggedIn()
	// A reload or a revocation since authorise could not yet find this connection.
	if live, admitted := s.gate.RejudgeOne(n.peer); admitted {
		s.expelIfUntrusted(&live)
	}
	if !n.until.IsZero() {
		s.gate.EndWithToken(n.peer, n.until)
	}
	if n.loggedIn {
		s.held.sessions.Admitted()
	}
}

// read reports whether a CONNECT has come and passed the validator. If not, it has ended the connection.
func (n *newcomer) read(ctx context.Context) bool {
	var f validate.Frame
	var noMemory error
	data, err := wire.ReadUntil(ctx, n.Conn.Conn, func(data []byte) bool {
		n.route(data)
		if n.peer.Next(validate.FromClient, data, &f) != validate.NeedMore {
			return true
		}
		header, _ := packet.ParseHeader(data) // the validator has passed what there is of it
		noMemory = n.Place.Received(ctx, len(data), header.Total())
		return noMemory != nil
	})
	n.Place.Heard()
	err = cmp.Or(err, noMemory)
	switch {
	case f.Verdict == validate.Close:
		n.peer.Ended(gate.ByWall, gate.WhyClosed(&f))
		n.dismiss(protocol.IfFits(f.Reply, protocol.MaxPacketSize(&f.Connect)))
	case err == nil:
		n.connect, n.frame, n.readable, n.pending = f.Connect, f.Bytes, f.Readable, data[f.Size:]
		return true
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		n.refuse(&gate.Refusal{Code: validate.ConnectTimeout.Code(), Why: n.peer.Raise(validate.ConnectTimeout, validate.FromClient, "")})
	case ctx.Err() != nil:
		n.refuse(&gate.Refusal{Code: packet.ServerUnavailable, Why: wire.ErrStopped.Error()})
	default:
		if by, why := n.peer.Lost(validate.FromClient, err); len(data) > 0 || by == gate.ByWall { // or else it is a health check, and no news
			n.peer.Ended(by, why)
		}
		n.dismiss(nil)
	}
	return false
}

// route learns who the client claims to be, from a CONNECT that is whole but not yet checked, and
// chooses its upstream.
func (n *newcomer) route(data []byte) {
	header, err := packet.ParseHeader(data)
	if err != nil || header.Type != packet.CONNECT || len(data) < header.Total() {
		return
	}
	n.peer.LoggingIn()
	var connect packet.Connect
	if fault, ok := errors.AsType[*packet.Error](connect.Parse(data[:header.Total()])); ok && fault.Fault != packet.Trailing {
		// The fields in front of a fault will do, but a wrong length may have drawn the password into one.
		connect.ClientID, connect.Username = beforeNextField(connect.ClientID), beforeNextField(connect.Username)
	}
	client := n.peer.Client()
	client.ID, client.Username, client.Version = string(connect.ClientID), n.server.methods.Load().NameOf(connect.Username), connect.Version
	n.chooseUpstream(&client)
	if n.upstream.CertAsUsername() && n.CertName != "" {
		client.Username = n.CertName
	}
	n.origin = upstream.Origin{ClientID: client.ID, Remote: n.Remote, Local: n.Local, CertName: n.CertName, TLS: n.TLS}
	n.peer.Identify(client)
}

func (n *newcomer) chooseUpstream(client *rules.Client) {
	n.upstream = n.server.router.Route(upstream.Request{Listener: n.Listener, SNI: n.SNI, ClientID: client.ID, Username: client.Username})
	client.Upstream = n.upstream.Name()
}

// beforeNextField cuts text where a swallowed field would begin: the length of one below 8 KiB
// starts with a control character.
func beforeNextField(text []byte) []byte {
	if i := slices.IndexFunc(text, func(b byte) bool { return b < ' ' }); i >= 0 {
		return text[:i]
	}
	return text
}

// authorise may take the will out of the CONNECT.
func (n *newcomer) authorise() *gate.Refusal {
	hadWill := n.connect.Will != nil
	refusal := n.peer.MayConnect(&n.connect)
	if hadWill && n.connect.Will == nil {
		n.frame = n.connect.Append(nil)
	}
	return refusal
}

// attach waits for a held session's decision, which internal/session/admission.go makes. A client
// that has no session, and is to get none, is relayed: it gets a connection of its own to the
// broker, which answers its CONNECT.
func (n *newcomer) attach(ctx context.Context) *gate.Refusal {
	held, refusal := n.server.held.sessions.Admit(ctx, &hold.Client{
		Conn: n.Conn.Conn, Peer: n.peer, Connect: &n.connect, Unreadable: !n.readable, Pending: n.pending, Origin: n.origin, OnClose: n.Free,
	})
	if n.loggedIn = held; held || refusal != nil {
		return refusal
	}
	return n.relay(ctx)
}

// refuse is the one place where a gate.Refusal becomes a CONNACK, in whatever way the client's version allows.
func (n *newcomer) refuse(refusal *gate.Refusal) {
	n.peer.Ended(gate.ByWall, refusal.Why)
	maxSize, lastWords := protocol.MaxPacketSize(&n.connect), n.peer.Protocol.AppendClose(nil, refusal.Code)
	if len(refusal.Properties) > 0 && n.connect.Version == packet.V5 {
		connack := packet.Connack{Code: refusal.Code, Properties: refusal.Properties}
		protocol.FitConnack(&connack, maxSize)
		lastWords = connack.Append(nil, packet.V5)
	}
	n.dismiss(protocol.IfFits(lastWords, maxSize))
}

func (n *newcomer) dismiss(lastWords []byte) {
	n.peer.Wrote(validate.FromBroker, lastWords)
	n.server.driver.Dismiss(n.Conn.Conn, lastWords, n.Free)
}
