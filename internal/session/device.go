package session

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// What mqttwall announces to a 5.0 device. It gives the device no more aliases than it takes from it.
const (
	deviceReceiveMaximum = 1024
	deviceTopicAliases   = 32
)

// device is the connected client, from its CONNACK until its connection ends.
type device struct {
	outbox.Conn
	session   *Session
	judge     Judge
	keepAlive time.Duration
	aliases   aliases
	silence   protocol.KeepAlive[time.Time]
	// cameToDrain says that policy no longer held the session when the device connected.
	cameToDrain bool
	// receiptsUntil is when it has had time to repeat the QoS 2 messages that lack a PUBREL.
	receiptsUntil time.Time

	publishedRetained, lacksFilter bool
	// reconnectAfter is set once an outage has ended that the device is to learn of.
	reconnectAfter *backlogEnds
	// goodbye are the properties of the DISCONNECT that it is about to get.
	goodbye packet.Properties

	// parked are its messages that wait, unacknowledged, for room in the queue.
	parked      []incoming
	parkedBytes int
}

func newDevice(c *candidate) *device {
	s := c.session
	d := &device{
		Conn:    outbox.Conn{ID: c.conn, Version: c.Connect.Version, Window: min(s.settings.MaxInflight, queue.MaxWindow), MaxQoS: 2},
		session: s, judge: c.Judge, keepAlive: time.Duration(c.Connect.KeepAlive) * time.Second, cameToDrain: s.settings.NoLongerHeld,
	}
	if d.Version == packet.V5 {
		d.Window = queue.MaxWindow
	}
	d.LimitBy(c.Connect.Properties)
	d.aliases = newAliases(c.Connect.Properties)
	d.silence.Heard(s.clock.Now())
	if s.receipts.Reconnected(); s.receipts.Len() > 0 {
		d.receiptsUntil = s.clock.In(s.settings.Broker.AckTimeout)
	}
	return d
}

func (d *device) receive(f *validate.Frame) {
	s := d.session
	d.silence.Heard(s.clock.Now())
	switch kind := f.Header.Type; kind {
	case packet.PUBLISH:
		d.published(&f.Publish)
	case packet.PUBREL:
		s.receipts.Pubrel(&d.Conn, f.Ack.ID)
	case packet.PUBACK, packet.PUBREC, packet.PUBCOMP:
		d.acknowledged(&f.Ack)
	case packet.SUBSCRIBE:
		s.requests.Subscribe(d.newRequest(), &f.Subscribe, d.judgeFilter)
		s.link.ServeRequests()
	case packet.UNSUBSCRIBE:
		s.requests.Unsubscribe(d.newRequest(), &f.Unsubscribe)
		s.link.ServeRequests()
	case packet.PINGREQ:
		d.SendPingresp()
		s.out.Charge(2)
	case packet.DISCONNECT:
		d.disconnected(&f.Disconnect)
	default:
		s.closeDevice(packet.ProtocolError, "it sent a packet that the session cannot use: unexpected "+kind.String())
	}
}

// judgeFilter refuses what the rules deny, and what would not work.
func (d *device) judgeFilter(filter packet.Subscription, others int) packet.Code {
	s := d.session
	code, missing := d.judge.Subscribe(filter, others), upstream.FeaturesOfFilter(filter, false)
	if missing != 0 {
		missing &= s.link.Unavailable()
	}
	switch {
	case code.Failed():
		return code
	case !s.link.Carries(filter.Filter):
		s.out.NoteTopic(notice.NotCovered, filter.Filter)
		return packet.NotAuthorized
	case missing == 0:
		return code
	case s.link.Status().Shared:
		s.out.NoteTopic(notice.NoSharingInCluster, filter.Filter)
	case missing.Has(upstream.SharedSubscriptions):
		s.out.NoteTopic(notice.NoSharing, filter.Filter)
	default:
		s.out.NoteTopic(notice.NoRetainFlag, filter.Filter)
	}
	return missing.SubackCode()
}

func (d *device) newRequest() *subscription.Request {
	s := d.session
	return &subscription.Request{Device: &d.Conn, Barrier: s.toBroker.NextKey(), Deadline: s.clock.In(s.settings.SubscribeWait)}
}

