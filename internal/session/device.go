package session

import (
	"fmt"
	"math"
	"time"

	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// What mqttwall announces to a 5.0 device.
const (
	deviceReceiveMaximum = 1024
	deviceTopicAliases   = 32
)

// Ruling is a judge's answer to a device's PUBLISH.
type Ruling uint8

// The rulings.
const (
	Permit Ruling = iota
	// Refuse answers "not authorized" on 5.0, and acknowledges and drops before.
	Refuse
	// Expel closes the connection.
	Expel
)

// Judge applies the operator's policy to one device, and audits what it refuses.
type Judge interface {
	Publish(m rules.Message) Ruling
	// Subscribe returns the failure code for a filter that is refused. others is
	// how many other filters the session has.
	Subscribe(sub packet.Subscription, others int) packet.Code
	Receive(m rules.Message) bool
}

// device is the connected client.
type device struct {
	peer
	judge     Judge
	keepAlive time.Duration
	// drains says that it came while the session was being let go.
	drains bool
	// receiptsUntil is when it has had time to repeat what it left unreleased.
	receiptsUntil time.Time

	parked      []offer
	parkedBytes int
	unread      bool // the session is not reading it
}

// attach makes the candidate the device, in place of any other.
func (s *Session) attach(c *candidate, resumed bool) {
	d := &device{
		peer:      peer{conn: c.conn, version: c.Connect.Version, heard: s.now, window: s.settings.MaxInflight, maxQoS: 2},
		judge:     c.Judge,
		keepAlive: time.Duration(c.Connect.KeepAlive) * time.Second,
		drains:    s.settings.LetGo,
	}
	if d.version == packet.V5 {
		d.window = maxWindow
	}
	d.window = min(d.window, maxWindow)
	d.limitBy(c.Connect.Properties)
	if s.fromDevice.age(); len(s.fromDevice.byID) > 0 {
		d.receiptsUntil = s.now.Add(s.settings.Broker.AckTimeout)
	}
	s.device = d
	s.retry.deviceReturned()

	r := &s.record
	r.Client, r.Remote, r.Local, r.CertName = c.Client, c.Origin.Remote, c.Origin.Local, c.Origin.CertName
	r.Expiry, r.Away, r.Evicted = c.expiry(), time.Time{}, false
	r.Will = newWill(c.Connect.Will)
	s.outbox.recordChanged = true

	s.outbox.do(Accept{Conn: d.conn})
	connack := packet.Connack{SessionPresent: resumed, Properties: s.connackProperties(c)}
	d.out = connack.Append(d.out, d.version)
}

func (s *Session) connackProperties(c *candidate) packet.Properties {
	if c.Connect.Version != packet.V5 {
		return nil
	}
	broker := peer{maxPacket: tighter(s.settings.MaxPacketSize, s.settings.Broker.MaxPacketSize)}
	broker.limitBy(s.record.BrokerProperties)
	props := s.record.BrokerProperties.Without(packet.MaximumPacketSize).
		WithUint(packet.ReceiveMaximum, deviceReceiveMaximum).
		WithUint(packet.TopicAliasMaximum, deviceTopicAliases)
	if asked, _ := c.Connect.Properties.Uint(packet.RequestResponseInformation); asked == 0 {
		props = props.Without(packet.ResponseInformation) // MQTT-3.1.2-28
	}
	if broker.maxPacket > 0 {
		props = props.WithUint(packet.MaximumPacketSize, uint32(broker.maxPacket))
	}
	if granted := seconds(s.expiry()); granted != s.record.Expiry {
		props = props.WithUint(packet.SessionExpiryInterval, granted)
	}
	if c.AssignedID {
		props = props.WithBytes(packet.AssignedClientIdentifier, []byte(s.clientID)) // MQTT-3.2.2-16
	}
	return props
}

func seconds(d time.Duration) uint32 {
	return uint32(min(d/time.Second, math.MaxUint32))
}

func (s *Session) fromDeviceFrame(kind packet.Type, frame, topic []byte) error {
	d := s.device
	switch kind {
	case packet.PUBLISH:
		var p packet.Publish
		if err := parsePublish(&p, frame, topic, d.version); err != nil {
			return err
		}
		s.devicePublished(&p)
	case packet.PUBACK, packet.PUBREC, packet.PUBREL, packet.PUBCOMP:
		var ack packet.Ack
		if err := ack.Parse(frame, d.version); err != nil {
			return err
		}
		if kind == packet.PUBREL {
			s.fromDevice.release(&s.outbox, ack.ID)
			d.sendAck(packet.PUBCOMP, ack.ID, packet.Success)
		} else if f := s.acknowledged(s.deviceRoute(), &ack); f != nil {
			s.deviceTook(f, &ack)
		}
	case packet.SUBSCRIBE:
		return s.deviceSubscribes(frame)
	case packet.UNSUBSCRIBE:
		return s.deviceUnsubscribes(frame)
	case packet.PINGREQ:
		d.out = packet.AppendPingresp(d.out)
		s.outbox.size += 2
	case packet.DISCONNECT:
		return s.deviceDisconnects(frame)
	default:
		return fmt.Errorf("unexpected %s", kind)
	}
	return nil
}

// deviceTook ends a flight. A failure code ends it as well (MQTT-4.4.0-2).
func (s *Session) deviceTook(f *flight, ack *packet.Ack) {
	if ack.Code.Failed() && ack.Type != packet.PUBCOMP {
		s.note(causeDeviceRefused)
	}
	s.toDevice.land(&s.outbox, f)
}

func (s *Session) deviceMayGet(p *packet.Publish) bool {
	if !s.device.takes(p) {
		s.notify(causeTooLarge, p.Topic, 1)
		return false
	}
	return s.device.judge.Receive(judged(p))
}

func (s *Session) deviceDisconnects(frame []byte) error {
	var goodbye packet.Disconnect
	if err := goodbye.Parse(frame, s.device.version); err != nil {
		return err
	}
	if expiry, ok := goodbye.Properties.Uint(packet.SessionExpiryInterval); ok && s.record.Expiry != 0 {
		s.record.Expiry = expiry
	}
	if goodbye.Code == packet.Success {
		s.record.Will = nil // MQTT-3.14.4-3
	}
	s.hangUp(&s.device.peer, "it sent DISCONNECT", true)
	s.detachDevice()
	return nil
}

// closeDevice ends the device's connection, which makes its will due.
func (s *Session) closeDevice(code packet.Code, why string) {
	if s.device != nil {
		s.dismissDevice(code, why)
		s.detachDevice()
	}
}

func (s *Session) dismissDevice(code packet.Code, why string) {
	if s.device.version == packet.V5 {
		s.device.sendDisconnect(code, nil)
	}
	s.outbox.flush(&s.device.peer)
	s.outbox.do(Close{Conn: s.device.conn, Why: why, Silent: code == packet.KeepAliveTimeout})
}

func (s *Session) detachDevice() {
	s.forgetDevice()
	s.record.Away = s.now
	s.outbox.recordChanged = true
	s.scheduleWill()
}

func (s *Session) forgetDevice() {
	for _, o := range s.device.parked {
		if o.qos == 0 && o.message != nil {
			s.notify(causeParkedQoS0, o.message.Topic, 1)
		}
	}
	s.device = nil
	s.toDevice.disconnect()
}

func (s *Session) advanceDevice() {
	d := s.device
	if d == nil {
		return
	}
	if d.unread {
		d.heard = s.now // its silence was ours
	}
	d.unread = !s.Wants(d.conn)
	if s.due(d.receiptsUntil) {
		d.receiptsUntil = time.Time{}
	}
	switch {
	case s.due(d.silenceDeadline()):
		s.closeDevice(packet.KeepAliveTimeout, "it was silent for one and a half times its keep-alive")
	case s.due(s.resendDeadline()):
		s.toDevice.sendAgain()
	}
}

// silenceDeadline follows MQTT-3.1.2-24.
func (d *device) silenceDeadline() time.Time {
	if d.keepAlive == 0 || d.unread {
		return time.Time{}
	}
	return d.heard.Add(d.keepAlive * 3 / 2)
}

func (s *Session) resendDeadline() time.Time {
	// 5.0 forbids resending on a live connection (MQTT-4.4.0-1).
	if s.settings.ResendAfter == 0 || s.device.version == packet.V5 {
		return time.Time{}
	}
	return after(s.toDevice.oldestSent(), s.settings.ResendAfter)
}

func (s *Session) deviceDeadline() time.Time {
	if s.device == nil {
		return time.Time{}
	}
	return earlier(earlier(s.device.silenceDeadline(), s.resendDeadline()), s.device.receiptsUntil)
}

// after adds d to a time that is set.
func after(t time.Time, d time.Duration) time.Time {
	if t.IsZero() {
		return t
	}
	return t.Add(d)
}
