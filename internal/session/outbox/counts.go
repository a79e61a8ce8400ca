package outbox

import "github.com/mqttwall/mqttwall/validate/packet"

// Counts are of what is routine, and so goes to the metrics and not to the audit log.
type Counts struct {
	// Resent are the packets that are sent again.
	Resent uint64
	// Echoes and Copies are the messages that a device does not get because it has sent them, or has them already.
	Echoes, Copies uint64
	// DroppedProperties are those that a link's version cannot carry.
	DroppedProperties map[packet.PropertyID]uint64
}

// DropProperties counts a packet's.
func (c *Counts) DropProperties(properties packet.Properties) {
	for p := range properties.All() {
		c.dropProperty(p.ID, 1)
	}
}

func (c *Counts) dropProperty(id packet.PropertyID, n uint64) {
	if c.DroppedProperties == nil {
		c.DroppedProperties = map[packet.PropertyID]uint64{}
	}
	c.DroppedProperties[id] += n
}

// Add takes other's counts too.
func (c *Counts) Add(other *Counts) {
	c.Resent, c.Echoes, c.Copies = c.Resent+other.Resent, c.Echoes+other.Echoes, c.Copies+other.Copies
	for id, n := range other.DroppedProperties {
		c.dropProperty(id, n)
	}
}

// Any reports whether anything was counted.
func (c *Counts) Any() bool { return c.Resent+c.Echoes+c.Copies > 0 || len(c.DroppedProperties) > 0 }
