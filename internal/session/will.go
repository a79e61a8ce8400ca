package session

import (
	"bytes"
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// will is a device's will, which mqttwall publishes in the broker's place.
type will struct {
	QoS        packet.QoS        `json:"qos"`
	Retain     bool              `json:"retain,omitempty"`
	Topic      []byte            `json:"topic"`
	Properties packet.Properties `json:"properties,omitempty"`
	Payload    []byte            `json:"payload,omitempty"`
	Delay      uint32            `json:"delay,omitempty"` // seconds
	// Due is zero while the device is connected.
	Due time.Time `json:"due,omitzero"`
	// Excused says that mqttwall cut the device off, so that any return in time cancels the will.
	Excused bool `json:"excused,omitempty"`
}

func newWill(w *packet.Will) *will {
	if w == nil {
		return nil
	}
	delay, _ := w.Properties.Uint(packet.WillDelayInterval)
	return &will{
		QoS: min(w.QoS, 2), Retain: w.Retain, Delay: delay, Properties: w.Properties.Without(packet.WillDelayInterval),
		Topic: bytes.Clone(w.Topic), Payload: bytes.Clone(w.Payload),
	}
}

func (w *will) publish() *packet.Publish {
	return &packet.Publish{QoS: w.QoS, Retain: w.Retain, Topic: w.Topic, Properties: w.Properties, Payload: w.Payload}
}

// scheduleWill follows MQTT-3.1.2-8: after the will delay, or when the session ends.
func (s *Session) scheduleWill() {
	if w := s.record.Will; w != nil {
		w.Due = s.now.Add(min(time.Duration(w.Delay)*time.Second, s.expiry()))
	}
}

// excuseWill gives a device that was cut off by a stop or a crash time to return.
func (s *Session) excuseWill() {
	s.scheduleWill()
	if w, until := s.record.Will, s.now.Add(s.settings.WillGrace); w != nil && until.After(w.Due) {
		w.Due, w.Excused = until, true
	}
}

// settleWill deals with the last connection's will as a new one is admitted.
// Resuming in time cancels it (MQTT-3.1.3-9); a clean start ends the session,
// which fires it.
func (s *Session) settleWill(c *candidate) {
	w := s.record.Will
	switch {
	case w == nil:
	case !sameOwner(s.record.Client, c.Client):
		s.deadLetter(newMessage(s.now, w.publish()), causeNoLink, packet.Success)
	case s.due(w.Due) || c.wiped && !w.Excused:
		s.fireWill()
	}
	s.record.Will = nil
}

// fireWill queues the will behind the device's last publishes, whatever the limits.
func (s *Session) fireWill() {
	s.toBroker.push(&s.outbox, newMessage(s.now, s.record.Will.publish()), s.link != nil)
	s.record.Will = nil
	s.outbox.recordChanged = true
}

func (s *Session) willDeadline() time.Time {
	if s.record.Will == nil {
		return time.Time{}
	}
	return s.record.Will.Due
}
