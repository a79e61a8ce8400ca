package relay

import (
	"fmt"

	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func (r *Relay) controlFromClient(f *validate.Frame, input []byte, out *Output) {
	switch t := f.Header.Type; {
	case t == packet.SUBSCRIBE && f.Readable && r.alterSubscribe(&f.Subscribe, out):
	case t == packet.UNSUBSCRIBE && f.Readable && r.alterUnsubscribe(&f.Unsubscribe, out):
	case t == packet.DISCONNECT:
		// Any reason but Success leaves the will in force (MQTT-3.14.4-3).
		if f.Disconnect.Code != packet.Success && r.willDenied() {
			r.send(broker, &packet.Disconnect{Properties: f.Disconnect.Properties}, out)
		} else {
			out.forward(f, input)
		}
		r.will = nil
		r.end(gate.ByClient, farewell(f), out)
	default:
		out.forward(f, input)
	}
}

func (r *Relay) controlFromBroker(f *validate.Frame, input []byte, out *Output) {
	switch t := f.Header.Type; {
	case t == packet.CONNACK && r.request == nil && r.answerDue != 0:
		r.connack(f, input, out)
	case t == packet.PINGRESP && r.ownPings > 0:
		r.ownPings--
	case t == packet.SUBACK && r.request.answeredBy(packet.SUBSCRIBE, f.Suback.ID):
		r.continueRequest(f.Suback.Codes, f.Suback.Properties, out)
	case t == packet.SUBACK && f.Readable:
		r.peer.Subscribed(&f.Suback)
		out.forward(f, input)
	case t == packet.UNSUBACK && r.request.answeredBy(packet.UNSUBSCRIBE, f.Unsuback.ID):
		r.continueRequest(f.Unsuback.Codes, f.Unsuback.Properties, out)
	case t == packet.DISCONNECT:
		out.forward(f, input)
		r.end(gate.ByBroker, farewell(f), out)
	default:
		out.forward(f, input)
	}
}

func farewell(f *validate.Frame) string {
	if f.Disconnect.Code == packet.Success {
		return "DISCONNECT"
	}
	return "DISCONNECT with reason " + f.Disconnect.Code.String()
}

func (r *Relay) connack(f *validate.Frame, input []byte, out *Output) {
	connack := f.Connack
	if !r.peer.Protocol.Connected() {
		out.forward(f, input)
		r.refused(connack.Code, out)
		return
	}
	r.answerDue, r.early = 0, false
	r.silence.Heard(out.now)
	r.toldBroker = out.now
	if id, assigned := connack.Properties.Bytes(packet.AssignedClientIdentifier); assigned && r.peer.Client().ID == "" {
		identity := r.peer.Client()
		identity.ID = string(id)
		r.peer.Identify(identity)
	}
	r.peer.Connected()
	if v := r.peer.Protocol.Version(); v == packet.V5 && f.Readable && r.announce(&connack, &out.limits) && protocol.FitConnack(&connack, r.maxSize) {
		if told, capped := connack.Properties.Uint(packet.ServerKeepAlive); capped {
			r.toldKeepAlive = uint16(told) //nolint:gosec // the property has two bytes
		}
		to := out.to(client)
		to.set(connack.Append(to.buffer(), v))
	} else {
		out.forward(f, input)
	}
}

func (r *Relay) refused(code packet.Code, out *Output) {
	reason := packet.ConnackCode(packet.V5, code)
	r.peer.BrokerRefused(reason)
	if protocol.FailedLogin(code) {
		r.peer.LoginFailed()
	}
	r.end(gate.ByBroker, "the broker refused the CONNECT: "+reason.String(), out)
}

// announce tells a 5.0 client of the upstream's limits where they are below the broker's own, and
// reports whether there were any.
func (r *Relay) announce(connack *packet.Connack, limits *upstream.Limits) (changed bool) {
	lower := func(id packet.PropertyID, limit uint32) {
		if own, set := connack.Properties.Uint(id); !set || own > limit {
			connack.Properties, changed = connack.Properties.Without(id).WithUint(id, limit), true
		}
	}
	if limits.MaxPacketSize > 0 {
		lower(packet.MaximumPacketSize, uint32(limits.MaxPacketSize)) //nolint:gosec // below the limit for all packets
	}
	if limits.MaxQoS < 2 {
		lower(packet.MaximumQoS, uint32(limits.MaxQoS))
	}
	if unavailable(limits).Has(upstream.SharedSubscriptions) {
		lower(packet.SharedSubscriptionAvailable, 0)
	}
	if unavailable(limits).Has(upstream.SubscriptionIDs) {
		lower(packet.SubscriptionIdentifierAvailable, 0)
	}
	if own := r.peer.Protocol.KeepAlive(); protocol.Tighter(own, limits.MaxKeepAlive) != own {
		connack.Properties = connack.Properties.Without(packet.ServerKeepAlive).WithUint(packet.ServerKeepAlive, protocol.Seconds(limits.MaxKeepAlive))
		changed = true
	}
	return changed
}

// CheckOpening holds a CONNECT to the upstream's limits before the broker is dialled, and audits a
// refusal.
func CheckOpening(o Opening) *gate.Refusal {
	limits, will := o.Upstream.Limits(), o.Connect.Will
	rule, code, why := maxWillRule, packet.QuotaExceeded, ""
	switch limit := o.Peer.SetUpstreamLimit(limits.MaxPacketSize); {
	case limit > 0 && len(o.Frame) > limit:
		why = fmt.Sprintf("The CONNECT has %d bytes; this broker's limit is %d.", len(o.Frame), limit)
		return &gate.Refusal{Code: packet.PacketTooLarge, Why: o.Peer.Raise(validate.UpstreamSize, client, why)}
	case will == nil:
		return nil
	case limits.MaxWillSize > 0 && len(will.Payload) > limits.MaxWillSize:
		why = fmt.Sprintf("The will has %d bytes; this broker's limit is %d.", len(will.Payload), limits.MaxWillSize)
	case limits.MaxQoS < 2 && will.QoS > limits.MaxQoS:
		code, rule = packet.QoSNotSupported, maxQoSRule
		why = fmt.Sprintf("The will has QoS %d; this broker's highest is %d.", will.QoS, limits.MaxQoS)
	default:
		return nil
	}
	o.Peer.Deny(packet.CONNECT, rule, gate.ActionDeny, why)
	return &gate.Refusal{Code: code, Why: why}
}
