package upstream

import "github.com/mqttwall/mqttwall/validate/packet"

// Features is a set of parts of MQTT 5.0 that a broker may lack without saying so.
type Features uint8

// The members of a set of features.
const (
	SharedSubscriptions Features = 1 << iota
	SubscriptionIDs
	NoLocal
	RetainAsPublished
	RetainHandling
	// AssignedIDs is the client id that a broker gives a client which has none.
	AssignedIDs
	ReceiveMaximum
	// WillProperties are those of the will's message, and not its delay.
	WillProperties

	// SubscriptionOptions are those that a filter has gained with 5.0.
	SubscriptionOptions = SubscriptionIDs | NoLocal | RetainAsPublished | RetainHandling
	// BeyondOwnLink are those that a session with a link of its own cannot supply: it sees neither
	// the other members of a group, nor the flag that a publisher has set.
	BeyondOwnLink = SharedSubscriptions | RetainAsPublished
)

var featureNames = []string{
	"shared_subscriptions", "subscription_ids", "no_local", "retain_as_published", "retain_handling",
	"assigned_ids", "receive_maximum", "will_properties",
}

// FeaturesNamed undoes [Features.Names]. It passes over names that it does not know.
func FeaturesNamed(names ...string) Features { return setNamed[Features](featureNames, names) }

// Names returns the members as the config writes them.
func (f Features) Names() []string { return namesIn(f, featureNames) }

// Has reports whether all of others are in the set.
func (f Features) Has(others Features) bool { return f&others == others }

// FeaturesOfConnect returns those that a client relies on from its CONNECT.
func FeaturesOfConnect(c *packet.Connect) Features {
	if c.Version != packet.V5 {
		return 0
	}
	_, limitsInflight := c.Properties.Uint(packet.ReceiveMaximum)
	return AssignedIDs.when(len(c.ClientID) == 0) | ReceiveMaximum.when(limitsInflight) |
		WillProperties.when(c.Will != nil && len(c.Will.Properties.Without(packet.WillDelayInterval)) > 0)
}

// FeaturesOfFilter returns those that one filter of a SUBSCRIBE relies on.
func FeaturesOfFilter(filter packet.Subscription, identified bool) Features {
	_, _, shared := packet.SplitShared(filter.Filter)
	return SharedSubscriptions.when(shared) | SubscriptionIDs.when(identified) | NoLocal.when(filter.NoLocal) |
		RetainAsPublished.when(filter.RetainAsPublished) | RetainHandling.when(filter.RetainHandling != 0)
}

// SubackCode returns the reason with which a filter fails for want of these features.
func (f Features) SubackCode() packet.Code {
	switch {
	case f.Has(SharedSubscriptions):
		return packet.SharedSubscriptionsNotSupported
	case f.Has(SubscriptionIDs):
		return packet.SubscriptionIdentifiersNotSupported
	}
	return packet.ImplementationSpecificError
}

func (f Features) when(used bool) Features {
	if used {
		return f
	}
	return 0
}