func (d *device) disconnected(goodbye *packet.Disconnect) {
	s := d.session
	r := s.record.Edit()
	if expiry, ok := goodbye.Properties.Uint(packet.SessionExpiryInterval); ok && r.Expiry != 0 {
		r.Expiry = expiry
	}
	if goodbye.Code == packet.Success {
		r.Will = nil // MQTT-3.14.4-3
	}
	d.Close(&s.out, outbox.Close{Why: "it sent DISCONNECT", ByPeer: true})
	s.deviceLeft()
}

// dismiss closes the connection from mqttwall's side.
func (d *device) dismiss(code packet.Code, why string) {
	if d.Version == packet.V5 {
		goodbye := packet.Disconnect{Code: code, Properties: d.goodbye}
		if d.MaxPacketSize > 0 && len(goodbye.Append(nil, d.Version)) > d.MaxPacketSize {
			goodbye.Properties = nil // MQTT-3.14.2-3
		}
		d.Send(&goodbye)
	}
	d.Close(&d.session.out, outbox.Close{Why: why, Silent: code == packet.KeepAliveTimeout})
}

func (d *device) sender() queue.Sender {
	return queue.Sender{Queue: &d.session.toDevice, Conn: &d.Conn, Receiver: d, Window: d.Window, Barrier: queue.NoBarrier}
}

// Ready implements queue.Receiver.
func (d *device) Ready(m *queue.Message, qos packet.QoS) bool {
	return d.judge.ReadyToReceive(rules.Message{Topic: m.Topic, QoS: qos, Retain: m.Retain, Payload: m.Payload})
}

// Accepts implements queue.Receiver.
func (d *device) Accepts(_ *queue.Message, p packet.Publish) bool {
	if !d.Takes(&p) {
		d.session.out.NoteTopic(notice.TooLarge, p.Topic)
		return false
	}
	return d.judge.Receive(judged(&p))
}

// PacketID implements queue.Receiver.
func (d *device) PacketID(*queue.InFlight, packet.QoS) packet.ID { return d.session.toDevice.NextID(0) }

// Sending implements queue.Receiver.
func (d *device) Sending(p packet.Publish) packet.Publish {
	d.aliases.shorten(&p, d.MaxPacketSize)
	return p
}

// bypass deals with a QoS 0 message without storing it, and reports whether that was possible.
func (d *device) bypass(p *packet.Publish) bool {
	sender := d.sender()
	if !sender.MakeWay() || !d.judge.ReadyToReceive(judged(p)) {
		return false
	}
	if d.Accepts(nil, *p) {
		sender.Bypass(p)
	}
	return true
}

// acknowledged may end a handshake. A failure code ends it as well (MQTT-4.4.0-2).
func (d *device) acknowledged(ack *packet.Ack) {
	f := d.sender().Acknowledged(ack)
	if f == nil {
		return
	}
	if ack.Code.Failed() && ack.Type != packet.PUBCOMP {
		d.session.out.Note(notice.DeviceRefused)
	}
	d.session.toDevice.Finish(f)
}

// watch acts on the deadlines that have come. It may end the connection.
func (d *device) watch() {
	s := d.session
	d.silence.SetReading(d.mayRead(), s.clock.Now())
	if s.clock.Due(d.receiptsUntil) {
		d.receiptsUntil = time.Time{}
	}
	switch {
	case s.clock.Due(d.silence.Deadline(d.keepAlive)):
		s.closeDevice(packet.KeepAliveTimeout, "it was silent for one and a half times its keep-alive")
	case s.clock.Due(d.resendDeadline()):
		s.toDevice.SendAgain()
	}
}

func (d *device) deadline() time.Time {
	return clock.Earliest(d.silence.Deadline(d.keepAlive), d.resendDeadline(), d.receiptsUntil)
}

func (d *device) resendDeadline() time.Time {
	s := d.session
	// 5.0 forbids resending on a live connection (MQTT-4.4.0-1).
	if s.settings.ResendAfter == 0 || d.Version == packet.V5 {
		return time.Time{}
	}
	return clock.After(s.toDevice.OldestSent(), s.settings.ResendAfter)
}

// drained is false while the device may yet repeat a QoS 2 message that the broker
// would take for new. One that has lost its state never sends the PUBREL.
func (d *device) drained() bool {
	receipts := &d.session.receipts
	return len(d.parked) == 0 && !receipts.AnyCurrent() && (receipts.Len() == 0 || d.receiptsUntil.IsZero())
}
