package validate

import "github.com/mqttwall/mqttwall/validate/packet"

// CONNECT and CONNACK.
var (
	connectProtocol = define(Check{
		name: "connect.protocol_name", actions: closeClient, code: packet.UnsupportedProtocolVersion,
		summary: "The protocol name is not the one that goes with the protocol level.",
		v311:    "3.1.2-1", v5: "3.1.2-1",
	})
	connectVersion = define(Check{
		name: "connect.version", actions: closeClient, code: packet.UnsupportedProtocolVersion, fixed: true,
		summary: "The protocol level is missing, or is not that of 3.1, 3.1.1 or 5.0.",
		v311:    "3.1.2-2", v5: "3.1.2-2",
	})
	connectBridge = define(Check{
		name: "connect.bridge", actions: logClient, code: packet.UnsupportedProtocolVersion,
		summary: "The top bit of the protocol level is set, as bridges do.",
	})
	connectReserved = define(Check{
		name: "connect.reserved", actions: closeClient, code: packet.MalformedPacket, repairable: true,
		summary: "The reserved connect flag is set.",
		v311:    "3.1.2-3", v5: "3.1.2-3",
	})
	connectWillFlags = define(Check{
		name: "connect.will_flags", actions: closeClient, code: packet.MalformedPacket, repairable: true,
		summary: "Will QoS or Will Retain is set without a will.",
		v311:    "3.1.2-13 3.1.2-11 3.1.2-15", v5: "3.1.2-11 3.1.2-13",
	})
	connectWillQoS = define(Check{
		name: "connect.will_qos", actions: closeClient, code: packet.MalformedPacket,
		summary: "The will has QoS 3.",
		v311:    "3.1.2-14", v5: "3.1.2-12",
	})
	connectPassword = define(Check{
		name: "connect.password", actions: closeClient, code: packet.MalformedPacket,
		summary: "A 3.x client gives a password without a user name.",
		v311:    "3.1.2-22",
	})
	connectEmptyID = define(Check{
		name: "connect.empty_id", actions: closeClient, code: packet.ClientIdentifierNotValid,
		summary: "The client identifier is empty in 3.1, or in 3.1.1 without Clean Session.",
		v311:    "3.1.3-8 3.1.3-7 3.1.3-9",
	})
	connectLongID = define(Check{
		name: "connect.long_id", actions: logClient, code: packet.ClientIdentifierNotValid,
		summary: "A 3.1 client identifier is longer than 23 characters.",
	})
	connackReserved = define(Check{
		name: "connack.reserved", actions: repairBroker, code: packet.MalformedPacket, repairable: true,
		summary: "Reserved acknowledge flags are set.",
		v5:      "3.2.2-1",
	})
	connackSession = define(Check{
		name: "connack.session_present", actions: repairBroker, code: packet.ProtocolError, repairable: true,
		summary: "Session Present is set after a clean start or in a refusal.",
		v311:    "3.2.2-1 3.2.2-4", v5: "3.2.2-2 3.2.2-6",
	})
	connackMaximumQoS = define(Check{
		name: "connack.maximum_qos", actions: repairBroker, code: packet.ProtocolError, repairable: true,
		summary: "Maximum QoS is 2, which is said by leaving the property out.",
	})
	connackLegacy = define(Check{
		name: "connack.legacy", actions: logBroker, code: packet.ProtocolError,
		summary: "A 5.0 client is refused in the 3.x form, as a broker without 5.0 does.",
	})
	connackAssignedID = define(Check{
		name: "connack.assigned_id", actions: logBroker, code: packet.ProtocolError,
		summary: "A client without an identifier is accepted and not told the one it was given.",
		v5:      "3.1.3-7",
	})
	connackResponseInfo = define(Check{
		name: "connack.response_information", actions: logBroker, code: packet.ProtocolError,
		summary: "Response Information is sent to a client that did not ask for it.",
		v5:      "3.1.2-28",
	})
)

