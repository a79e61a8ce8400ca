package session

import (
	"math"
	"time"

	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// evictionWait is how long a replaced link is still read. A broker without a
// queue never repeats what it has sent there.
const evictionWait = time.Second

// Candidate is a client whose CONNECT has passed the validator and the rules.
type Candidate struct {
	// Connect must stay unchanged until the candidate is accepted, relayed or refused.
	Connect *packet.Connect
	Client  rules.Client
	Origin  upstream.Origin
	// Hold says that policy would hold the client if it had no session yet.
	Hold bool
	// AssignedID says that mqttwall chose the client id.
	AssignedID bool
	// SideID is a client id that nobody else uses, to try credentials under.
	SideID string
	Judge  Judge
}

// step is where a candidate's admission stands.
type step uint8

const (
	// stepWaiting waits for a dial of the session's own to end.
	stepWaiting step = iota
	// stepScreening tries its credentials under another id, because some brokers
	// evict the link for a CONNECT under the real one, even if they refuse it.
	stepScreening
	// stepControl tries the stored credentials there, to learn whether screening works at all.
	stepControl
	// stepTrial tries its credentials under the real id.
	stepTrial
	// stepEvicting has been accepted, and waits for the old link to end.
	stepEvicting
)

type candidate struct {
	Candidate
	conn  ConnID
	login *login
	step  step
	gone  bool
	wiped bool // the broker has accepted it with a clean start
	// sideRefusal is how the broker answered on the side, if it refused.
	sideRefusal packet.Code
	// sideUnsure says that a refusal there was only a close, which may have been the network's.
	sideUnsure bool

	successor *dial // the accepted connection that becomes the link
	connack   packet.Connack
	evictBy   time.Time
}

// expiry returns for how many seconds the candidate asks its session to outlast its connection.
func (c *Candidate) expiry() uint32 {
	if c.Connect.Version == packet.V5 {
		asked, _ := c.Connect.Properties.Uint(packet.SessionExpiryInterval)
		return asked
	}
	if c.Connect.CleanStart {
		return 0
	}
	return math.MaxUint32
}

// Persistent reports whether the candidate asks for a session that outlasts its connection.
func (c *Candidate) Persistent() bool {
	return c.expiry() > 0
}

// Arrive starts a candidate's admission, which ends in an Accept, a Relay or a
// Refusal. It fails while another is under way, or once the session is removed or
// stopping; the driver then waits and tries again.
func (s *Session) Arrive(now time.Time, c Candidate) (ConnID, bool) {
	if s.candidate != nil || s.removed || s.stopping() {
		return 0, false
	}
	s.now = now
	if s.exists {
		s.advanceLifetime()
	}
	s.candidate = &candidate{Candidate: c, conn: s.nextConn(), login: newLogin(c.Connect)}
	return s.candidate.conn, true
}

func (s *Session) advanceAdmission() {
	switch c := s.candidate; {
	case c == nil:
	case c.step == stepWaiting && s.dial == nil:
		s.beginAdmission(c)
	case c.step == stepEvicting && (s.link == nil || s.due(c.evictBy)):
		s.admit(c)
	}
}

func (s *Session) admissionDeadline() time.Time {
	if s.candidate == nil {
		return time.Time{}
	}
	return s.candidate.evictBy
}

// startsAnew reports whether accepting the candidate ends the session that is there.
func (s *Session) startsAnew(c *candidate) bool {
	return c.Connect.CleanStart ||
		s.exists && (s.ended() || s.record.Expiry == 0 || !sameOwner(s.record.Client, c.Client))
}

// mayTry reports whether the candidate's identity lets it ask for this client id.
func (s *Session) mayTry(c *candidate) bool {
	return !s.exists || s.record.admits(c.Client, s.toBroker.count() > 0, s.settings.ReplaceOwner)
}

// admits keeps another identity out, for good while messages are owed to the
// broker: they would be published under the newcomer's name. Nor may one
// that is routed to another upstream get onto this one through its client id.
func (r *record) admits(c rules.Client, owesMessages, replaceOwner bool) bool {
	if sameOwner(r.Client, c) {
		return true
	}
	return !owesMessages && c.Upstream == r.Client.Upstream && (replaceOwner || r.Will == nil && !r.Ended.IsZero())
}

func (s *Session) beginAdmission(c *candidate) {
	screens := s.login != nil && !s.settings.Broker.SkipScreening && !s.record.SkipScreening
	switch {
	case c.gone || s.stopping():
		s.refuse(c, packet.ServerUnavailable, nil)
	case !s.exists && !c.Hold:
		s.relay(c)
	case !s.exists && s.storeFull:
		s.refuse(c, packet.ServerUnavailable, causeNoRoom)
	case !s.mayTry(c):
		s.refuse(c, packet.NotAuthorized, causeOtherOwner)
	case s.exists && screens && (s.link != nil || !c.login.equal(s.login)):
		c.step = stepScreening
		s.startDial(forScreening, c.login, c)
	default:
		s.beginTrial(c)
	}
}

func (s *Session) beginTrial(c *candidate) {
	if !s.mayTry(c) {
		s.refuse(c, packet.NotAuthorized, causeOtherOwner)
		return
	}
	c.step = stepTrial
	if s.startsAnew(c) {
		s.startDial(forWipe, c.login, c)
	} else {
		s.startDial(forLink, c.login, c)
	}
}

func (s *Session) candidateDialed(d *dial, result outcome, connack *packet.Connack) {
	c := d.by
	code := packet.NotAuthorized
	if result == refused {
		code = packet.ConnackCode(packet.V5, connack.Code)
	}
	if result == hungUp && s.link != nil {
		result = refused // the broker is evidently there
	}
	switch {
	case c != s.candidate:
		if result == accepted && d.purpose == forLink {
			s.dismiss(d)
		}
	case result == unreachable || result == hungUp:
		s.resumeOffline(c)
	case c.step == stepScreening:
		c.sideUnsure = connack == nil
		s.screened(c, result, code)
	case c.step == stepControl && result == refused && (connack != nil || c.sideUnsure):
		c.sideUnsure = connack == nil
		s.beginTrial(c)
	case c.step == stepControl:
		s.refuse(c, c.sideRefusal, LoginRefused)
	case result == refused:
		s.trialRefused(c, code, connack != nil)
	default:
		s.trialAccepted(c, d, connack)
	}
}

func (s *Session) screened(c *candidate, result outcome, code packet.Code) {
	stored := c.login.equal(s.login)
	switch {
	case result == accepted && stored && !s.startsAnew(c):
		s.admit(c)
	case result == accepted:
		s.beginTrial(c)
	case stored:
		// Either the broker ties credentials to the id, or it has revoked them.
		c.sideRefusal = code
		s.beginTrial(c)
	case s.link != nil:
		c.sideRefusal, c.step = code, stepControl
		s.startDial(forScreening, s.login, c)
	default:
		s.refuse(c, code, LoginRefused)
	}
}

func (s *Session) trialRefused(c *candidate, code packet.Code, explicit bool) {
	s.refuse(c, code, LoginRefused)
	if explicit && c.login.equal(s.login) {
		s.note(causeLinkRefused)
		s.dropLogin(packet.NotAuthorized, "the broker refuses its credentials")
	}
}

func (s *Session) trialAccepted(c *candidate, d *dial, connack *packet.Connack) {
	if c.sideRefusal != packet.Success && !c.sideUnsure {
		s.record.SkipScreening = true
		s.note(causeNoScreening)
	}
	s.rememberBroker(connack)
	if d.purpose == forWipe {
		c.wiped = true
		s.admit(c)
		return
	}
	c.step, c.successor, c.evictBy = stepEvicting, d, s.now.Add(evictionWait)
	c.connack = packet.Connack{SessionPresent: connack.SessionPresent, Properties: connack.Properties.Without()}
}

// resumeOffline decides on a candidate that the broker cannot be asked about.
func (s *Session) resumeOffline(c *candidate) {
	since := s.record.OutageSince
	recent := s.settings.OfflineResume > 0 && !s.due(after(since, s.settings.OfflineResume))
	// The broker has just refused these credentials on the side, and only a live link outweighs that.
	doubted := c.sideRefusal != packet.Success && s.link == nil
	if s.exists && recent && !doubted && c.login.equal(s.login) && !s.startsAnew(c) {
		s.note(causeOfflineResume)
		s.admit(c)
		return
	}
	s.refuse(c, packet.ServerUnavailable, CannotVerify)
}

// admit gives the session to a candidate whose right to it is proven.
func (s *Session) admit(c *candidate) {
	if !s.mayTry(c) {
		// The owner has published while the broker was being asked.
		s.refuse(c, packet.NotAuthorized, causeOtherOwner)
		return
	}
	if !c.wiped && s.startsAnew(c) {
		// The session ended while the broker was being asked.
		if c.successor != nil {
			s.dismiss(c.successor)
		}
		c.successor, c.evictBy = nil, time.Time{}
		s.beginTrial(c)
		return
	}
	s.candidate = nil
	if c.step == stepEvicting || c.wiped {
		s.closeLink("a new login replaces it", nil)
		s.retry.at, s.retry.backoff = time.Time{}, 0
	}
	resumed := s.exists && !c.wiped
	s.closeDevice(packet.SessionTakenOver, "another connection took over its client id") // MQTT-3.1.4-2
	if s.exists {
		s.settleWill(c)
	}
	if s.exists && c.wiped {
		s.discardSession()
	}
	if !c.Hold && c.wiped && s.toBroker.count() == 0 {
		s.exists = false
		s.outbox.do(Relay{Conn: c.conn})
		return
	}
	s.exists, s.record.Ended = true, time.Time{}
	s.setLogin(c.login)
	s.attach(c, resumed)
	if c.successor != nil {
		s.openLink(c.successor.conn, &c.connack, !resumed)
	}
	if c.gone {
		s.closeDevice(packet.ServerUnavailable, "it left before it was admitted")
	}
}

func (s *Session) relay(c *candidate) {
	s.candidate = nil
	s.outbox.do(Relay{Conn: c.conn})
}

// refuse answers a candidate with a failing CONNACK. cause is nil if there is nothing to audit.
func (s *Session) refuse(c *candidate, code packet.Code, cause *Cause) {
	s.candidate = nil
	if c.successor != nil {
		s.dismiss(c.successor)
	}
	if c.step >= stepTrial && s.link != nil {
		s.link.contestedUntil = s.now.Add(s.settings.Broker.AckTimeout)
	}
	v := c.Connect.Version
	connack := packet.Connack{Code: packet.ConnackCode(v, code)}
	s.outbox.do(Refusal{Conn: c.conn, Connack: connack.Append(nil, v), Cause: cause})
}
