package validate

import "github.com/mqttwall/mqttwall/validate/packet"

// willProperties stands for a will's list where a packet type names the list's owner.
const willProperties packet.Type = 0

// propertySet has one bit for each defined property.
type propertySet uint64

func setOf(ids ...packet.PropertyID) (set propertySet) {
	for _, id := range ids {
		set |= 1 << id
	}
	return set
}

func (set propertySet) has(id packet.PropertyID) bool { return set&(1<<id) != 0 }

var (
	messageProperties = setOf(packet.PayloadFormatIndicator, packet.MessageExpiryInterval, packet.ContentType,
		packet.ResponseTopic, packet.CorrelationData, packet.UserProperty)
	problemProperties = setOf(packet.ReasonString, packet.UserProperty)
	authProperties    = setOf(packet.AuthenticationMethod, packet.AuthenticationData)
	openingProperties = authProperties | setOf(packet.SessionExpiryInterval, packet.ReceiveMaximum,
		packet.MaximumPacketSize, packet.TopicAliasMaximum, packet.UserProperty)

	// allowedProperties is table 2-4 of the 5.0 specification.
	allowedProperties = [packet.AUTH + 1]propertySet{
		willProperties: messageProperties | setOf(packet.WillDelayInterval),
		packet.CONNECT: openingProperties | setOf(packet.RequestProblemInformation, packet.RequestResponseInformation),
		packet.CONNACK: openingProperties | setOf(packet.AssignedClientIdentifier, packet.ServerKeepAlive,
			packet.ResponseInformation, packet.ServerReference, packet.ReasonString, packet.MaximumQoS,
			packet.RetainAvailable, packet.WildcardSubscriptionAvailable, packet.SubscriptionIdentifierAvailable,
			packet.SharedSubscriptionAvailable),
		packet.PUBLISH:     messageProperties | setOf(packet.SubscriptionIdentifier, packet.TopicAlias),
		packet.PUBACK:      problemProperties,
		packet.PUBREC:      problemProperties,
		packet.PUBREL:      problemProperties,
		packet.PUBCOMP:     problemProperties,
		packet.SUBSCRIBE:   setOf(packet.SubscriptionIdentifier, packet.UserProperty),
		packet.SUBACK:      problemProperties,
		packet.UNSUBSCRIBE: setOf(packet.UserProperty),
		packet.UNSUBACK:    problemProperties,
		packet.DISCONNECT:  problemProperties | setOf(packet.SessionExpiryInterval, packet.ServerReference),
		packet.AUTH:        problemProperties | authProperties,
	}

	zeroOrOneProperties = setOf(packet.PayloadFormatIndicator, packet.RequestProblemInformation,
		packet.RequestResponseInformation, packet.MaximumQoS, packet.RetainAvailable,
		packet.WildcardSubscriptionAvailable, packet.SubscriptionIdentifierAvailable, packet.SharedSubscriptionAvailable)
	nonZeroProperties = setOf(packet.ReceiveMaximum, packet.MaximumPacketSize, packet.SubscriptionIdentifier)
)

// checkProperties judges a list, and returns the properties in it that belong there.
func (s *step) checkProperties(list packet.Properties, owner packet.Type) (found propertySet) {
	if list == nil {
		return 0
	}
	if s.lengthIsPadded(list, owner) {
		s.flag(propertyPadded, s.at(list)-1, "The property length takes more bytes than it needs.")
	}
	for len(list) > 0 {
		prop, err := list.Next()
		if err != nil {
			s.flagBrokenList(prop.ID, s.at(list), asParseError(err))
			break
		}
		list = list[len(prop.Raw):]
		if !allowedProperties[owner].has(prop.ID) {
			s.flagMisplaced(&prop, owner)
			continue
		}
		if found.has(prop.ID) && prop.ID != packet.UserProperty {
			s.checkRepeat(&prop, owner)
		}
		found |= 1 << prop.ID
		s.checkValue(&prop, owner)
	}
	if found&problemProperties != 0 && s.c.noProblemInfo && s.f.From == FromBroker &&
		owner != packet.PUBLISH && owner != packet.CONNACK && owner != packet.DISCONNECT {
		s.flag(limitProblemInfo, s.at(s.f.properties()), "")
	}
	return found
}