// PUBLISH and its topic aliases.
var (
	publishQoS = define(Check{
		name: "publish.qos", actions: closeBoth, code: packet.MalformedPacket,
		summary: "A PUBLISH has QoS 3.",
		v311:    "3.3.1-4", v5: "3.3.1-4",
	})
	publishDup = define(Check{
		name: "publish.dup", actions: closeOrRepair, code: packet.MalformedPacket, repairable: true,
		summary: "A PUBLISH at QoS 0 has DUP set.",
		v311:    "3.3.1-2 4.3.1-1", v5: "3.3.1-2 4.3.1-1",
	})
	publishSubscriptionID = define(Check{
		name: "publish.subscription_id", actions: closeClient, code: packet.ProtocolError,
		summary: "A client's PUBLISH carries a Subscription Identifier.",
		v5:      "3.3.4-6",
	})
	aliasRange = define(Check{
		name: "alias.range", actions: closeBoth, code: packet.TopicAliasInvalid,
		summary: "A Topic Alias is 0, or above the maximum that the receiver announced.",
		v5:      "3.3.2-9 3.1.2-26 3.1.2-27 3.2.2-17 3.2.2-18 3.3.2-8 3.3.2-11",
	})
	aliasUnknown = define(Check{
		name: "alias.unknown", actions: closeBoth, code: packet.ProtocolError,
		summary: "A Topic Alias is used before it was given a topic.",
	})
	aliasMemory = define(Check{
		name: "alias.memory", actions: logBoth, code: packet.QuotaExceeded,
		summary: "One side's aliased topics pass 1 MiB. This one is not kept, so a PUBLISH that relies on it cannot be read.",
	})
)

// SUBSCRIBE, UNSUBSCRIBE, DISCONNECT and AUTH.
var (
	subscribeEmpty = define(Check{
		name: "subscribe.empty", actions: closeClient, code: packet.ProtocolError,
		summary: "A SUBSCRIBE has no topic filter.",
		v311:    "3.8.3-3", v5: "3.8.3-2",
	})
	subscribeReserved = define(Check{
		name: "subscribe.reserved", actions: closeClient, code: packet.MalformedPacket,
		summary: "Reserved bits of the subscription options are set.",
		v311:    "3.8.3-4", v5: "3.8.3-5",
	})
	subscribeOptions = define(Check{
		name: "subscribe.options", actions: closeClient, code: packet.ProtocolError,
		summary: "A subscription asks for QoS 3 or Retain Handling 3.",
		v311:    "3.8.3-4",
	})
	subscribeNoLocal = define(Check{
		name: "subscribe.no_local", actions: closeClient, code: packet.ProtocolError,
		summary: "A shared subscription has No Local set.",
		v5:      "3.8.3-4",
	})
	unsubscribeEmpty = define(Check{
		name: "unsubscribe.empty", actions: closeClient, code: packet.ProtocolError,
		summary: "An UNSUBSCRIBE has no topic filter.",
		v311:    "3.10.3-2", v5: "3.10.3-2",
	})
	disconnectExpiry = define(Check{
		name: "disconnect.session_expiry", actions: closeBoth, code: packet.ProtocolError,
		summary: "A DISCONNECT sets a session expiry, though it is from the broker or the CONNECT had none.",
		v5:      "3.14.2-2",
	})
	authUnexpected = define(Check{
		name: "auth.unexpected", actions: closeBoth, code: packet.ProtocolError,
		summary: "Enhanced authentication is used, though the CONNECT named no method.",
		v5:      "4.12.0-7 4.12.0-6",
	})
	authMethod = define(Check{
		name: "auth.method", actions: closeBoth, code: packet.ProtocolError,
		summary: "The Authentication Method is missing, or differs from that of the CONNECT.",
		v5:      "4.12.0-5 4.12.1-1",
	})
	authStep = define(Check{
		name: "auth.step", actions: closeBoth, code: packet.ProtocolError,
		summary: "The reason code of an AUTH does not fit this step of the exchange.",
		v5:      "4.12.1-1 4.12.0-2 4.12.0-3",
	})
)
