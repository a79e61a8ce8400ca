package link

import (
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// dialect is the MQTT that a link speaks for a device, and what it has to make up for.
type dialect struct {
	version packet.Version
	// A device that is a bridge has its link log in as one, or else is a hiddenBridge.
	bridge, hiddenBridge bool
	lacks                upstream.Features
}

func dialectFor(login *Login, broker *upstream.Limits) dialect {
	d := dialect{version: broker.Nearest(login.Version), lacks: broker.Lacks}
	// On 5.0 a broker takes a bridge's wishes from the options of its filters.
	d.bridge = login.Bridge && broker.Speaks(d.version, true) && (d.version != packet.V5 || login.Version == packet.V5)
	d.hiddenBridge = login.Bridge && !d.bridge
	if d.version != packet.V5 {
		d.lacks |= upstream.SubscriptionOptions
		if login.Version == packet.V5 {
			d.lacks |= upstream.SharedSubscriptions // a 3.x broker may take $share for a plain topic
		}
	}
	return d
}

// heed adds what a 5.0 broker has said that it lacks.
func (d *dialect) heed(connack packet.Properties) {
	if declines(connack, packet.SubscriptionIdentifierAvailable) {
		d.lacks |= upstream.SubscriptionIDs
	}
}

func declines(connack packet.Properties, feature packet.PropertyID) bool {
	available, said := connack.Uint(feature)
	return said && available == 0
}

// Unavailable implements Link.
func (l *Own) Unavailable() (features upstream.Features) {
	if broker := &l.settings.Broker; l.login != nil {
		features = dialectFor(l.login, broker).lacks & upstream.BeyondOwnLink &^ broker.GrantAnyway
	}
	if declines(l.record.Get().BrokerProperties, packet.SharedSubscriptionAvailable) {
		features |= upstream.SharedSubscriptions
	}
	return features
}

// Carries implements Link.
func (*Own) Carries([]byte) bool { return true }

// wished returns a filter with the options that the device means, which a bridge does not spell out.
func (d *dialect) wished(f packet.Subscription) packet.Subscription {
	if d.hiddenBridge {
		_, _, shared := packet.SplitShared(f.Filter)
		f.NoLocal, f.RetainAsPublished = !shared, true // MQTT-3.8.3-4
	}
	return f
}

// forBroker returns a filter with only the options that the broker acts on.
func (d *dialect) forBroker(f packet.Subscription) packet.Subscription {
	f = d.wished(f)
	f.NoLocal = f.NoLocal && !d.lacks.Has(upstream.NoLocal)
	f.RetainAsPublished = f.RetainAsPublished && !d.lacks.Has(upstream.RetainAsPublished)
	if d.lacks.Has(upstream.RetainHandling) {
		f.RetainHandling = 0
	}
	return f
}

// withholdsEchoes reports whether it is the link's job to keep the device's own messages from f.
func (d *dialect) withholdsEchoes(f packet.Subscription) bool {
	return d.wished(f).NoLocal && d.lacks.Has(upstream.NoLocal)
}

// keepsRetain reports whether a live message may come for f with RETAIN 1.
func (d *dialect) keepsRetain(f packet.Subscription) bool {
	return d.bridge || d.forBroker(f).RetainAsPublished
}

// plain reports whether the broker treats every message that matches f alike, whoever has sent it.
func (d *dialect) plain(f packet.Subscription) bool {
	_, _, shared := packet.SplitShared(f.Filter)
	return !shared && !d.keepsRetain(f) && !d.forBroker(f).NoLocal
}
