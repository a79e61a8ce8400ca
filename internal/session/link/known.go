package link

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// maxKnownValues is for how many topics a link remembers the last message.
const maxKnownValues = 4096

// knownValues are the last payload that the device got on each topic, both by checksum. Two topics
// with one checksum only make each other unknown.
//
// A 3.x broker does not say whether a live message is retained, so every message counts. Storing
// them all would cost a write for each. So only the values that came as retained are stored, until
// another replaces them, and the rest at a stop. After a crash, the device gets the others again.
type knownValues struct {
	byTopic map[uint32]knownValue
	// changed says that the stored ones have.
	changed bool
}

type knownValue struct {
	payload uint32
	stored  bool
}

// has reports whether the device's last message on p's topic had p's payload.
func (k *knownValues) has(p *packet.Publish) bool {
	known, found := k.byTopic[checksum(p.Topic)]
	return found && known.payload == checksum(p.Payload)
}

// hasAny reports whether the device has got some message on a topic.
func (k *knownValues) hasAny(topic []byte) bool {
	_, found := k.byTopic[checksum(topic)]
	return found
}

func (k *knownValues) delivered(p *packet.Publish) {
	topic := checksum(p.Topic)
	old, found := k.byTopic[topic]
	if !found && len(k.byTopic) >= maxKnownValues {
		return
	}
	value := knownValue{payload: checksum(p.Payload)}
	if found && value.payload == old.payload {
		return
	}
	value.stored = p.Retain && !found
	k.changed = k.changed || old.stored || value.stored
	k.set(topic, value)
}

func (k *knownValues) set(topic uint32, value knownValue) {
	if k.byTopic == nil {
		k.byTopic = map[uint32]knownValue{}
	}
	k.byTopic[topic] = value
}

func (k *knownValues) keepAll() {
	for topic, known := range k.byTopic {
		k.changed = k.changed || !known.stored
		k.byTopic[topic] = knownValue{payload: known.payload, stored: true}
	}
}

func (k *knownValues) forgetAll() {
	k.byTopic, k.changed = nil, k.changed || len(k.byTopic) > 0
}

// save returns eight bytes for each stored value: the checksums of its topic and its payload.
func (k *knownValues) save() (saved []byte) {
	k.changed = false
	for _, topic := range slices.Sorted(maps.Keys(k.byTopic)) {
		if known := k.byTopic[topic]; known.stored {
			saved = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(saved, topic), known.payload)
		}
	}
	return saved
}

func (k *knownValues) restore(saved []byte) {
	for ; len(saved) >= 8; saved = saved[8:] {
		k.set(binary.BigEndian.Uint32(saved), knownValue{payload: binary.BigEndian.Uint32(saved[4:]), stored: true})
	}
}
