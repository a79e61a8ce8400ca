package protocol

import "github.com/mqttwall/mqttwall/validate/packet"

// MaxPacketSize returns the Maximum Packet Size that a client announced, or 0 for none.
func MaxPacketSize(connect *packet.Connect) int {
	size, _ := connect.Properties.Uint(packet.MaximumPacketSize)
	return int(min(size, 2*packet.MaxLength))
}

// Fits reports whether a packet may be sent to a client with this Maximum Packet Size (MQTT-3.1.2-24).
func Fits(frame []byte, maxSize int) bool { return maxSize == 0 || len(frame) <= maxSize }

// IfFits returns a packet that the client can do without, or nothing if it is too large.
func IfFits(frame []byte, maxSize int) []byte {
	if Fits(frame, maxSize) {
		return frame
	}
	return nil
}

// dispensable lists what a CONNACK can go without, the least important first. The limits come last:
// a client that was not told of one is served until it breaks it. Without its Assigned Client
// Identifier, the Server Keep Alive or the end of its authentication, it could not go on at all.
var dispensable = [...]packet.PropertyID{
	packet.ReasonString, packet.UserProperty, packet.TopicAliasMaximum, packet.ResponseInformation, packet.ServerReference,
	packet.SessionExpiryInterval, packet.MaximumPacketSize, packet.SubscriptionIdentifierAvailable,
	packet.SharedSubscriptionAvailable, packet.WildcardSubscriptionAvailable, packet.RetainAvailable, packet.MaximumQoS,
	packet.ReceiveMaximum,
}

// FitConnack drops properties from a 5.0 CONNACK, the least important first, until it has at most
// maxSize bytes, where 0 means no limit. If that cannot be done, it reports false and changes nothing.
func FitConnack(c *packet.Connack, maxSize int) bool {
	trimmed := *c
	for next := 0; !Fits(trimmed.Append(nil, packet.V5), maxSize); next++ {
		if next == len(dispensable) {
			return false
		}
		trimmed.Properties = trimmed.Properties.Without(dispensable[next])
	}
	*c = trimmed
	return true
}
