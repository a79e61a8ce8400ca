package validate

import "github.com/mqttwall/mqttwall/validate/packet"

// The order of packets.
var (
	connectFirst = define(Check{
		name: "connect.first", actions: closeBoth, code: packet.ProtocolError, fixed: true,
		summary: "The connection does not start with a CONNECT.",
		v311:    "3.1.0-1", v5: "3.1.0-1",
	})
	connectRepeated = define(Check{
		name: "connect.repeated", actions: closeClient, code: packet.ProtocolError, fixed: true,
		summary: "A second CONNECT is sent. It would change the identity that was admitted.",
		v311:    "3.1.0-2", v5: "3.1.0-2",
	})
	connackFirst = define(Check{
		name: "connack.first", actions: closeBroker, code: packet.ProtocolError,
		summary: "The broker sends something other than AUTH before its CONNACK.",
		v311:    "3.2.0-1 3.1.4-4", v5: "3.2.0-1 3.1.4-5 3.14.0-1",
	})
	connackRepeated = define(Check{
		name: "connack.repeated", actions: closeBroker, code: packet.ProtocolError,
		summary: "A second CONNACK is sent.",
		v5:      "3.2.0-2",
	})
	connackRefused = define(Check{
		name: "connack.refused", actions: closeBroker, code: packet.ProtocolError,
		summary: "The broker goes on after refusing the client.",
		v311:    "3.2.2-5", v5: "3.2.2-7 3.1.3-8 4.13.2-1",
	})
	authPending = define(Check{
		name: "auth.pending", actions: closeClient, code: packet.ProtocolError,
		summary: "A client that named an Authentication Method sends other packets before the CONNACK.",
		v5:      "3.1.2-30",
	})
	disconnectLast = define(Check{
		name: "disconnect.last", actions: closeBoth, code: packet.ProtocolError,
		summary: "A side goes on after its own DISCONNECT.",
		v311:    "3.14.4-2 3.14.4-1", v5: "3.14.4-1 3.14.4-2 4.13.2-1",
	})
)

// Packet identifiers in use. Brokers reuse ids at wrap, and clients acknowledge
// late, after a reconnect; closing on those would only add to the damage.
var (
	idInUse = define(Check{
		name: "id.in_use", actions: closeOrLog, code: packet.ProtocolError,
		summary: "A new packet takes an identifier whose exchange has not ended.",
		v311:    "2.3.1-2 2.3.1-4 4.3.2-1 4.3.3-1", v5: "2.2.1-3 2.2.1-4 4.3.2-1 4.3.3-1",
	})
	publishReleased = define(Check{
		name: "publish.released", actions: closeOrLog, code: packet.ProtocolError,
		summary: "A PUBLISH is sent again after its PUBREL.",
		v311:    "4.3.3-1", v5: "4.3.3-6",
	})
	publishResent = define(Check{
		name: "publish.resent", actions: logBoth, code: packet.ProtocolError,
		summary: "A 5.0 PUBLISH is sent again on the same connection.",
		v5:      "4.4.0-1",
	})
	ackUnknown = define(Check{
		name: "ack.unknown", actions: logBoth, code: packet.ProtocolError,
		summary: "An acknowledgement answers nothing that is in flight.",
		v311:    "2.3.1-6 2.3.1-7 3.8.4-2 3.10.4-4", v5: "2.2.1-5 2.2.1-6 3.8.4-2 3.10.4-5",
	})
	ackType = define(Check{
		name: "ack.type", actions: closeBoth, code: packet.ProtocolError,
		summary: "An acknowledgement does not fit the QoS or the stage of its PUBLISH.",
		v311:    "3.3.4-1 4.3.2-2 4.3.3-1", v5: "3.3.4-1 4.3.2-4 4.3.3-4 4.3.3-8 4.3.3-11",
	})
	ackOrder = define(Check{
		name: "ack.order", actions: logClient, code: packet.ProtocolError,
		summary: "A client acknowledges out of order.",
		v311:    "4.6.0-2 4.6.0-3 4.6.0-4", v5: "4.6.0-2 4.6.0-3 4.6.0-4",
	})
	ackCount = define(Check{
		name: "ack.count", actions: closeBroker, code: packet.ProtocolError,
		summary: "A SUBACK or UNSUBACK does not have one code for each filter.",
		v311:    "3.8.4-5", v5: "3.8.4-6",
	})
)

