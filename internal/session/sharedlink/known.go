package sharedlink

import (
	"encoding/binary"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// maxKnownValues is for how many topics a shared link remembers the last message.
const maxKnownValues = 1 << 18

// knownValues are the last payload that the link has passed on for each topic, both by checksum. They
// are stored only from a stop until the next start. After a crash, all retained values count as changed.
type knownValues struct{ byTopic map[uint32]uint32 }

func (k *knownValues) has(p *packet.Publish) bool {
	payload, found := k.byTopic[crc32.ChecksumIEEE(p.Topic)]
	return found && payload == valueOf(p)
}

// valueOf covers the topic too, so that two topics with one checksum only make each other unknown.
func valueOf(p *packet.Publish) uint32 {
	return crc32.Update(crc32.Checksum(p.Topic, castagnoli), castagnoli, p.Payload)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (k *knownValues) set(p *packet.Publish) { k.put(crc32.ChecksumIEEE(p.Topic), valueOf(p)) }

func (k *knownValues) put(topic, value uint32) {
	if k.byTopic == nil {
		k.byTopic = map[uint32]uint32{}
	}
	if _, found := k.byTopic[topic]; found || len(k.byTopic) < maxKnownValues {
		k.byTopic[topic] = value
	}
}

func (k *knownValues) save(out *outbox.Outbox) {
	var saved []byte
	for _, topic := range slices.Sorted(maps.Keys(k.byTopic)) {
		saved = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(saved, topic), k.byTopic[topic])
	}
	out.Put(store.State, row.RetainedSeen.Key(0), saved)
}

func (k *knownValues) restore(saved []byte, out *outbox.Outbox) {
	for ; len(saved) >= 8; saved = saved[8:] {
		k.put(binary.BigEndian.Uint32(saved), binary.BigEndian.Uint32(saved[4:]))
	}
	out.Delete(store.State, row.RetainedSeen.Key(0))
}
