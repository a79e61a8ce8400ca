package validate

import "github.com/mqttwall/mqttwall/validate/packet"

// The default actions that checks share.
var (
	closeBoth     = actions{ActionClose, ActionClose}
	logBoth       = actions{ActionLog, ActionLog}
	closeOrLog    = actions{ActionClose, ActionLog}
	closeOrRepair = actions{ActionClose, ActionRepair}
	closeOrDrop   = actions{ActionClose, ActionDrop}
	closeClient   = actions{FromClient: ActionClose}
	logClient     = actions{FromClient: ActionLog}
	closeBroker   = actions{FromBroker: ActionClose}
	logBroker     = actions{FromBroker: ActionLog}
	repairBroker  = actions{FromBroker: ActionRepair}
)

// flagChecks holds the check on each packet type's fixed flag nibble.
var flagChecks = [packet.AUTH + 1]*Check{
	packet.CONNECT:     defineFlags("connect", closeClient, "2.2.2-2 2.2.2-1", "2.1.3-1"),
	packet.CONNACK:     defineFlags("connack", repairBroker, "2.2.2-2 2.2.2-1", "2.1.3-1"),
	packet.PUBACK:      defineFlags("puback", closeOrRepair, "2.2.2-2 2.2.2-1", "2.1.3-1"),
	packet.PUBREC:      defineFlags("pubrec", closeOrRepair, "2.2.2-2 2.2.2-1", "2.1.3-1"),
	packet.PUBREL:      defineFlags("pubrel", closeOrRepair, "3.6.1-1 2.2.2-2 2.2.2-1", "3.6.1-1 2.1.3-1"),
	packet.PUBCOMP:     defineFlags("pubcomp", closeOrRepair, "2.2.2-2 2.2.2-1", "2.1.3-1"),
	packet.SUBSCRIBE:   defineFlags("subscribe", closeClient, "3.8.1-1 2.2.2-2 2.2.2-1", "3.8.1-1 2.1.3-1"),
	packet.SUBACK:      defineFlags("suback", repairBroker, "2.2.2-2 2.2.2-1", "2.1.3-1"),
	packet.UNSUBSCRIBE: defineFlags("unsubscribe", closeClient, "3.10.1-1 2.2.2-2 2.2.2-1", "3.10.1-1 2.1.3-1"),
	packet.UNSUBACK:    defineFlags("unsuback", repairBroker, "2.2.2-2 2.2.2-1", "2.1.3-1"),
	packet.PINGREQ:     defineFlags("pingreq", closeClient, "2.2.2-2 2.2.2-1", "2.1.3-1"),
	packet.PINGRESP:    defineFlags("pingresp", repairBroker, "2.2.2-2 2.2.2-1", "2.1.3-1"),
	packet.DISCONNECT:  defineFlags("disconnect", closeOrRepair, "3.14.1-1 2.2.2-2 2.2.2-1", "3.14.1-1 2.1.3-1"),
	packet.AUTH:        defineFlags("auth", closeOrRepair, "", "3.15.1-1 2.1.3-1"),
}

func defineFlags(packetName string, defaults actions, v311, v5 string) *Check {
	return define(Check{
		name: packetName + ".flags", actions: defaults, code: packet.MalformedPacket, repairable: true,
		summary: "The reserved flag bits in the first byte have the wrong value.",
		v311:    v311, v5: v5,
	})
}

// Framing.
var (
	packetType = define(Check{
		name: "packet.type", actions: closeBoth, code: packet.MalformedPacket, fixed: true,
		summary: "The packet type is reserved, so the stream has lost its framing or is not MQTT.",
	})
	packetLength = define(Check{
		name: "packet.length", actions: closeBoth, code: packet.MalformedPacket, fixed: true,
		summary: "The Remaining Length runs past four bytes, so the stream has lost its framing.",
	})
	packetDirection = define(Check{
		name: "packet.direction", actions: closeBoth, code: packet.ProtocolError,
		summary: "Only the other side may send this packet type.",
	})
	packetTruncated = define(Check{
		name: "packet.truncated", actions: closeBoth, code: packet.MalformedPacket,
		summary: "A field is missing, or runs past the end of its frame or property list.",
		v311:    "3.1.4-1 3.1.2-9 3.1.2-19 3.1.2-21 3.1.3-1 3.1.3-3 3.3.2-1 3.8.3-1 3.10.3-1",
		v5:      "3.1.4-1 1.5.7-1 2.2.2-1 3.1.2-9 3.1.2-17 3.1.2-19 3.1.3-1 3.1.3-3 3.3.2-1 3.8.3-1 3.10.3-1",
	})
	packetTrailing = define(Check{
		name: "packet.trailing", actions: closeBoth, code: packet.MalformedPacket,
		summary: "Bytes follow the last field of the packet.",
		v311:    "3.1.4-1 3.1.2-11 3.1.2-18 3.1.2-20", v5: "3.1.4-1 3.1.2-16 3.1.2-18",
	})
	lengthPadded = define(Check{
		name: "length.padded", actions: closeOrRepair, code: packet.MalformedPacket, repairable: true,
		summary: "A 5.0 Remaining Length takes more bytes than it needs.",
		v5:      "1.5.5-1",
	})
	lengthPaddedV3 = define(Check{
		name: "length.padded_v3", actions: logBoth, code: packet.MalformedPacket, repairable: true,
		summary: "A 3.x Remaining Length takes more bytes than it needs, which 3.x does not forbid.",
	})
	flagsUnused = define(Check{
		name: "flags.unused", actions: logBoth, code: packet.MalformedPacket, repairable: true,
		summary: "A bit is set that MQTT 3.1 leaves unused.",
	})
	idZero = define(Check{
		name: "id.zero", actions: closeBoth, code: packet.ProtocolError,
		summary: "The packet identifier is 0.",
		v311:    "2.3.1-1 2.3.1-6 2.3.1-7", v5: "2.2.1-3 2.2.1-4 2.2.1-5 2.2.1-6",
	})
)

