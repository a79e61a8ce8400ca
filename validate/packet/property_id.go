package packet

import "fmt"

// PropertyID identifies a 5.0 property.
type PropertyID uint8

// The properties of 5.0.
const (
	PayloadFormatIndicator          PropertyID = 0x01
	MessageExpiryInterval           PropertyID = 0x02
	ContentType                     PropertyID = 0x03
	ResponseTopic                   PropertyID = 0x08
	CorrelationData                 PropertyID = 0x09
	SubscriptionIdentifier          PropertyID = 0x0B
	SessionExpiryInterval           PropertyID = 0x11
	AssignedClientIdentifier        PropertyID = 0x12
	ServerKeepAlive                 PropertyID = 0x13
	AuthenticationMethod            PropertyID = 0x15
	AuthenticationData              PropertyID = 0x16
	RequestProblemInformation       PropertyID = 0x17
	WillDelayInterval               PropertyID = 0x18
	RequestResponseInformation      PropertyID = 0x19
	ResponseInformation             PropertyID = 0x1A
	ServerReference                 PropertyID = 0x1C
	ReasonString                    PropertyID = 0x1F
	ReceiveMaximum                  PropertyID = 0x21
	TopicAliasMaximum               PropertyID = 0x22
	TopicAlias                      PropertyID = 0x23
	MaximumQoS                      PropertyID = 0x24
	RetainAvailable                 PropertyID = 0x25
	UserProperty                    PropertyID = 0x26
	MaximumPacketSize               PropertyID = 0x27
	WildcardSubscriptionAvailable   PropertyID = 0x28
	SubscriptionIdentifierAvailable PropertyID = 0x29
	SharedSubscriptionAvailable     PropertyID = 0x2A
)

// encoding is how a property's value is written.
type encoding uint8

const (
	undefined encoding = iota
	oneByte
	twoBytes
	fourBytes
	variableBytes
	binaryData
	text
	textPair
)

var propertyTable = [...]struct {
	name     string
	encoding encoding
}{
	PayloadFormatIndicator:          {"Payload Format Indicator", oneByte},
	MessageExpiryInterval:           {"Message Expiry Interval", fourBytes},
	ContentType:                     {"Content Type", text},
	ResponseTopic:                   {"Response Topic", text},
	CorrelationData:                 {"Correlation Data", binaryData},
	SubscriptionIdentifier:          {"Subscription Identifier", variableBytes},
	SessionExpiryInterval:           {"Session Expiry Interval", fourBytes},
	AssignedClientIdentifier:        {"Assigned Client Identifier", text},
	ServerKeepAlive:                 {"Server Keep Alive", twoBytes},
	AuthenticationMethod:            {"Authentication Method", text},
	AuthenticationData:              {"Authentication Data", binaryData},
	RequestProblemInformation:       {"Request Problem Information", oneByte},
	WillDelayInterval:               {"Will Delay Interval", fourBytes},
	RequestResponseInformation:      {"Request Response Information", oneByte},
	ResponseInformation:             {"Response Information", text},
	ServerReference:                 {"Server Reference", text},
	ReasonString:                    {"Reason String", text},
	ReceiveMaximum:                  {"Receive Maximum", twoBytes},
	TopicAliasMaximum:               {"Topic Alias Maximum", twoBytes},
	TopicAlias:                      {"Topic Alias", twoBytes},
	MaximumQoS:                      {"Maximum QoS", oneByte},
	RetainAvailable:                 {"Retain Available", oneByte},
	UserProperty:                    {"User Property", textPair},
	MaximumPacketSize:               {"Maximum Packet Size", fourBytes},
	WildcardSubscriptionAvailable:   {"Wildcard Subscription Available", oneByte},
	SubscriptionIdentifierAvailable: {"Subscription Identifier Available", oneByte},
	SharedSubscriptionAvailable:     {"Shared Subscription Available", oneByte},
}

func (id PropertyID) encoding() encoding {
	if int(id) >= len(propertyTable) {
		return undefined
	}
	return propertyTable[id].encoding
}

// IsText reports whether the property holds UTF-8 text: one string or a pair.
func (id PropertyID) IsText() bool { return id.encoding() >= text }

// String returns the specification's name for the property.
func (id PropertyID) String() string {
	if id.encoding() == undefined {
		return fmt.Sprintf("property 0x%02X", uint8(id))
	}
	return propertyTable[id].name
}
