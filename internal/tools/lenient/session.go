package lenient

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	forever  = math.MaxUint32 * time.Second
	maxAlias = 16
)

type session struct {
	id     string
	conn   *conn
	expiry time.Duration
	leftAt time.Time
	will   *packet.Will

	subscriptions  []subscription
	queue          []message
	inflight       []delivery
	awaitingPubrel []awaitingPubrel
	lastID         packet.ID
}

func seconds(properties packet.Properties, id packet.PropertyID) (time.Duration, bool) {
	n, ok := properties.Uint(id)
	return time.Duration(n) * time.Second, ok
}

func (b *Core) session(clientID string) *session {
	if i := slices.IndexFunc(b.sessions, func(s *session) bool { return s.id == clientID }); i >= 0 {
		return b.sessions[i]
	}
	return nil
}

func (b *Core) connect(c *conn, connect *packet.Connect) {
	if b.hangsUpOn(connect) || exceeds(len(b.conns), b.MaxClients) || !wellFormed(connect.ClientID) {
		b.end(c)
		return
	}
	if b.Misreads5 && connect.Version == packet.V5 {
		misread := *connect
		misread.Version, connect = packet.V311, &misread
	}
	if !b.No5 || connect.Version != packet.V5 {
		c.version = connect.Version
	}
	id := string(connect.ClientID)
	if b.UsernameAsClientID && connect.HasUsername {
		id = string(connect.Username)
	}
	if code := b.judge(c, connect); code != packet.Success {
		if s := b.session(id); s != nil && b.EvictBeforeLogin {
			b.evict(s)
			s.subscriptions = nil
		}
		b.send(c, &packet.Connack{Code: packet.ConnackCode(c.version, code), Properties: b.Refusal.Properties})
		b.end(c)
		return
	}
	b.accept(c, connect, id)
}

func (b *Core) hangsUpOn(connect *packet.Connect) bool {
	typedWill := false
	if connect.Will != nil {
		_, typedWill = connect.Will.Properties.Bytes(packet.ContentType)
	}
	return b.No31 && connect.Version == packet.V31 || b.HangUpOn5 && connect.Version == packet.V5 ||
		b.HangUpOn311 && connect.Version == packet.V311 || b.NoBridges && connect.Bridge || b.HangUpOnWillContentType && typedWill
}

func (b *Core) judge(c *conn, connect *packet.Connect) packet.Code {
	password, known := b.Users[string(connect.Username)]
	token, issued := b.Tokens[string(connect.ClientID)]
	switch {
	case c.version != connect.Version, b.No311 && c.version == packet.V311:
		return packet.UnsupportedProtocolVersion
	case b.Refusal.Code != packet.Success:
		return b.Refusal.Code
	case len(connect.ClientID) == 0 && !connect.CleanStart && c.version != packet.V5:
		return packet.ClientIdentifierNotValid
	case len(b.Users) > 0 && (!known || password != string(connect.Password)):
		return packet.BadUsernameOrPassword
	case len(b.Tokens) > 0 && (!issued || token != string(connect.Password)):
		return packet.NotAuthorized
	case connect.Will != nil && exceeds(len(connect.Will.Payload), b.MaxWillSize):
		return packet.ServerUnavailable
	default:
		return packet.Success
	}
}

func (b *Core) accept(c *conn, connect *packet.Connect, id string) {
	properties := b.ConnackProperties.WithUint(packet.TopicAliasMaximum, maxAlias)
	if b.MaximumQoS2InConnack {
		properties = properties.WithUint(packet.MaximumQoS, 2)
	}
	if id == "" {
		id = fmt.Sprintf("lenient-%d", c.id)
		if !b.NoAssignedID {
			properties = properties.WithBytes(packet.AssignedClientIdentifier, []byte(id))
		}
	}
	s, present := b.claim(id, connect.CleanStart)
	s.conn, s.will, c.session, c.bridge = c, connect.Will, s, connect.Bridge
	s.expiry, _ = seconds(connect.Properties, packet.SessionExpiryInterval)
	if c.version != packet.V5 && !connect.CleanStart {
		s.expiry = forever
	}
	window, _ := connect.Properties.Uint(packet.ReceiveMaximum)
	maxPacket, _ := connect.Properties.Uint(packet.MaximumPacketSize)
	c.window, c.maxPacket, c.keepAlive = int(window), int(maxPacket), time.Duration(connect.KeepAlive)*time.Second

	b.send(c, &packet.Connack{SessionPresent: present && !b.NoSessionPresent, Properties: properties})
	b.flush(s)
}

// claim returns the session for a new connection, and whether it existed.
func (b *Core) claim(id string, clean bool) (*session, bool) {
	if old := b.session(id); old != nil {
		b.evict(old)
		b.age(old)
		if clean {
			b.discard(old)
		}
	}
	if old := b.session(id); old != nil {
		return old, true
	}
	s := &session{id: id}
	b.sessions = append(b.sessions, s)
	return s, false
}

func (b *Core) evict(s *session) {
	if s.conn == nil {
		return
	}
	if b.NoWillOnTakeover && s.expiry > 0 {
		s.will = nil
	}
	b.hangUp(s.conn, packet.SessionTakenOver)
}

func (b *Core) disconnect(c *conn, disconnect *packet.Disconnect) {
	if disconnect.Code == packet.Success {
		c.session.will = nil
	}
	if expiry, ok := seconds(disconnect.Properties, packet.SessionExpiryInterval); ok {
		c.session.expiry = expiry
	}
	b.end(c)
}

func (b *Core) detach(s *session) {
	s.conn, s.leftAt = nil, b.now
	if b.NoResend {
		s.inflight = nil
	}
	if b.NoOfflineQueue {
		s.queue = nil
	}
	for i := range s.inflight {
		s.inflight[i].sent = false
	}
}

// age sends the will of a client that is away, and ends its session, when due.
func (b *Core) age(s *session) {
	away := b.now.Sub(s.leftAt)
	if away >= s.expiry {
		b.discard(s)
	} else if s.will != nil {
		if delay, _ := seconds(s.will.Properties, packet.WillDelayInterval); away >= delay {
			b.sendWill(s)
		}
	}
}

func (b *Core) discard(s *session) {
	b.sessions = slices.DeleteFunc(b.sessions, func(other *session) bool { return other == s })
	b.sendWill(s)
}

func (b *Core) sendWill(s *session) {
	will := s.will
	if will == nil {
		return
	}
	s.will = nil
	publish := packet.Publish{
		QoS: will.QoS, Retain: will.Retain, Topic: will.Topic, Payload: will.Payload,
		Properties: will.Properties.Without(packet.WillDelayInterval),
	}
	if b.StripWillUserProperties {
		publish.Properties = publish.Properties.Without(packet.UserProperty)
	}
	b.route(message{Publish: publish, from: s.id, at: b.now})
}