// lengthIsPadded reports whether the length in front of a list is longer than it need be.
func (s *step) lengthIsPadded(list packet.Properties, owner packet.Type) bool {
	// Only a length of 0 in one byte may end in a zero byte.
	end := s.at(list)
	if s.frame[end-1] != 0 {
		return false
	}
	return len(list) > 0 || end-s.lengthOffset(owner) > 1
}

// lengthOffset returns where the length of a property list starts.
func (s *step) lengthOffset(owner packet.Type) int {
	body := s.f.Header.Size
	switch owner {
	case willProperties:
		return s.at(s.f.Connect.ClientID) + len(s.f.Connect.ClientID)
	case packet.CONNECT:
		return s.levelOffset() + 4
	case packet.PUBLISH:
		if s.f.Publish.QoS > 0 {
			body += 2
		}
		return body + 2 + len(s.f.Publish.Topic)
	case packet.PUBACK, packet.PUBREC, packet.PUBREL, packet.PUBCOMP:
		return body + 3
	case packet.DISCONNECT, packet.AUTH:
		return body + 1
	default:
		return body + 2
	}
}

func (s *step) flagBrokenList(id packet.PropertyID, offset int, e *packet.Error) {
	// The rest of the list might name an alias, so the topic is in doubt.
	if s.f.Header.Type == packet.PUBLISH {
		s.f.Readable = false
	}
	if e.Fault == packet.UnknownProperty {
		s.flag(propertyUnknown, offset, "")
		return
	}
	n := s.flag(packetTruncated, offset, "A property's value does not end within its list or its size.")
	n.cite("", "")
	n.citeIf(id == packet.UserProperty, "", "1.5.7-1")
}

func (s *step) flagMisplaced(prop *packet.Property, owner packet.Type) {
	place := owner.String()
	if owner == willProperties {
		place = "will"
	}
	s.flag(propertyMisplaced, s.at(prop.Raw), "%v does not belong in a %s.", prop.ID, place)
}

func (s *step) checkRepeat(prop *packet.Property, owner packet.Type) {
	check := propertyRepeated
	if owner == packet.PUBLISH {
		switch prop.ID {
		case packet.SubscriptionIdentifier:
			return // one for each subscription that matched
		case packet.PayloadFormatIndicator, packet.MessageExpiryInterval:
			check = propertyAmbiguous
		case packet.TopicAlias:
			s.f.Readable = false
		default:
		}
	}
	s.flag(check, s.at(prop.Raw), "%v appears more than once.", prop.ID)
}

func (s *step) checkValue(prop *packet.Property, owner packet.Type) {
	id, offset := prop.ID, s.at(prop.Raw)
	switch {
	case id == packet.ResponseTopic:
		n := s.checkTopic(prop.Bytes, s.at(prop.Bytes), "Response Topic")
		n.cite("", "3.3.2-14")
		n.citeIf(owner == willProperties, "", "4.7.0-1")
	case id.IsText():
		s.checkString(prop.Name, s.at(prop.Name), "name of a User Property")
		s.checkString(prop.Bytes, s.at(prop.Bytes), id.String())
	case id == packet.MaximumQoS && prop.Uint == 2:
		s.flag(connackMaximumQoS, offset+1, "")
	case zeroOrOneProperties.has(id) && prop.Uint > 1:
		s.flag(propertyValue, offset+1, "%v must be 0 or 1, not %d.", id, prop.Uint).cite("", "")
	case nonZeroProperties.has(id) && prop.Uint == 0:
		s.flag(propertyValue, offset+1, "%v must not be 0.", id).citeIf(id != packet.ReceiveMaximum, "", "")
	}
	if id != packet.SubscriptionIdentifier {
		return
	}
	if len(prop.Raw)-1 > packet.VarintSize(int(prop.Uint)) {
		s.flag(propertyPadded, offset+len(prop.Raw)-1, "The Subscription Identifier takes more bytes than it needs.")
	}
	if owner == packet.PUBLISH && s.f.From == FromClient {
		s.flag(publishSubscriptionID, offset, "")
	}
}

// propertyAt returns where the first property with this id starts in the packet's own list.
func (s *step) propertyAt(id packet.PropertyID) int {
	for prop := range s.f.properties().All() {
		if prop.ID == id {
			return s.at(prop.Raw)
		}
	}
	return 0
}
