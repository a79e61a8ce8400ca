package proxy

import (
	"context"
	"errors"
	"slices"

	"github.com/mqttwall/mqttwall/internal/edge/listen"
	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/relay"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// admit takes a connection from its listener to one of the two paths. It runs in the handshake's
// goroutine, which ends with it.
func (s *Server) admit(c *listen.Conn) {
	a := &arrival{conn: c.Conn, peer: s.gate.NewPeer(c.Listener, c.Remote, c.Cert), done: c.Release}
	if !s.arrivals.enter() {
		s.dismiss(a, nil)
		return
	}
	defer s.arrivals.active.Done()
	timeout := s.config.Load().Limits.ConnectTimeout.Std()
	deadline := wire.Now().Add(timeout)
	ctx, cancel := context.WithTimeout(s.arrivals.ctx, timeout)
	defer cancel()

	if !s.readConnect(ctx, c, a) {
		return
	}
	if code, why := s.permit(c, a); code != packet.Success {
		s.refuse(a, code, why)
		return
	}
	if !s.admitHeld(ctx, a) {
		s.relay(ctx, a, deadline)
	}
	// A reload or a revocation since permit could not yet find this connection.
	if live, admitted := s.gate.RejudgeOne(a.peer); admitted {
		s.expelIfRevoked(&live)
	}
}

// readConnect reads and checks the first frame. If it reports false, it has ended the connection.
func (s *Server) readConnect(ctx context.Context, c *listen.Conn, a *arrival) bool {
	inTime := a.interruptReads(ctx)
	var data []byte
	var f validate.Frame
	var err error
	for f.Verdict == validate.NeedMore && err == nil {
		if data, err = a.read(data); err == nil {
			s.identify(c, a, data)
			a.peer.Next(validate.FromClient, data, &f)
		}
	}
	switch interrupted := !inTime(); {
	case f.Verdict == validate.Close:
		a.peer.Ended(gate.ByWall, gate.WhyClosed(&f))
		s.dismiss(a, f.Reply)
	case interrupted && errors.Is(ctx.Err(), context.DeadlineExceeded):
		s.refuse(a, validate.ConnectTimeout.Code(), a.peer.Raise(validate.ConnectTimeout, validate.FromClient, ""))
	case interrupted:
		s.refuse(a, packet.ServerUnavailable, wire.ErrStopped.Error())
	case err != nil:
		if len(data) > 0 { // or else it is a health check, and no news
			a.peer.Ended(gate.WhyLost(validate.FromClient, err))
		}
		s.dismiss(a, nil)
	default:
		a.connect, a.frame, a.readable, a.pending = f.Connect, f.Bytes, f.Readable, data[f.Size:]
		return true
	}
	return false
}

// identify learns who the client claims to be from a CONNECT that is whole but not yet checked,
// since exceptions and audit records depend on that.
func (s *Server) identify(c *listen.Conn, a *arrival, data []byte) {
	header, err := packet.ParseHeader(data)
	if err != nil || header.Type != packet.CONNECT || len(data) < header.Total() {
		return
	}
	var connect packet.Connect
	if fault, ok := errors.AsType[*packet.Error](connect.Parse(data[:header.Total()])); ok && fault.Fault != packet.Trailing {
		// The fields in front of a fault will do, but a wrong length may have drawn the password into one.
		connect.ClientID, connect.Username = beforeNextField(connect.ClientID), beforeNextField(connect.Username)
	}
	client := a.peer.Client()
	client.ID, client.Username, client.Version = string(connect.ClientID), string(connect.Username), connect.Version
	a.upstream = s.router.Route(upstream.Request{Listener: c.Listener, SNI: c.SNI, ClientID: client.ID, Username: client.Username})
	client.Upstream = a.upstream.Name()
	if a.upstream.CertAsUsername() && c.CertName != "" {
		client.Username = c.CertName
	}
	a.origin = upstream.Origin{ClientID: client.ID, Remote: c.Remote, Local: c.Local, CertName: c.CertName}
	a.peer.Identify(client)
}

// beforeNextField cuts text where a swallowed field would begin: the length of one below 8 KiB
// starts with a control character.
func beforeNextField(text []byte) []byte {
	if i := slices.IndexFunc(text, func(b byte) bool { return b < ' ' }); i >= 0 {
		return text[:i]
	}
	return text
}

// permit applies the certificate's identity and the rules to a CONNECT, which it may rewrite.
func (s *Server) permit(c *listen.Conn, a *arrival) (code packet.Code, why string) {
	deny := func(code packet.Code, rule, why string) (packet.Code, string) {
		a.peer.Deny(packet.CONNECT, rule, gate.ActionDeny, why)
		a.peer.LoginFailed()
		return code, why
	}
	certAsUsername, hadWill := a.upstream.CertAsUsername(), a.connect.Will != nil
	switch {
	case !c.AllowsClientID(a.peer.Client().ID):
		return deny(packet.ClientIdentifierNotValid, "client_id_must_match", "The client id is not the name in the client's certificate.")
	case certAsUsername && c.CertName == "":
		return deny(packet.NotAuthorized, "cert_as_username", "This upstream takes only clients with a certificate that names them.")
	case certAsUsername:
		a.connect.HasUsername, a.connect.Username = true, []byte(c.CertName)
	}
	if code, why = a.peer.MayConnect(&a.connect); code != packet.Success {
		return code, why
	}
	if certAsUsername || hadWill && a.connect.Will == nil {
		a.frame = a.connect.Append(nil)
	}
	return packet.Success, ""
}

// relay opens the client's own connection to the broker.
func (s *Server) relay(ctx context.Context, a *arrival, deadline wire.Instant) {
	opening := relay.Opening{Peer: a.peer, Upstream: a.upstream, Frame: a.frame, Connect: &a.connect, Deadline: deadline}
	if code, why := relay.CheckOpening(opening); code != packet.Success {
		s.refuse(a, code, why)
		return
	}
	broker, err := a.upstream.Dial(ctx, a.origin)
	if err != nil {
		s.refuse(a, packet.ServerUnavailable, "cannot reach the broker: "+err.Error())
		return
	}
	relay.Start(s.driver, relay.Sockets{Client: a.conn, Broker: broker, Pending: a.pending, Closed: a.done}, opening)
}
