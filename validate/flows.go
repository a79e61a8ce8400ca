package validate

import (
	"math"
	"sync"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// stage is the packet that an identifier waits for.
type stage uint8

const (
	free          stage = 0
	awaitPuback         = stage(packet.PUBACK)
	awaitPubrec         = stage(packet.PUBREC)
	awaitPubrel         = stage(packet.PUBREL)
	awaitPubcomp        = stage(packet.PUBCOMP)
	awaitSuback         = stage(packet.SUBACK)
	awaitUnsuback       = stage(packet.UNSUBACK)
)

// flow is one identifier in flight.
type flow struct {
	id packet.ID
	// number is the flow's turn among those in its stage, or a request's filter count.
	number uint16
	stage  stage
	// repeated means that a packet of the flow was sent twice. The copy may have
	// crossed the answer, so the sender may rightly think that the flow has ended.
	repeated bool
	withheld bool
}

func (f flow) isPublish() bool { return f.stage >= awaitPuback && f.stage <= awaitPubcomp }

// carries reports whether a PUBLISH of this QoS may still be sent again.
func (f flow) carries(qos packet.QoS) bool {
	if qos == 1 {
		return f.stage == awaitPuback
	}
	return f.stage == awaitPubrec || f.stage == awaitPubrel
}

// flows holds the identifiers that one sender has in flight, 65,535 at most.
type flows struct {
	// spill is borrowed only while inline is not enough, so an idle Conn has none.
	spill  *spill
	inline [2]flow
	// For PUBACK, PUBREC and PUBREL: the last turn given out, and the latest one answered.
	issued, answered [3]uint16
	// unacknowledged is the used part of the send quota of 5.0 section 4.9.
	unacknowledged uint16
	// repeats means that some packet was sent twice, so it may be answered twice.
	repeats bool
}

type spill struct {
	byID map[uint32]flow // 32-bit keys take the runtime's fast path
	peak int
}

// A map never shrinks, so one that grew past this is not lent out again.
const maxPooledFlows = 1024

var spills = sync.Pool{New: func() any { return &spill{byID: map[uint32]flow{}} }}

// get returns the flow of an identifier; its stage is free if there is none.
func (fs *flows) get(id packet.ID) flow {
	for _, f := range fs.inline {
		if f.id == id {
			return f
		}
	}
	if fs.spill == nil {
		return flow{}
	}
	return fs.spill.byID[uint32(id)]
}

// put stores a flow. isNew says that its identifier was free.
func (fs *flows) put(f flow, isNew bool) {
	if f.id == 0 {
		return
	}
	for i := range fs.inline {
		if slot := &fs.inline[i]; slot.id == f.id || isNew && slot.id == 0 {
			*slot = f
			return
		}
	}
	if fs.spill == nil {
		fs.spill, _ = spills.Get().(*spill)
	}
	fs.spill.byID[uint32(f.id)] = f
	fs.spill.peak = max(fs.spill.peak, len(fs.spill.byID))
}

// remove frees an identifier that is in flight.
func (fs *flows) remove(id packet.ID) {
	for i := range fs.inline {
		if fs.inline[i].id == id {
			fs.inline[i] = flow{}
			return
		}
	}
	delete(fs.spill.byID, uint32(id))
	if len(fs.spill.byID) == 0 {
		if fs.spill.peak <= maxPooledFlows {
			spills.Put(fs.spill)
		}
		fs.spill = nil
	}
}

func (fs *flows) nextTurn(s stage) uint16 {
	fs.issued[s-awaitPuback]++
	return fs.issued[s-awaitPuback]
}

// inTurn takes an answer to f, and reports whether no later flow was answered before it.
func (fs *flows) inTurn(f flow) bool {
	latest := &fs.answered[f.stage-awaitPuback]
	if int16(f.number-*latest) < 0 {
		return false
	}
	*latest = f.number
	return true
}

// publish records a PUBLISH, and reports whether it repeats one that was forwarded.
func (fs *flows) publish(p *packet.Publish) bool {
	old := fs.get(p.ID)
	f := flow{id: p.ID, stage: awaitPuback, repeated: p.Dup || old.stage != free}
	fs.repeats = fs.repeats || f.repeated
	if old.carries(p.QoS) {
		f.stage, f.number = old.stage, old.number
		fs.put(f, false)
		return !old.withheld
	}
	if p.QoS == 2 {
		f.stage = awaitPubrec
	}
	if !old.isPublish() && fs.unacknowledged < math.MaxUint16 {
		fs.unacknowledged++
	}
	f.number = fs.nextTurn(f.stage)
	fs.put(f, old.stage == free)
	return false
}

// acknowledge records a PUBACK, PUBREC or PUBCOMP from the receiver.
func (fs *flows) acknowledge(ack *packet.Ack) {
	f := fs.get(ack.ID)
	if ack.Type == packet.PUBREC && !ack.Code.Failed() {
		if f.stage == awaitPuback || f.stage == awaitPubrec {
			f.stage, f.number = awaitPubrel, fs.nextTurn(awaitPubrel)
			fs.put(f, false)
		}
		return
	}
	// The sender regains quota even for an exchange from an earlier connection.
	if fs.unacknowledged > 0 {
		fs.unacknowledged--
	}
	if f.isPublish() {
		fs.remove(ack.ID)
	}
}

// release records a PUBREL.
func (fs *flows) release(id packet.ID) {
	f := fs.get(id)
	isNew := f.stage == free
	if !isNew && !f.isPublish() {
		return
	}
	if f.stage != awaitPubrel {
		f.repeated, fs.repeats = true, true
	}
	f.id, f.stage = id, awaitPubcomp
	fs.put(f, isNew)
}

// request records a SUBSCRIBE or UNSUBSCRIBE.
func (fs *flows) request(id packet.ID, awaits stage, filters int) {
	old := fs.get(id)
	fs.put(flow{id: id, stage: awaits, number: uint16(filters), repeated: old.repeated}, old.stage == free)
}

// answer records a SUBACK or UNSUBACK.
func (fs *flows) answer(id packet.ID, awaited stage) {
	if fs.get(id).stage == awaited {
		fs.remove(id)
	}
}
