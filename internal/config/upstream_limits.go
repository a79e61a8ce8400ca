package config

import (
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// BrokerLimits say what a broker can take and how it behaves.
type BrokerLimits struct {
	// Profile gives the keys below the values that suit a known broker. A key that is set wins.
	Profile string `toml:"profile" oneof:"wolfmqtt-2.0,mosquitto"`
	// Versions are the MQTT versions that the broker speaks, and `bridge` if it knows a bridge's
	// protocol level. mqttwall [translates](../guides/translation.md) for clients of any other. The default is all.
	Versions []string `toml:"versions" oneof:"3.1,3.1.1,5.0,bridge"`
	// Lacks are the features that the broker accepts and then ignores, or hangs up on. mqttwall
	// supplies them where it can, and otherwise refuses them.
	Lacks []string `toml:"lacks" oneof:"shared_subscriptions,subscription_ids,no_local,retain_as_published,retain_handling,assigned_ids,receive_maximum,will_properties"`
	// GrantAnyway are the features that mqttwall leaves to the broker where it would refuse them.
	GrantAnyway []string `toml:"grant_anyway" oneof:"shared_subscriptions,subscription_ids,no_local,retain_as_published,retain_handling"`
	// CopyPerSubscription are the versions in which the broker sends a copy of a message for each
	// subscription that matches. A held device then gets one of them.
	CopyPerSubscription []string `toml:"copy_per_subscription" oneof:"3.1,3.1.1,5.0"`
	// MaxKeepAlive is the longest keep-alive of a 5.0 client, which is told so in its CONNACK. A 3.x
	// client cannot be told, and keeps its own. 0 sets no limit.
	MaxKeepAlive Duration `toml:"max_keep_alive" default:"0s" max:"18h"`
	// MaxInflight is the most unacknowledged publishes on one link.
	MaxInflight int `toml:"max_inflight" default:"16" min:"1" max:"65535"`
	// MaxPacketSize is what this broker can take, both ways. The default is that of [limits].
	MaxPacketSize Size `toml:"max_packet_size" min:"64" max:"257MiB"`
	// MaxFilters is the most topic filters in one SUBSCRIBE; 0 is no limit.
	MaxFilters int `toml:"max_filters" default:"0"`
	// MaxWillSize is the largest payload of a will; 0 is no limit.
	MaxWillSize Size `toml:"max_will_size" default:"0" max:"65535"`
	// MaxQoS is the highest QoS that the broker takes.
	MaxQoS packet.QoS `toml:"max_qos" default:"2" max:"2"`
	// QoS2Delivery is the packet at which the broker passes a QoS 2 message on.
	QoS2Delivery string `toml:"qos2_delivery" default:"pubrel" oneof:"pubrel,publish"`
	// KeepsState says that the broker remembers every QoS 2 exchange across a crash. One that
	// saves a snapshot now and then, as mosquitto does, does not.
	KeepsState bool `toml:"keeps_state"`
	// ReuseQoS2IDs keeps a link's QoS 2 messages to a few packet ids, which clears the exchanges
	// that mosquitto revives after a crash. Another broker may take such a message for a duplicate.
	ReuseQoS2IDs bool `toml:"reuse_qos2_ids"`
	// Screening tries a returning device's credentials under another client id first. Turn it
	// off if the broker ties credentials to the id, or allows a user one connection.
	Screening bool `toml:"screening" default:"true"`
	// MaxLinks is the most held sessions; further clients are relayed. 0 is no limit.
	MaxLinks int `toml:"max_links" default:"0"`
	// MinLinks is the fewest links that are kept when those of absent devices are closed to make
	// room at a broker that is full.
	MinLinks int `toml:"min_links" default:"1"`
	// PublishWindow is the most unacknowledged publishes of all links and relayed clients together.
	// Keep it below a third of the broker's queue for one subscriber. 0 sets no limit, and also
	// keeps the window from narrowing while links are behind.
	PublishWindow int `toml:"publish_window" default:"256"`
	// DeliveryWindow is how many unacknowledged messages the broker sends to a 3.x client. A link
	// that has that many counts as behind, so do not set it higher than it is.
	DeliveryWindow int `toml:"delivery_window" default:"20" min:"1" max:"65535"`
	// ReplayRate is the most stored messages that are sent in a second after an outage, for the
	// sake of slow subscribers that mqttwall cannot see. 0 sets no limit.
	ReplayRate int `toml:"replay_rate" default:"0"`
	// MaxDials is the most links that may be connecting at once, login checks under a side id included.
	MaxDials int `toml:"max_dials" default:"64" min:"1"`
	// AckTimeout is how long a link waits for an acknowledgement.
	AckTimeout Duration `toml:"ack_timeout" default:"30s" min:"10ms"`
	// LinkKeepAlive is the keep-alive of links.
	LinkKeepAlive Duration `toml:"link_keep_alive" default:"30s" min:"1s" max:"18h"`
}

const mosquittoMaxInflight = 20

func (b *BrokerLimits) applyProfile(p problems) {
	if profile, ok := upstream.Profiles()[b.Profile]; ok {
		fillUnset(p, "max_inflight", &b.MaxInflight, profile.MaxInflight)
		fillUnset(p, "max_packet_size", &b.MaxPacketSize, Size(profile.MaxPacketSize))
		fillUnset(p, "max_filters", &b.MaxFilters, profile.MaxFilters)
		fillUnset(p, "max_will_size", &b.MaxWillSize, Size(profile.MaxWillSize))
		fillUnset(p, "max_qos", &b.MaxQoS, profile.MaxQoS)
		fillUnset(p, "keeps_state", &b.KeepsState, profile.KeepsState)
		fillUnset(p, "reuse_qos2_ids", &b.ReuseQoS2IDs, profile.ReuseQoS2IDs)
		fillUnset(p, "screening", &b.Screening, !profile.SkipScreening)
		fillUnset(p, "max_links", &b.MaxLinks, profile.MaxLinks)
		fillUnset(p, "max_dials", &b.MaxDials, profile.MaxDials)
		fillUnset(p, "versions", &b.Versions, profile.Versions.Names())
		fillUnset(p, "lacks", &b.Lacks, profile.Lacks.Names())
		fillUnset(p, "copy_per_subscription", &b.CopyPerSubscription, profile.CopyPerSubscription.Names())
		if profile.QoS2AtPublish {
			fillUnset(p, "qos2_delivery", &b.QoS2Delivery, "publish")
		}
	}
	if b.Profile == "mosquitto" && (b.MaxInflight > mosquittoMaxInflight || b.KeepsState) {
		p.Warnf("profile", "by default mosquitto loses QoS 2 messages if max_inflight is over %d or keeps_state is on", mosquittoMaxInflight)
	}
	if b.MaxPacketSize == 0 {
		b.MaxPacketSize = p.config.Limits.MaxPacketSize
	}
}

func (b *BrokerLimits) checkTranslation(p problems) {
	onlyBridge := slices.Equal(slices.Compact(slices.Clone(b.Versions)), upstream.BridgeLevel.Names())
	if p.IsSet("versions") && len(b.Versions) == 0 || onlyBridge {
		p.Errorf("versions", `must have at least one of "3.1", "3.1.1" and "5.0"`)
	}
	holds := func(r Rule) bool { return r.Hold != "" && r.Hold != "none" }
	if p.IsSet("versions") && p.config.Sessions.Hold == "none" && !slices.ContainsFunc(p.config.Rules, holds) {
		p.Warnf("versions", `has no effect on new clients, as nothing is translated under hold = "none"`)
	}
	if b.MaxKeepAlive.Std()%time.Second != 0 {
		p.Errorf("max_keep_alive", "must be a whole number of seconds")
	}
}

func fillUnset[T any](p problems, key string, field *T, value T) {
	if !p.IsSet(key) {
		*field = value
	}
}

func (b *BrokerLimits) limits() upstream.Limits {
	return upstream.Limits{
		MaxInflight:    b.MaxInflight,
		MaxPacketSize:  int(b.MaxPacketSize),
		MaxFilters:     b.MaxFilters,
		MaxWillSize:    int(b.MaxWillSize),
		MaxQoS:         b.MaxQoS,
		QoS2AtPublish:  b.QoS2Delivery == "publish",
		KeepsState:     b.KeepsState,
		ReuseQoS2IDs:   b.ReuseQoS2IDs,
		SkipScreening:  !b.Screening,
		MaxLinks:       b.MaxLinks,
		MaxDials:       b.MaxDials,
		MinLinks:       b.MinLinks,
		PublishWindow:  b.PublishWindow,
		DeliveryWindow: b.DeliveryWindow,
		ReplayRate:     b.ReplayRate,
		AckTimeout:     time.Duration(b.AckTimeout),
		LinkKeepAlive:  time.Duration(b.LinkKeepAlive),

		Versions:            upstream.VersionsNamed(b.Versions...),
		Lacks:               upstream.FeaturesNamed(b.Lacks...),
		GrantAnyway:         upstream.FeaturesNamed(b.GrantAnyway...),
		CopyPerSubscription: upstream.VersionsNamed(b.CopyPerSubscription...),
		MaxKeepAlive:        b.MaxKeepAlive.Std(),
	}
}
