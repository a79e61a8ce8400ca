package soak

type onLink struct{ link, number int }

// upward follows a device's publishes.
type upward struct {
	acked      map[int]bool
	resent     map[int]bool
	forwarded  map[int]bool
	onLink     map[onLink]bool
	acceptedIn map[int]int // the epoch of the latest acceptance
	received   map[int]int

	newest         int          // forwarded so far
	newestOnLink   map[lane]int // by link
	newestReceived map[lane]int // by epoch
}

func newUpward() upward {
	return upward{
		acked: map[int]bool{}, resent: map[int]bool{}, forwarded: map[int]bool{}, onLink: map[onLink]bool{}, acceptedIn: map[int]int{},
		received: map[int]int{}, newestOnLink: map[lane]int{}, newestReceived: map[lane]int{},
	}
}

func (h *history) noteUp(e event) {
	switch u := &h.up; e.kind {
	case upAcked:
		u.acked[e.number] = true
	case upResent:
		u.resent[e.number] = true
	case upForwarded:
		h.noteForwarded(e.link, e.number)
	case upAccepted:
		u.acceptedIn[e.number] = h.linkEpoch[e.link]
	default:
		u.received[e.number]++
		l := laneOf(h.epoch, e.number)
		u.newestReceived[l] = max(u.newestReceived[l], e.number)
	}
}

func (h *history) noteForwarded(link, number int) {
	u, l := &h.up, laneOf(link, number)
	switch {
	case u.onLink[onLink{link, number}]:
		if qosOf(number) == 2 {
			h.violation("up %d (QoS 2) was published twice on link %d", number, link)
		}
	case !u.forwarded[number] && number < u.newest:
		h.violation("up %d was reordered: it first went to the broker after %d", number, u.newest)
	case u.resent[number] && qosOf(number) == 1:
		// The device's resend is a new message (MQTT-4.3.2-2), with its own place in the queue.
	case number < u.newestOnLink[l]:
		h.violation("up %d was reordered: it was sent again after %d on link %d", number, u.newestOnLink[l], link)
	}
	u.forwarded[number], u.onLink[onLink{link, number}] = true, true
	u.newest, u.newestOnLink[l] = max(u.newest, number), max(u.newestOnLink[l], number)
}

func (h *history) judgeUp() {
	u, tally := &h.up, &h.verdict.Up
	for _, number := range sortedKeys(u.acked) {
		tally.Acknowledged++
		switch epoch, accepted := u.acceptedIn[number]; {
		case u.received[number] > 0:
			tally.Delivered++
			tally.Duplicates += u.received[number] - 1
		case !accepted:
			h.violation("up %d was lost: acknowledged to the device, never accepted by the broker", number)
		case h.brokerMayHaveLost(epoch, number):
			tally.LostByBroker++
		default:
			h.violation("up %d was lost: the broker acknowledged it, did not pass it on, and no restart explains that", number)
		}
	}
}

// brokerMayHaveLost allows a broker that stops to lose the tail of what it had accepted.
func (h *history) brokerMayHaveLost(epoch, number int) bool {
	return epoch < h.epoch && number > h.up.newestReceived[laneOf(epoch, number)]
}
