package queue

import (
	"encoding/binary"
	"slices"

	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// A message for several sessions of a shared link is stored once, as a body among the link's rows.
// Each queue gets a reference: a flag byte, the body's place as two varints, and the properties that
// only this session's copy has.

// BodyID is the place of a body: a row of a shared link's ToDevice table.
type BodyID struct {
	Link store.SessionID
	Key  uint64
}

// Body is a message that several queues refer to.
type Body struct {
	BodyID
	Message *Message
}

// PushReference is Push for p, which is the body's message with a QoS, a RETAIN flag and further
// properties of its own.
func (q *Queue) PushReference(p *packet.Publish, body Body, soon bool) {
	of := body.Message
	further := p.Properties[len(of.Properties):]
	reference := binary.AppendUvarint(binary.AppendUvarint([]byte{flagsOf(p) | referenceBit}, uint64(body.Link)), body.Key)
	q.push(&Message{
		QoS: p.QoS, Retain: p.Retain, Topic: of.Topic, Properties: p.Properties, Payload: of.Payload, stored: of.stored,
		size: of.size - blockSize(of.Properties) + blockSize(p.Properties), shared: len(of.Topic) + len(of.Payload),
	}, append(reference, further...), soon)
}

func blockSize(block []byte) int {
	var length [binary.MaxVarintLen64]byte
	return binary.PutUvarint(length[:], uint64(len(block))) + len(block)
}

// Resolve replaces each reference among rows by its message, and drops the rows behind the one that
// takes them to maxBytes. read returns nil for a body that is missing, whose reference is then unreadable.
func Resolve(rows []store.Entry, maxBytes int, read func(BodyID) ([]byte, error)) ([]store.Entry, error) {
	size := 0
	for i := range rows {
		if value := rows[i].Value; len(value) > 0 && value[0]&referenceBit != 0 {
			r := row.Reader{Rest: value[1:]}
			stored, err := read(BodyID{Link: store.SessionID(r.Uvarint()), Key: r.Uvarint()})
			if err != nil {
				return nil, err
			}
			if body, err := DecodeMessage(stored); err == nil && !r.CutOff {
				rows[i].Value = NewMessage(body.Stored(), &packet.Publish{Topic: body.Topic, Properties: slices.Concat(body.Properties, r.Rest), Payload: body.Payload}).row
				rows[i].Value[0] = value[0]&^referenceBit | resolvedBit
			}
		}
		if size += len(rows[i].Value); size >= maxBytes {
			return rows[:i+1], nil
		}
	}
	return rows, nil
}
