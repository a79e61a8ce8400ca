package session

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func (d *device) sendConnack(a *Arrival, sessionPresent bool) {
	connack := packet.Connack{SessionPresent: sessionPresent}
	if d.Version == packet.V5 {
		connack.Properties = d.connackProperties(a)
		protocol.FitConnack(&connack, d.MaxPacketSize)
	}
	d.Send(&connack)
}

// connackProperties are the broker's limits, less what mqttwall makes up for, and mqttwall's own.
func (d *device) connackProperties(a *Arrival) packet.Properties {
	s := d.session
	ofBroker := s.link.Status().BrokerProperties
	broker := outbox.Conn{MaxPacketSize: protocol.Tighter(s.settings.MaxPacketSize, s.settings.Broker.MaxPacketSize)}
	broker.LimitBy(ofBroker)
	props := ofBroker.Without(packet.MaximumPacketSize, packet.ServerKeepAlive, packet.SubscriptionIdentifierAvailable)
	if asked, _ := a.Connect.Properties.Uint(packet.RequestResponseInformation); asked == 0 {
		props = props.Without(packet.ResponseInformation) // MQTT-3.1.2-28
	}
	if s.link.Unavailable().Has(upstream.SharedSubscriptions) {
		props = props.Without(packet.SharedSubscriptionAvailable).WithUint(packet.SharedSubscriptionAvailable, 0)
	}
	brokerKeepAlive, _ := ofBroker.Uint(packet.ServerKeepAlive)
	limit := protocol.Tighter(time.Duration(brokerKeepAlive)*time.Second, s.settings.Broker.MaxKeepAlive)
	if capped := protocol.Tighter(d.keepAlive, limit); capped != d.keepAlive {
		d.keepAlive, props = capped, props.WithUint(packet.ServerKeepAlive, protocol.Seconds(capped)) // MQTT-3.2.2-21
	}
	props = props.WithUint(packet.ReceiveMaximum, deviceReceiveMaximum).WithUint(packet.TopicAliasMaximum, deviceTopicAliases)
	if broker.MaxPacketSize > 0 {
		props = props.WithUint(packet.MaximumPacketSize, uint32(broker.MaxPacketSize))
	}
	if granted := protocol.Seconds(s.expiry()); granted != a.expiry() {
		props = props.WithUint(packet.SessionExpiryInterval, granted)
	}
	if a.AssignedID {
		props = props.WithBytes(packet.AssignedClientIdentifier, []byte(s.clientID)) // MQTT-3.2.2-16
	}
	return props
}
