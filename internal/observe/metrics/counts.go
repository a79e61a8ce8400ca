package metrics

import (
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// propertyLabels has every property that a device's message can bring to a link.
var propertyLabels = map[packet.PropertyID]string{
	packet.PayloadFormatIndicator: "payload_format", packet.MessageExpiryInterval: "message_expiry", packet.ContentType: "content_type",
	packet.ResponseTopic: "response_topic", packet.CorrelationData: "correlation_data", packet.UserProperty: "user_property",
}

func (c *collector) readCounts(values scrape) {
	byUpstream := c.Sessions.Counts()
	for _, u := range c.Router.All() {
		if byUpstream[u.Name()] == nil {
			byUpstream[u.Name()] = new(outbox.Counts)
		}
	}
	for name, counts := range byUpstream {
		values[resent.with()] += float64(counts.Resent)
		values[withheld.with(name, "echo")] = float64(counts.Echoes)
		values[withheld.with(name, "copy")] = float64(counts.Copies)
		for id, label := range propertyLabels {
			values[droppedProperties.with(name, label)] = float64(counts.DroppedProperties[id])
		}
	}
}
