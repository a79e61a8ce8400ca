package hold

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	dupFlag    = 0b1000
	qosFlags   = 0b0110
	retainFlag = 0b0001
)

// oversized reports whether data starts with a PUBLISH of the broker's that is
// over a size limit and is to be read past. Closing would have the broker send
// it again on every link, for ever.
func (e *endpoint) oversized(data []byte) (packet.Header, bool) {
	if e.from != validate.FromBroker {
		return packet.Header{}, false
	}
	header, err := packet.ParseHeader(data)
	if err != nil || header.Type != packet.PUBLISH {
		return header, false
	}
	if e.brokerLimit > 0 && header.Total() > e.brokerLimit {
		// Beyond its own limit a broker may send less than it announces, so this waits for a repeat.
		return header, header.Flags&(dupFlag|retainFlag) != 0
	}
	return header, header.Total() > e.host.policy.maxPacketSize()
}

// skip acknowledges and audits an oversized PUBLISH once its packet id has come,
// and reports whether it has.
func (e *endpoint) skip(now time.Time, header packet.Header, data []byte) bool {
	body, qos := data[header.Size:], packet.QoS(header.Flags&qosFlags>>1)
	if len(body) < 2 {
		return false
	}
	topicEnd := 2 + int(binary.BigEndian.Uint16(body))
	if topicEnd+2 > header.Length || qos > 2 {
		e.owner.events().Abort(now, e.id, packet.PacketTooLarge, "the broker sent a packet that is too large and cannot be read")
		return true
	}
	if len(body) < topicEnd+2 {
		return false
	}
	e.peer.Record(audit.Record{
		Event: audit.Dropped, Rule: "message.over_limit", Action: gate.ActionDrop, From: audit.FromBroker,
		Packet: header.Type.String(), Topic: string(body[2:topicEnd]),
		Detail: fmt.Sprintf("The packet has %d bytes, which is over max_packet_size.", header.Total()),
	})
	e.countDelivery(header)
	e.owner.events().Discard(now, e.id, qos, packet.ID(binary.BigEndian.Uint16(body[topicEnd:])))
	e.skipping = header.Total()
	return true
}