// The limits that a 5.0 CONNECT or CONNACK announced.
var (
	limitPacketSize = define(Check{
		name: "limit.packet_size", actions: closeOrDrop, code: packet.PacketTooLarge,
		summary: "A packet is larger than its receiver's Maximum Packet Size.",
		v5: "3.2.2-15 3.1.2-24 3.2.2-19 3.2.2-20 3.4.2-2 3.4.2-3 3.5.2-2 3.5.2-3 3.6.2-2 3.6.2-3 3.7.2-2 " +
			"3.7.2-3 3.9.2-1 3.9.2-2 3.11.2-1 3.11.2-2 3.14.2-3 3.14.2-4 3.15.2-2 3.15.2-3",
	})
	limitReceive = define(Check{
		name: "limit.receive_maximum", actions: closeOrLog, code: packet.ReceiveMaximumExceeded,
		summary: "More publishes are unacknowledged than the receiver's Receive Maximum.",
		v5:      "3.3.4-7 3.3.4-9 4.9.0-1 4.9.0-2",
	})
	limitQoS = define(Check{
		name: "limit.qos", actions: closeClient, code: packet.QoSNotSupported,
		summary: "A PUBLISH is above the broker's Maximum QoS.",
		v5:      "3.2.2-11",
	})
	limitRetain = define(Check{
		name: "limit.retain", actions: closeClient, code: packet.RetainNotSupported,
		summary: "A PUBLISH is retained, which the broker said it does not support.",
		v5:      "3.2.2-14",
	})
	limitWildcard = define(Check{
		name: "limit.wildcard", actions: closeClient, code: packet.WildcardSubscriptionsNotSupported,
		summary: "A subscription has a wildcard, which the broker said it does not support.",
	})
	limitShared = define(Check{
		name: "limit.shared", actions: closeClient, code: packet.SharedSubscriptionsNotSupported,
		summary: "A subscription is shared, which the broker said it does not support.",
	})
	limitSubscriptionID = define(Check{
		name: "limit.subscription_id", actions: closeClient, code: packet.SubscriptionIdentifiersNotSupported,
		summary: "A SUBSCRIBE has a Subscription Identifier, which the broker said it does not support.",
	})
	limitProblemInfo = define(Check{
		name: "limit.problem_information", actions: logBroker, code: packet.ProtocolError,
		summary: "A Reason String or User Property is sent to a client that declined them.",
		v5:      "3.1.2-29",
	})
)

// The limits in a [Config].
var (
	packetSize = define(Check{
		name: "packet.size", actions: closeBoth, code: packet.PacketTooLarge, fixed: true,
		summary: "A packet is larger than the configured limit.",
	})
	connectSize = define(Check{
		name: "connect.size", actions: closeClient, code: packet.PacketTooLarge, fixed: true,
		summary: "A CONNECT is larger than the configured limit.",
	})
	subscribeSize = define(Check{
		name: "subscribe.size", actions: closeClient, code: packet.PacketTooLarge, fixed: true,
		summary: "A SUBSCRIBE or UNSUBSCRIBE is larger than the configured limit.",
	})
)

// The checks that the caller can raise itself, with [Conn.Raise].
var (
	// UpstreamSize enforces [Conn.SetUpstreamLimit].
	UpstreamSize = define(Check{
		name: "packet.upstream_size", actions: closeBoth, code: packet.PacketTooLarge, fixed: true,
		summary: "A packet is larger than the limit configured for this broker.",
	})
	// ConnectTimeout is for a client that sends no whole CONNECT in time.
	ConnectTimeout = define(Check{
		name: "connect.timeout", actions: closeClient, code: packet.ProtocolError, fixed: true,
		summary: "No whole CONNECT arrived in time.",
	})
	// KeepAliveTimeout is for a client that outstays [Conn.KeepAlive] by half.
	KeepAliveTimeout = define(Check{
		name: "keep_alive.timeout", actions: closeClient, code: packet.KeepAliveTimeout, fixed: true,
		summary: "The client was silent for one and a half times its keep-alive.",
		v311:    "3.1.2-24 3.1.2-23", v5: "3.1.2-22 3.1.2-20 3.1.2-21 3.2.2-21 3.2.2-22",
	})
	// WebSocketText is for a WebSocket message that is not binary.
	WebSocketText = define(Check{
		name: "websocket.text", actions: closeBoth, code: packet.ProtocolError, fixed: true,
		summary: "A WebSocket message is text, not binary.",
		v311:    "6.0.0-1", v5: "6.0.0-1",
	})
	// WebSocketFrame is for a WebSocket frame that breaks RFC 6455.
	WebSocketFrame = define(Check{
		name: "websocket.frame", actions: closeBoth, code: packet.ProtocolError, fixed: true,
		summary: "A WebSocket frame breaks RFC 6455.",
	})
)
