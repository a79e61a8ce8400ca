package soak

import "slices"

// feed is what one receiver has had for a device. The receiver is the device's own link or a shared
// one, through all its reconnects. On a shared link in a cluster, each node has one, and all get every message.
type feed struct {
	link   int // the latest
	now    cover
	sentIn map[int]cover // by message
	cut    map[int]bool  // the links that a fault of the network or the broker has ended
	// retired says that mqttwall has ended its session, while the broker had lastMemory.
	retired    bool
	lastMemory int

	brought     map[int]int // the number of exchanges for each message
	unmatched   []int       // what it has brought since the last first delivery
	acked       map[int]bool
	newestAcked map[lane]int
}

// cover is the state of a receiver's subscription.
type cover struct {
	span int
	// cutOff says that the network or the broker has failed since it last subscribed.
	cutOff bool
}

// addFeed takes a new receiver for cut off while another is, as the same failure may have held it up.
func (d *downward) addFeed(receiver string) {
	now := cover{span: noSpan}
	for _, f := range d.feeds {
		now.cutOff = now.cutOff || f.now.cutOff && !f.retired
	}
	d.feeds[receiver] = &feed{
		now: now, sentIn: map[int]cover{}, cut: map[int]bool{},
		brought: map[int]int{}, acked: map[int]bool{}, newestAcked: map[lane]int{},
	}
}

func (f *feed) cutOff() { f.now.cutOff, f.cut[f.link] = true, true }

// match reports whether a first delivery keeps the order in which the receiver has brought the messages.
func (f *feed) match(number int) bool {
	at := slices.Index(f.unmatched, number)
	f.unmatched = f.unmatched[at+1:]
	return at >= 0
}

// fate is what has become of a message at one receiver. A higher one explains a loss better.
type fate uint8

const (
	taken        fate = iota // mqttwall acknowledged it
	nodeAway                 // the receiver was down or retired, though neither the network nor the broker had failed
	noLink                   // see Tally
	lostByBroker             // see Tally
	unexplained
)

func (h *history) fateAt(f *feed, number int) fate {
	c, known := f.sentIn[number]
	inTail := number > f.newestAcked[laneOf(c.span, number)]
	memory := h.memory
	if f.retired {
		memory = f.lastMemory
	}
	onBrokenLink := h.Queueless && h.closed[c.span] && inTail
	switch {
	case f.acked[number]:
		return taken
	case !known:
		return nodeAway
	case c.span == noSpan && c.cutOff, onBrokenLink && f.cut[c.span]:
		return noLink
	case c.span == noSpan, onBrokenLink:
		return nodeAway
	case !h.Queueless && c.span < memory && inTail:
		return lostByBroker
	case f.retired && inTail:
		return nodeAway
	}
	return unexplained
}
