package soak

import "github.com/mqttwall/mqttwall/validate/packet"

// exchange is one PUBLISH handshake on a link.
type exchange struct {
	onLink
	id packet.ID
}

// downward follows the messages for a device.
type downward struct {
	feeds     map[string]*feed // by receiver
	sent      map[int]bool
	accepted  map[int]bool
	exchanges map[exchange]bool
	received  map[int]int
}

func newDownward() downward {
	return downward{
		feeds: map[string]*feed{}, sent: map[int]bool{}, accepted: map[int]bool{}, exchanges: map[exchange]bool{}, received: map[int]int{},
	}
}

func (h *history) noteDown(e event) {
	switch d, f := &h.down, h.down.feeds[e.receiver]; e.kind {
	case downSent:
		d.sent[e.number] = true
		for _, f := range d.feeds {
			if !f.retired {
				f.sentIn[e.number] = f.now
			}
		}
	case downAccepted:
		d.accepted[e.number] = true
	case downForwarded:
		f.unmatched = append(f.unmatched, e.number)
		if d.received[e.number] > 0 && f.brought[e.number] == 0 {
			f.match(e.number) // This receiver lags behind the one that has delivered it.
		}
		if x := (exchange{onLink{e.link, e.number}, e.id}); !d.exchanges[x] {
			d.exchanges[x] = true
			f.brought[e.number]++
		}
	case downAcked:
		l := laneOf(h.span(e.link), e.number)
		f.acked[e.number], f.newestAcked[l] = true, max(f.newestAcked[l], e.number)
	default:
		h.noteDelivery(e.number)
	}
}

// noteDelivery requires that first deliveries are a subsequence of what a receiver brought: the
// broker's order is the one that mqttwall must keep. That several nodes have a copy excuses no duplicate.
func (h *history) noteDelivery(number int) {
	d := &h.down
	d.received[number]++
	brought, inOrder := 0, d.received[number] > 1
	for _, f := range d.feeds {
		brought = max(brought, f.brought[number])
		if d.received[number] == 1 && f.match(number) {
			inOrder = true
		}
	}
	switch {
	case brought == 0:
		h.violation("down %d reached the device, but no link brought it", number)
	case qosOf(number) == 2 && d.received[number] > brought:
		h.violation("down %d (QoS 2) was delivered %d times, the broker sent it %d", number, d.received[number], brought)
	case !inOrder:
		h.violation("down %d was reordered: a message that the broker sent later came first", number)
	}
}

// judgeDown cannot know which node had the session, so the network or the broker may explain a loss
// at any receiver. A node's absence explains one only if the broker has no queue, and no node has taken the message.
func (h *history) judgeDown() {
	d, tally := &h.down, &h.verdict.Down
	for _, number := range sortedKeys(d.sent) {
		acked, best := false, taken
		for _, f := range d.feeds {
			fate := h.fateAt(f, number)
			acked, best = acked || fate == taken, max(best, fate)
		}
		if !d.accepted[number] && !acked {
			continue
		}
		tally.Acknowledged++
		switch {
		case d.received[number] > 0:
			tally.Delivered++
			tally.Duplicates += d.received[number] - 1
		case best == lostByBroker:
			tally.LostByBroker++
		case best == noLink, best == nodeAway && h.Queueless && !acked:
			tally.NoLink++
		case acked:
			h.violation("down %d was lost: mqttwall acknowledged it, the device never got it", number)
		case best < unexplained:
			h.violation("down %d was lost: no receiver collected it, though neither the network nor the broker had failed", number)
		default:
			h.violation("down %d was lost: the broker took it while the link was subscribed, and no break explains that", number)
		}
	}
}
