package session

import (
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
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
	// ReadyToReceive reports whether Receive can answer at once. If not, the driver calls Advance when it can.
	ReadyToReceive(m rules.Message) bool
	Receive(m rules.Message) bool
}

func judged(p *packet.Publish) rules.Message {
	return rules.Message{Topic: p.Topic, QoS: p.QoS, Retain: p.Retain, Payload: p.Payload}
}