// Strings, topic names and topic filters.
var (
	stringUTF8 = define(Check{
		name: "string.utf8", actions: closeOrDrop, code: packet.MalformedPacket,
		summary: "A string is not well-formed UTF-8.",
		v311:    "1.5.3-1 3.1.3-4 3.1.3-10 3.1.3-11 3.3.2-1 3.8.3-1 3.10.3-1",
		v5:      "1.5.4-1 1.5.7-1 3.1.3-4 3.1.3-11 3.1.3-12 3.3.2-1 3.3.2-13 3.3.2-19 3.8.3-1 3.10.3-1",
	})
	stringNUL = define(Check{
		name: "string.nul", actions: closeOrDrop, code: packet.MalformedPacket,
		summary: "A string holds the character U+0000.",
		v311:    "1.5.3-2 4.7.3-2", v5: "1.5.4-2 4.7.3-2",
	})
	stringControl = define(Check{
		name: "string.control", actions: logBoth, code: packet.MalformedPacket,
		summary: "A string holds a control character or a non-character, which a receiver may refuse.",
	})
	topicEmpty = define(Check{
		name: "topic.empty", actions: closeOrDrop, code: packet.ProtocolError,
		summary: "A topic name is empty, and no Topic Alias stands for it.",
		v311:    "4.7.3-1", v5: "4.7.3-1",
	})
	topicWildcard = define(Check{
		name: "topic.wildcard", actions: closeOrDrop, code: packet.TopicNameInvalid,
		summary: "A topic name holds a wildcard.",
		v311:    "3.3.2-2 4.7.1-1", v5: "3.3.2-2 3.3.2-14 4.7.0-1",
	})
	filterEmpty = define(Check{
		name: "filter.empty", actions: closeClient, code: packet.TopicFilterInvalid,
		summary: "A topic filter is empty.",
		v311:    "4.7.3-1", v5: "4.7.3-1",
	})
	filterWildcard = define(Check{
		name: "filter.wildcard", actions: closeClient, code: packet.TopicFilterInvalid,
		summary: "A wildcard is not a whole level, or # is not the last level.",
		v311:    "4.7.1-2 4.7.1-3", v5: "4.7.1-1 4.7.1-2",
	})
	filterShare = define(Check{
		name: "filter.share", actions: closeClient, code: packet.TopicFilterInvalid,
		summary: "A shared subscription lacks its name or its filter, or has a wildcard in its name.",
		v5:      "4.8.2-2 4.8.2-1",
	})
)

// Properties and reason codes.
var (
	propertyUnknown = define(Check{
		name: "property.unknown", actions: closeBoth, code: packet.MalformedPacket,
		summary: "A property identifier is not defined.",
	})
	propertySize = define(Check{
		name: "property.size", actions: closeClient, code: packet.PacketTooLarge,
		summary: "A property list is over 256 KiB, so that checking it would keep other clients waiting.",
	})
	propertyMisplaced = define(Check{
		name: "property.misplaced", actions: closeBoth, code: packet.MalformedPacket,
		summary: "A property does not belong in this packet.",
	})
	propertyRepeated = define(Check{
		name: "property.repeated", actions: closeBoth, code: packet.ProtocolError,
		summary: "A property that may appear once appears again.",
	})
	propertyAmbiguous = define(Check{
		name: "property.ambiguous", actions: logBoth, code: packet.ProtocolError,
		summary: "A PUBLISH repeats its Payload Format Indicator or Message Expiry Interval, on which 5.0 is silent.",
	})
	propertyValue = define(Check{
		name: "property.value", actions: closeBoth, code: packet.ProtocolError,
		summary: "A property has a value outside its range.",
		v5:      "4.9.0-1",
	})
	propertyPadded = define(Check{
		name: "property.padded", actions: closeBoth, code: packet.MalformedPacket,
		summary: "A property length or Subscription Identifier takes more bytes than it needs.",
		v5:      "1.5.5-1",
	})
	payloadFormat = define(Check{
		name: "payload.format", actions: logBoth, code: packet.PayloadFormatInvalid,
		summary: "A payload that is marked as UTF-8 is not, which a receiver may refuse.",
	})
	reasonCode = define(Check{
		name: "reason.code", actions: closeBoth, code: packet.ProtocolError,
		summary: "A reason or return code is not defined for this packet.",
		v311:    "3.9.3-2",
		v5:      "3.2.2-8 3.4.2-1 3.5.2-1 3.6.2-1 3.7.2-1 3.8.4-7 3.9.3-2 3.11.3-2 3.14.2-1 3.15.2-1",
	})
	reasonFailure = define(Check{
		name: "reason.failure", actions: repairBroker, code: packet.ProtocolError, repairable: true,
		summary: "A broker refuses a message or a filter with a code that the packet does not have. The repair is 0x80.",
		v311:    "3.9.3-2", v5: "3.4.2-1 3.5.2-1 3.9.3-2 3.11.3-2",
	})
	reasonSender = define(Check{
		name: "reason.sender", actions: logBoth, code: packet.ProtocolError,
		summary: "A reason code is meant for the other side to send.",
	})
)
