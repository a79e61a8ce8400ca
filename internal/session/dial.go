package session

import (
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// purpose is what a connection to the broker is for.
type purpose uint8

const (
	// forLink resumes the broker's session under the real id, and stays.
	forLink purpose = iota
	// forWipe ends the broker's session under the real id.
	forWipe
	// forScreening tries credentials under another id.
	forScreening
)

// outcome is what the broker made of a CONNECT.
type outcome uint8

const (
	accepted outcome = iota
	refused
	// hungUp is a close without a CONNACK: a refusal, or a balancer with no broker behind it.
	hungUp
	unreachable
)

// dial is the one connection to the broker that is being opened.
type dial struct {
	conn    ConnID
	purpose purpose
	login   *login
	by      *candidate // nil for a dial on the session's own account
}

func (s *Session) startDial(purpose purpose, l *login, by *candidate) {
	s.dial = &dial{conn: s.nextConn(), purpose: purpose, login: l, by: by}
	if purpose == forWipe && s.exists {
		s.record.MaybeWiped, s.outbox.recordChanged = true, true
	}
	action := Dial{
		Conn: s.dial.conn, Connect: l.connect(s.clientID, purpose, &s.settings), Client: s.record.Client, Background: by == nil,
		Origin: upstream.Origin{Remote: s.record.Remote, Local: s.record.Local, CertName: s.record.CertName},
	}
	if by != nil {
		action.Client, action.Origin = by.Client, by.Origin
	}
	// The side connection goes to the address of a pool that the link would.
	action.Origin.ClientID = s.clientID
	if purpose == forScreening {
		action.Connect.ClientID = []byte(by.SideID)
	}
	s.outbox.do(action)
}

// Connected answers a Dial with the broker's CONNACK, which is not kept. Whether
// it accepts or refuses, the connection is open until the session closes it.
func (s *Session) Connected(now time.Time, connack *packet.Connack) {
	s.now = now
	d := s.dial
	result := judgeConnack(connack.Code)
	switch {
	case result != accepted:
		s.outbox.do(Close{Conn: d.conn, Why: "it refused the CONNECT: " + packet.ConnackCode(packet.V5, connack.Code).String(), ByPeer: true})
	case d.purpose != forLink:
		s.dismiss(d)
	}
	s.dialed(result, connack)
}

// DialFailed answers a Dial that got no CONNACK. brokerHungUp says that the
// CONNECT was sent and the other end then closed.
func (s *Session) DialFailed(now time.Time, brokerHungUp bool) {
	s.now = now
	if brokerHungUp {
		s.dialed(hungUp, nil)
	} else {
		s.dialed(unreachable, nil)
	}
}

func (s *Session) dialed(result outcome, connack *packet.Connack) {
	d := s.dial
	s.dial = nil
	s.trackOutage(result)
	if d.by != nil {
		s.candidateDialed(d, result, connack)
		return
	}
	if result == accepted && d.purpose == forLink {
		s.rememberBroker(connack)
	}
	s.redialed(d, result, connack)
	// A candidate that waited for this dial need not wait for a second to fail.
	if c := s.candidate; c != nil && result == unreachable && c.step == stepWaiting && s.mayTry(c) {
		s.resumeOffline(c)
	}
}

func judgeConnack(code packet.Code) outcome {
	switch packet.ConnackCode(packet.V5, code) {
	case packet.Success:
		return accepted
	case packet.ServerUnavailable, packet.ServerBusy, packet.QuotaExceeded, packet.ConnectionRateExceeded,
		packet.UseAnotherServer, packet.ServerMoved, packet.UnspecifiedError, packet.ImplementationSpecificError:
		return unreachable
	}
	return refused
}

// dismiss closes an accepted connection that is of no more use.
func (s *Session) dismiss(d *dial) {
	p := peer{conn: d.conn, version: d.login.Version}
	p.sendDisconnect(packet.Success, nil)
	s.hangUp(&p, "", false)
}

// trackOutage keeps the start of an outage, which a restart must not move.
func (s *Session) trackOutage(result outcome) {
	out := (result == unreachable || result == hungUp) && s.link == nil
	if !s.exists || out != s.record.OutageSince.IsZero() {
		return
	}
	s.record.OutageSince = time.Time{}
	if out {
		s.record.OutageSince = s.now
	}
	s.outbox.recordChanged = true
}

// rememberBroker keeps what a 5.0 broker says of itself, to tell the device even in an outage.
func (s *Session) rememberBroker(connack *packet.Connack) {
	var kept packet.Properties
	for p := range connack.Properties.All() {
		switch p.ID {
		case packet.RetainAvailable, packet.MaximumPacketSize, packet.WildcardSubscriptionAvailable,
			packet.SubscriptionIdentifierAvailable, packet.SharedSubscriptionAvailable, packet.ResponseInformation:
			kept = append(kept, p.Raw...)
		}
	}
	if !slices.Equal(kept, s.record.BrokerProperties) {
		s.record.BrokerProperties = kept
		s.outbox.recordChanged = true
	}
}
