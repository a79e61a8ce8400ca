package session

import "github.com/mqttwall/mqttwall/validate/packet"

// maxAliasedTopic bounds the memory of a device's aliases, together with deviceTopicAliases.
const maxAliasedTopic = 256

// aliases are the Topic Aliases that a device has been given. They end with its connection (MQTT-3.3.2-7).
type aliases struct {
	// topics has that of alias n at n-1. There are few, so a search is as quick as a map.
	topics []string
	limit  int
	// oldest is the index of the one that is replaced next.
	oldest int
}

func newAliases(connect packet.Properties) aliases {
	limit, _ := connect.Uint(packet.TopicAliasMaximum) // MQTT-3.1.2-26
	return aliases{limit: int(min(limit, deviceTopicAliases))}
}

// shorten has p name its topic by an alias, or define one, unless that would not fit in maxPacketSize.
func (a *aliases) shorten(p *packet.Publish, maxPacketSize int) {
	const aliasSize, longerLengths = 3, 2
	if a.limit == 0 || len(p.Topic) > maxAliasedTopic || maxPacketSize > 0 && p.Size(packet.V5)+aliasSize+longerLengths > maxPacketSize {
		return
	}
	index, known := a.indexFor(p.Topic)
	if p.Properties = p.Properties.WithUint(packet.TopicAlias, uint32(index+1)); known {
		p.Topic = nil
	}
}

func (a *aliases) indexFor(topic []byte) (index int, known bool) {
	for index, aliased := range a.topics {
		if aliased == string(topic) {
			return index, true
		}
	}
	if len(a.topics) < a.limit {
		a.topics = append(a.topics, string(topic))
		return len(a.topics) - 1, false
	}
	index, a.oldest = a.oldest, (a.oldest+1)%a.limit
	a.topics[index] = string(topic)
	return index, false
}
