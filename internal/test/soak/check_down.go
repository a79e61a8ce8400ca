package soak

import (
	"slices"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// exchange is one PUBLISH handshake on a link.
type exchange struct {
	onLink
	id packet.ID
}

// downward follows the messages for a device.
type downward struct {
	sentIn    map[int]int // the span that covered each message when it was sent
	accepted  map[int]bool
	acked     map[int]bool
	exchanges map[exchange]bool
	brought   map[int]int // the number of exchanges for each message
	received  map[int]int

	// unmatched is what the links have brought since the last first delivery.
	unmatched   []int
	newestAcked map[lane]int
}

func newDownward() downward {
	return downward{
		sentIn: map[int]int{}, accepted: map[int]bool{}, acked: map[int]bool{}, exchanges: map[exchange]bool{},
		brought: map[int]int{}, received: map[int]int{}, newestAcked: map[lane]int{},
	}
}

func (h *history) noteDown(e event) {
	switch d := &h.down; e.kind {
	case downSent:
		d.sentIn[e.number] = h.covered
	case downAccepted:
		d.accepted[e.number] = true
	case downForwarded:
		d.unmatched = append(d.unmatched, e.number)
		if x := (exchange{onLink{e.link, e.number}, e.id}); !d.exchanges[x] {
			d.exchanges[x] = true
			d.brought[e.number]++
		}
	case downAcked:
		l := laneOf(h.span(e.link), e.number)
		d.acked[e.number], d.newestAcked[l] = true, max(d.newestAcked[l], e.number)
	default:
		h.noteDelivery(e.number)
	}
}

// noteDelivery requires that first deliveries are a subsequence of what the
// links brought: the broker's order is the one that mqttwall must keep.
func (h *history) noteDelivery(number int) {
	d := &h.down
	d.received[number]++
	switch at := slices.Index(d.unmatched, number); {
	case d.brought[number] == 0:
		h.violation("down %d reached the device, but no link brought it", number)
	case d.received[number] > 1:
		if qosOf(number) == 2 && d.received[number] > d.brought[number] {
			h.violation("down %d (QoS 2) was delivered %d times, the broker sent it %d", number, d.received[number], d.brought[number])
		}
	case at < 0:
		h.violation("down %d was reordered: a message that the broker sent later came first", number)
	default:
		d.unmatched = d.unmatched[at+1:]
	}
}

func (h *history) judgeDown() {
	d, tally := &h.down, &h.verdict.Down
	for _, number := range sortedKeys(d.sentIn) {
		if !d.accepted[number] && !d.acked[number] {
			continue
		}
		tally.Acknowledged++
		span := d.sentIn[number]
		inTail := number > d.newestAcked[laneOf(span, number)]
		switch {
		case d.received[number] > 0:
			tally.Delivered++
			tally.Duplicates += d.received[number] - 1
		case d.acked[number]:
			h.violation("down %d was lost: mqttwall acknowledged it, the device never got it", number)
		case span == noSpan, h.Queueless && h.closed[span] && inTail:
			tally.NoLink++
		case !h.Queueless && span < h.memory && inTail:
			tally.LostByBroker++
		default:
			h.violation("down %d was lost: the broker took it while the link was subscribed, and no break explains that", number)
		}
	}
}
