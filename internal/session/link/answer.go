package link

import (
	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// RefusalFor words the broker's answer for the client. connack is nil if it sent none.
func RefusalFor(answer protocol.Answer, connack *packet.Connack) Refusal {
	refusal := Refusal{Code: packet.ServerUnavailable, Cause: notice.CannotVerify}
	if answer == protocol.WrongVersion {
		refusal = Refusal{Code: packet.UnsupportedProtocolVersion, Cause: notice.WrongVersion}
	}
	if connack == nil {
		return refusal
	}
	refusal.Code = packet.ConnackCode(packet.V5, connack.Code)
	for p := range connack.Properties.All() {
		if p.ID == packet.ReasonString || p.ID == packet.ServerReference {
			refusal.Properties = append(refusal.Properties, p.Raw...)
		}
	}
	switch answer {
	case protocol.Refused:
		refusal.Cause = notice.LoginRefused
	case protocol.Redirected:
		refusal.Cause = notice.Redirected
	}
	return refusal
}

// RefusalOf words for a client a CONNACK that does not accept it.
func RefusalOf(connack *packet.Connack) Refusal {
	return RefusalFor(protocol.ReadConnack(connack.Code), connack)
}
