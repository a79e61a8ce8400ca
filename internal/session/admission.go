package session

import (
	"math"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Admission is how a client becomes a session's device. It answers two questions, in this order:
//
//  1. May this identity ask for the client id? The session knows its owner, and answers in Eligible.
//  2. Does the broker accept its login? The link asks: see link/login_check.go.
//
// Until both are answered the client is a candidate, and nothing of the session changes for it:
// a device that is connected stays connected. The link then calls Admit or Refuse.

// standBackFor is how long a candidate waits for the last messages of another identity to reach the broker.
const standBackFor = 2 * time.Second

// Arrival is a client whose CONNECT has passed the validator and the rules.
type Arrival struct {
	// Connect must stay unchanged until the client is accepted, relayed or refused.
	Connect *packet.Connect
	Client  rules.Client
	Origin  upstream.Origin
	// Hold says that policy would hold the client if it had no session yet.
	Hold bool
	// AssignedID says that mqttwall chose the client id.
	AssignedID bool
	// SideClientID is a client id that nobody else uses, to try a login under.
	SideClientID string
	Judge        Judge
	// FormerUsername is set if a rule lets the client resume a session that has this user name.
	FormerUsername *string
	// AsUpstream says that mqttwall vouches for the client, and that the broker gets the upstream's login.
	AsUpstream bool
	// Vouched says that mqttwall has verified the client, so that a shared link need not ask the broker.
	Vouched bool
	// Unproven says that its user name cannot count as the owner's, which mqttwall verifies.
	Unproven bool
}

// expiry returns for how many seconds the client asks its session to outlast its connection.
func (a *Arrival) expiry() uint32 {
	if a.Connect.Version == packet.V5 {
		asked, _ := a.Connect.Properties.Uint(packet.SessionExpiryInterval)
		return asked
	}
	if a.Connect.CleanStart {
		return 0
	}
	return math.MaxUint32
}

// Persistent reports whether the client asks for a session that outlasts its connection.
func (a *Arrival) Persistent() bool { return a.expiry() > 0 }

// candidate is the one client that a session is deciding on. It implements link.Candidate.
type candidate struct {
	Arrival
	session     *Session
	conn        outbox.ConnID
	credentials *credentials
	gone        bool // it has closed its connection
	// standsBack says that it waits, until patience ends, for a session that is ending to make way.
	standsBack bool
	patience   time.Time
}

// Arrive starts an admission, which ends in an Accept, a Relay or a Refusal. It
// fails while another is under way, or once the session is removed or stopping;
// the driver then waits and tries again.
func (s *Session) Arrive(now time.Time, a Arrival) (outbox.ConnID, bool) {
	if s.candidate != nil || s.phase == removed || s.stopping() {
		return 0, false
	}
	s.clock.Set(now)
	if s.phase.exists() {
		s.advanceLifetime()
	}
	s.candidate = &candidate{Arrival: a, session: s, conn: s.out.NextConn(), credentials: credentialsOf(&a), patience: s.clock.In(standBackFor)}
	return s.candidate.conn, true
}

// CheckBeforeClaim says what a client must pass before the node that runs this session is asked to
// hand it over, so that a stranger cannot make sessions move. It returns a refusal, or logins that
// the broker must judge, or neither. The whole admission follows once the session is here.
func (m *Machine) CheckBeforeClaim(a Arrival) (refusal *link.Refusal, logins *link.FirstLogins) {
	c := &candidate{Arrival: a, session: &m.Session, credentials: credentialsOf(&a)}
	switch {
	case !m.phase.exists():
		return nil, nil
	case m.settings.NoUpstream && m.phase != ended:
		return &link.Refusal{Code: packet.ServerUnavailable, Cause: notice.NoUpstream}, nil
	case !c.Eligible() && (!m.endsSoon() || c.Client.Upstream != m.record.Get().Client.Upstream):
		return &link.Refusal{Code: packet.NotAuthorized, Cause: notice.OtherOwner}, nil
	}
	if m.own == nil {
		return nil, m.port.FirstLogins(c)
	}
	return nil, m.own.FirstLogins(c)
}

// advance settles what needs no broker, and leaves the rest to the link.
func (c *candidate) advance() {
	s := c.session
	c.standsBack = false
	switch status, isNew := s.link.Status(), !s.phase.exists(); {
	case status.Checking:
		s.link.CheckLogin(c)
	case c.gone || s.stopping():
		c.Refuse(link.Refusal{Code: packet.ServerUnavailable})
	case !isNew && s.settings.NoUpstream:
		c.Refuse(link.Refusal{Code: packet.ServerUnavailable, Cause: notice.NoUpstream})
	case !c.Eligible():
		c.StandBack()
	case status.Dialling:
		// The link is reconnecting, and the broker is asked one thing at a time.
		s.link.ResumeOffline(c)
	case isNew && !c.Hold:
		s.candidate = nil
		s.vacateFor(c)
	case isNew && s.storeFull:
		c.Refuse(link.Refusal{Code: packet.ServerUnavailable, Cause: notice.NoRoom})
	default:
		s.link.CheckLogin(c)
	}
}

// IsOwner compares user name and certificate. The password is no part of an identity, so the
// owner stays the owner when it changes. The user name may change only where a rule says so.
func (c *candidate) IsOwner() bool {
	owner := c.session.record.Get().Client
	renamed := c.FormerUsername != nil && *c.FormerUsername == owner.Username && sameCertificate(owner.Cert, c.Client.Cert)
	return !c.Unproven && (renamed || sameOwner(owner, c.Client))
}

// endsSoon holds for a session that has ended, or ends with its connection. It keeps nothing for
// its owner, so another identity may have the client id, as it would at the broker.
func (s *Session) endsSoon() bool { return s.phase == ended || s.record.Get().Expiry == 0 }

// Eligible keeps another identity out. No setting lets one in while messages are owed to the
// broker: they would be published under the newcomer's name. Nor may one that is
// routed to another upstream get onto this one through its client id.
func (c *candidate) Eligible() bool {
	s := c.session
	if !s.phase.exists() || c.IsOwner() {
		return true
	}
	r := s.record.Get()
	return s.toBroker.Len() == 0 && c.Client.Upstream == r.Client.Upstream &&
		(s.settings.ReplaceOwner || s.endsSoon() && (r.Will == nil || s.phase == connected))
}

// StandBack refuses another identity, unless the session is about to make way.
func (c *candidate) StandBack() {
	s := c.session
	switch otherUpstream := c.Client.Upstream != s.record.Get().Client.Upstream; {
	case !s.endsSoon() || otherUpstream && s.phase == connected:
		c.Refuse(link.Refusal{Code: packet.NotAuthorized, Cause: notice.OtherOwner})
	case s.clock.Due(c.patience):
		c.Refuse(link.Refusal{Code: packet.ServerUnavailable, Cause: notice.StillOwes})
	default:
		s.link.CancelLoginCheck()
		c.standsBack = true
	}
}

// Displace takes over the connection of another identity that has a will or messages left. Those
// must go out under its own login first, so the candidate then has to stand back.
func (c *candidate) Displace() bool {
	s := c.session
	displaces := s.phase == connected && s.endsSoon() && !c.IsOwner() && s.owesMessages()
	if displaces {
		s.closeDevice(packet.SessionTakenOver, takenOver)
	}
	return displaces
}

// Unsupported follows MQTT-3.2.2-13.
func (c *candidate) Unsupported(broker packet.Properties) *link.Refusal {
	if available, said := broker.Uint(packet.RetainAvailable); said && available == 0 && c.Connect.Will != nil && c.Connect.Will.Retain {
		return &link.Refusal{Code: packet.RetainNotSupported, Cause: notice.WillRefused}
	}
	return nil
}

func (c *candidate) StartsAnew() bool {
	s := c.session
	return c.Connect.CleanStart || s.phase.exists() && (s.phase == ended || s.record.Get().Expiry == 0 || !c.IsOwner())
}

// Known is false for a new password, and for any other change in what the broker may judge by.
func (c *candidate) Known() bool { return c.credentials.equal(c.session.credentials.value) }

func (c *candidate) Login() *link.Login { return c.credentials.login() }

func (c *candidate) Identity() (rules.Client, upstream.Origin) { return c.Client, c.Origin }

func (c *candidate) Vouched() bool { return c.Arrival.Vouched }

func (c *candidate) SideID() string { return c.SideClientID }

func (c *candidate) KeepAlive() uint16 { return c.Connect.KeepAlive }

// Admit gives the session to a candidate whose right to it is proven. Without a
// clean start it gets the queues and the subscriptions as they are.
func (c *candidate) Admit(cleanStart bool) {
	s := c.session
	s.candidate = nil
	existed := s.phase.exists()
	s.closeDevice(packet.SessionTakenOver, takenOver) // MQTT-3.1.4-2
	if existed {
		s.settleWill(c.IsOwner(), cleanStart)
	}
	if existed && cleanStart {
		s.discard()
	}
	if !c.Hold && cleanStart && s.toBroker.Len() == 0 {
		s.vacateFor(c)
		return
	}
	if !c.Known() {
		// The link logs in with the new credentials from now on, and only they resume in an outage.
		s.setCredentials(c.credentials)
	}
	if existed && c.IsOwner() && c.Client.Username != s.record.Get().Client.Username {
		c.judgeInheritance()
	}
	s.deviceConnected(c)
	s.out.Do(outbox.Accept{Conn: c.conn})
	s.device.sendConnack(&c.Arrival, existed && !cleanStart)
	if c.gone {
		s.closeDevice(packet.ServerUnavailable, "it left before it was admitted")
	}
}

// judgeInheritance holds what an earlier user name has left to the rules of the new one. The
// messages in both queues are judged as they are sent.
func (c *candidate) judgeInheritance() {
	s := c.session
	s.out.Note(notice.Renamed)
	s.record.Edit().RenamedAt = s.clock.Now()
	for _, f := range s.Filters() {
		if c.Judge.Subscribe(packet.Subscription{Filter: []byte(f.Filter), QoS: f.QoS}, 0).Failed() {
			s.link.LeaveFilter([]byte(f.Filter))
		}
	}
}

// Refuse leaves the session as it was.
func (c *candidate) Refuse(refusal link.Refusal) {
	s := c.session
	s.candidate = nil
	s.link.CancelLoginCheck()
	s.out.Do(outbox.Refusal{Conn: c.conn, Code: refusal.Code, Properties: refusal.Properties, Cause: refusal.Cause})
}
