package session

import (
	"bytes"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/rules"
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

// leave notes the end of the device's connection. Its will is due after the
// will delay, or when the session expires (MQTT-3.1.2-8).
func (r *record) leave(now time.Time, expiry time.Duration) {
	r.Away = now
	if w := r.Will; w != nil {
		w.Due = now.Add(min(time.Duration(w.Delay)*time.Second, expiry))
	}
}

// excuseWill gives a device that was cut off by a stop or a crash time to return.
func (r *record) excuseWill(until time.Time) {
	if w := r.Will; w != nil && until.After(w.Due) {
		w.Due, w.Excused = until, true
	}
}

// settleWill deals with the last connection's will as a new one is admitted.
// Resuming in time cancels it (MQTT-3.1.3-9); a clean start ends the session,
// which fires it. It is never published under another owner's login.
func (s *Session) settleWill(sameOwner, cleanStart bool) {
	switch w := s.record.Get().Will; {
	case w == nil:
	case !sameOwner:
		s.deadLetter(queue.NewMessage(s.clock.Now(), w.publish()), notice.NoLink, packet.Success)
	case s.clock.Due(w.Due) || cleanStart && !w.Excused:
		s.fireWill()
	}
	s.DropWill()
}

// fireWill queues the will behind the device's last messages.
func (s *Session) fireWill() {
	s.queueForBroker(queue.NewMessage(s.clock.Now(), s.record.Get().Will.publish()))
	s.DropWill()
}

func (s *Session) willDeadline() time.Time {
	if w := s.record.Get().Will; w != nil {
		return w.Due
	}
	return time.Time{}
}

// Will returns the will that is stored, if any.
func (s *Session) Will() (rules.Message, bool) {
	if w := s.record.Get().Will; w != nil {
		return judged(w.publish()), true
	}
	return rules.Message{}, false
}

// DropWill forgets the will.
func (s *Session) DropWill() { s.record.Edit().Will = nil }
