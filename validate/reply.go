package validate

import "github.com/mqttwall/mqttwall/validate/packet"

// AppendClose appends what the client is told when its connection is closed
// for a 5.0 reason: a CONNACK if it has had none, after that a DISCONNECT, and
// nothing where its version has no way to say it. It changes no state.
func (c *Conn) AppendClose(dst []byte, reason packet.Code) []byte {
	switch {
	case c.phase == refused, c.sides[FromBroker].disconnected:
		return dst
	case c.phase == connected:
		if c.version != packet.V5 {
			return dst
		}
		if !reason.ValidIn(packet.DISCONNECT) {
			reason = packet.UnspecifiedError
		}
		return (&packet.Disconnect{Code: reason}).Append(dst, c.version)
	case c.version == 0 && reason != packet.UnsupportedProtocolVersion,
		c.version != packet.V5 && !hasReturnCode(reason):
		return dst
	}
	return (&packet.Connack{Code: packet.ConnackCode(c.version, reason)}).Append(dst, c.version)
}

// hasReturnCode reports whether a 3.x CONNACK may give a reason. A CONNECT that
// is itself at fault gets none (MQTT-3.1.4-1, MQTT-3.2.2-6).
func hasReturnCode(reason packet.Code) bool {
	switch reason {
	case packet.MalformedPacket, packet.ProtocolError, packet.TopicNameInvalid, packet.TopicFilterInvalid,
		packet.PacketTooLarge, packet.PayloadFormatInvalid, packet.KeepAliveTimeout:
		return false
	default:
		return true
	}
}

// Withhold takes the frame that Next has just filled as not forwarded, and
// appends the answer that its sender is owed: a PUBACK or PUBREC with the code,
// a PUBCOMP, or nothing at QoS 0. The answer is noted already. Before 5.0 it
// has no code, and so always means success.
//
// Call it for the verdict [Drop], or to keep back any PUBLISH. If the sender
// goes on to a PUBREL, Next gives that the verdict Drop too.
func (c *Conn) Withhold(dst []byte, f *Frame, code packet.Code) []byte {
	own, p := &c.sides[f.From], &f.Publish
	ack := packet.Ack{Type: packet.PUBCOMP, ID: f.Ack.ID}
	switch f.Header.Type {
	case packet.PUBREL:
	case packet.PUBLISH:
		if len(p.Topic) > 0 {
			own.aliases.withhold(f.alias)
		}
		if p.QoS != 1 && p.QoS != 2 {
			return dst
		}
		ack = packet.Ack{Type: packet.PUBACK, ID: p.ID}
		if c.version == packet.V5 {
			ack.Code = code
		}
		if p.QoS == 2 {
			ack.Type = packet.PUBREC
			// If the receiver has an earlier copy, it needs the PUBREL.
			flow := own.flows.get(p.ID)
			flow.withheld = !f.duplicate
			own.flows.put(flow, false)
		}
	default:
		return dst
	}
	own.flows.acknowledge(&ack)
	return ack.Append(dst, c.version)
}
