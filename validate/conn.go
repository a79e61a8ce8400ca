package validate

import (
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// Config holds the settings that many connections share. The zero Config
// enforces every check and sets no size limit. Do not change one that is in use.
type Config struct {
	// Observe turns every action into [ActionLog], but for checks that are [Check.Fixed].
	Observe bool
	// MaxPacketSize limits a whole frame in either direction; 0 means no limit.
	MaxPacketSize int
	// MaxConnectSize limits a CONNECT further; 0 means no further limit.
	MaxConnectSize int
	// MaxSubscribeSize does so for SUBSCRIBE and UNSUBSCRIBE, whose decoded
	// filters can take many times the memory of their frame.
	MaxSubscribeSize int
}

// Exceptions replaces the default action of some checks for one connection.
// It is asked only about checks that have failed, and not about fixed ones. An
// [ActionRepair] for a check that has no repair is ignored.
type Exceptions interface {
	Action(check *Check, from Direction) (action Action, ok bool)
}

// Conn is the protocol state of both directions of one connection. The zero
// Conn is ready for a CONNECT. It is not safe for concurrent use, and must not
// be copied once it has seen more than a CONNECT.
type Conn struct {
	config     *Config
	exceptions Exceptions
	authMethod *string // nil unless the CONNECT named one
	sides      [2]side // by sender

	upstreamLimit uint32
	keepAlive     uint16
	version       packet.Version
	phase         phase
	maxQoS        packet.QoS

	// What the CONNECT said.
	cleanStart, emptyID, expires, wantsResponseInfo, noProblemInfo bool
	// What the CONNACK said that the broker lacks.
	noRetain, noWildcards, noShared, noSubscriptionIDs bool

	reauthenticating bool
}

type phase uint8

const (
	awaitingConnect phase = iota
	awaitingConnack
	connected
	refused
)

// side is what one sender has under way, and the limits that its peer set for it.
type side struct {
	flows   flows
	aliases *aliases

	maxPacket    uint32 // 0: no limit
	textEnd      uint32 // of an incomplete PUBLISH: its payload is UTF-8 up to this offset
	receiveMax   uint16 // 0: no limit
	aliasMax     uint16
	previous     [5]byte // the last frame's header
	previousSize uint8
	disconnected bool
}

// Configure sets the settings and the exceptions, at any time; either may be
// nil. To choose exceptions by who the client is, first give its CONNECT to a
// throw-away Conn under [Config.Observe], and read [Frame.Connect].
func (c *Conn) Configure(config *Config, exceptions Exceptions) {
	c.config, c.exceptions = config, exceptions
}

// SetUpstreamLimit limits frames in both directions to what the broker can
// take, on top of [Config.MaxPacketSize]; 0 means no limit. A CONNECT that has
// already passed is the caller's to measure: see [UpstreamSize].
func (c *Conn) SetUpstreamLimit(size int) {
	c.upstreamLimit = uint32(min(max(size, 0), 2*packet.MaxLength))
}

// Version returns the version that the CONNECT named, or 0 before it.
func (c *Conn) Version() packet.Version { return c.version }

// Connected reports whether a CONNACK has accepted the client. A client may
// send more behind its CONNECT: keep all but AUTH from Next until this is true,
// so that it is judged by the CONNACK's limits and never follows a refusal.
func (c *Conn) Connected() bool { return c.phase == connected }

// KeepAlive returns the client's keep-alive, or the one that the CONNACK put in
// its place. It is 0 if there is none.
func (c *Conn) KeepAlive() time.Duration { return time.Duration(c.keepAlive) * time.Second }

// Note records one whole frame that the caller made itself and sends in the
// given direction, without judging it. A SUBSCRIBE or UNSUBSCRIBE replaces the
// one in flight with the same identifier, so note one that was cut down.
func (c *Conn) Note(from Direction, frame []byte) {
	var f Frame
	var err error
	f.From = from
	if f.Header, err = packet.ParseHeader(frame); err != nil || f.parse(frame, c.version) != nil {
		return
	}
	if f.Header.Type == packet.PUBLISH {
		alias, _ := f.Publish.Properties.Uint(packet.TopicAlias)
		f.alias = uint16(alias)
	}
	c.record(&f)
}

// NotePublish is [Conn.Note] for a PUBLISH without a Topic Alias that the caller
// has in decoded form. It reads only its QoS, ID and Dup.
func (c *Conn) NotePublish(from Direction, p *packet.Publish) {
	if p.QoS == 1 || p.QoS == 2 {
		c.sides[from].flows.publish(p)
	}
}

// Raise makes the violation for a check that only the caller can see, such as
// [KeepAliveTimeout]. An empty detail stands for the check's summary. To tell
// the client, pass the check's code to [Conn.AppendClose].
func (c *Conn) Raise(check *Check, from Direction, detail string) Violation {
	if detail == "" {
		detail = check.summary
	}
	v := Violation{
		Check: check, From: from, Version: c.version, Detail: detail,
		Spec:     statement(c.version, check.v311, check.v5),
		Enforced: c.enforced(check, from),
	}
	v.Action = v.Enforced
	if c.config != nil && c.config.Observe && !check.fixed {
		v.Action = ActionLog
	}
	return v
}

func (c *Conn) enforced(check *Check, from Direction) Action {
	if check.fixed {
		return ActionClose
	}
	if c.exceptions != nil {
		action, ok := c.exceptions.Action(check, from)
		if ok && action >= ActionLog && action <= ActionClose && (action != ActionRepair || check.repairable) {
			return action
		}
	}
	return check.actions[from]
}

// record brings the state up to date with a frame that is passed on.
func (c *Conn) record(f *Frame) {
	own, peer := &c.sides[f.From], &c.sides[f.From.Reverse()]
	switch f.Header.Type {
	case packet.PUBLISH:
		own.recordPublish(f)
	case packet.PUBACK, packet.PUBREC, packet.PUBCOMP:
		peer.flows.acknowledge(&f.Ack)
	case packet.PUBREL:
		own.flows.release(f.Ack.ID)
	case packet.SUBSCRIBE:
		own.flows.request(f.Subscribe.ID, awaitSuback, len(f.Subscribe.Subscriptions))
	case packet.UNSUBSCRIBE:
		own.flows.request(f.Unsubscribe.ID, awaitUnsuback, len(f.Unsubscribe.Filters))
	case packet.SUBACK:
		peer.flows.answer(f.Suback.ID, awaitSuback)
	case packet.UNSUBACK:
		peer.flows.answer(f.Unsuback.ID, awaitUnsuback)
	case packet.CONNECT:
		c.recordConnect(&f.Connect)
	case packet.CONNACK:
		c.recordConnack(&f.Connack)
	case packet.DISCONNECT:
		own.disconnected = true
	case packet.AUTH:
		c.reauthenticating = c.phase == connected && f.Auth.Code != packet.Success
	case packet.PINGREQ, packet.PINGRESP:
	}
}

// recordLimits takes the limits that a CONNECT or CONNACK sets for this sender.
func (s *side) recordLimits(props packet.Properties) {
	receiveMax, _ := props.Uint(packet.ReceiveMaximum)
	aliasMax, _ := props.Uint(packet.TopicAliasMaximum)
	s.receiveMax, s.aliasMax = uint16(receiveMax), uint16(aliasMax)
	s.maxPacket, _ = props.Uint(packet.MaximumPacketSize)
}
