package validate

import "github.com/mqttwall/mqttwall/validate/packet"

// maxPropertyBytes bounds a client's property list, each entry of which is checked.
const maxPropertyBytes = 256 << 10

// PeekPublish decodes the PUBLISH at the start of data, with its alias resolved,
// as [Conn.Next] would. It checks nothing and changes no state. It reports false
// unless data starts with a whole PUBLISH that can be decoded.
func (c *Conn) PeekPublish(from Direction, data []byte) (p packet.Publish, ok bool) {
	header, err := packet.ParseHeader(data)
	if err != nil || len(data) < header.Total() || p.Parse(data[:header.Total()], c.version) != nil {
		return p, false
	}
	if len(p.Topic) == 0 && len(p.Properties) <= maxPropertyBytes {
		number, _ := p.Properties.Uint(packet.TopicAlias)
		entry, _ := c.sides[from].aliases.get(uint16(number))
		p.Topic = entry.topic
	}
	return p, true
}
