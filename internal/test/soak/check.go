package soak

import (
	"fmt"
	"maps"
	"slices"
)

// Traits are what the checker must know of the broker.
type Traits struct {
	Queueless     bool // it neither queues nor resends for a client that is away
	QoS2AtPublish bool // its PUBREC means that it has passed the message on
}

// Tally counts the messages of one direction.
type Tally struct {
	Acknowledged int // to their publisher
	Delivered    int // of those
	// Duplicates are further deliveries: QoS 1, or QoS 2 across a break of the link.
	Duplicates int
	// LostByBroker were acknowledged by a broker that was then killed, or that was stopped while it
	// had them for a service, whose session is not saved.
	LostByBroker int
	// NoLink went to a broker that had no subscribed link to pass them to, or,
	// if it is queueless, were on their way when the link broke.
	NoLink int
}

// Verdict is the outcome of checking a run.
type Verdict struct {
	Up, Down   Tally
	Violations []string
}

// check holds a run against the promises. The tap on the links lets it judge
// mqttwall by what went in and came out, whatever the broker did.
func check(events []event, devices int, traits Traits) Verdict {
	var verdict Verdict
	for device := range devices {
		h := history{
			Traits: traits, verdict: &verdict, device: device, linkEpoch: map[int]int{}, linkMemory: map[int]int{}, closed: map[int]bool{},
			up: newUpward(), down: newDownward(),
		}
		for _, e := range events {
			if e.device == device || e.kind.concernsAll() {
				h.note(e)
			}
		}
		h.judgeUp()
		h.judgeDown()
	}
	return verdict
}

const noSpan = -1

// history is one device's part of a run. An epoch is one life of the broker. A memory lasts
// across restarts until the broker forgets.
type history struct {
	Traits
	verdict *Verdict
	device  int

	epoch      int
	linkEpoch  map[int]int
	memory     int
	linkMemory map[int]int
	closed     map[int]bool // links

	up   upward
	down downward
}

func (h *history) violation(format string, args ...any) {
	h.verdict.Violations = append(h.verdict.Violations, fmt.Sprintf("device %d: ", h.device)+fmt.Sprintf(format, args...))
}

// span names how long a link's subscription protects messages: for the broker's
// memory, or on a queueless one only for the life of the link.
func (h *history) span(link int) int {
	if h.Queueless {
		return link
	}
	return h.linkMemory[link]
}

func (h *history) note(e event) {
	switch e.kind {
	case brokerRestarted:
		h.epoch, h.memory = h.epoch+1, h.memory+1
		for _, f := range h.down.feeds {
			f.now.span = noSpan
			f.cutOff()
		}
	case brokerRestored:
		h.epoch++
	case linkRetired:
		if f := h.down.feeds[e.receiver]; !f.retired {
			f.retired, f.lastMemory = true, h.memory
		}
	case networkFailed:
		for _, f := range h.down.feeds {
			f.cutOff()
		}
	case linkOpened, linkSubscribed, linkCut, linkClosed:
		h.noteLink(e)
	case anomaly:
		h.violation("%s", e.text)
	case upAcked, upResent, upForwarded, upAccepted, upReceived:
		h.noteUp(e)
	default:
		h.noteDown(e)
	}
}

func (h *history) noteLink(e event) {
	if e.kind == linkOpened {
		h.linkEpoch[e.link], h.linkMemory[e.link] = h.epoch, h.memory
	}
	h.closed[e.link] = e.kind == linkClosed
	if e.receiver == "" {
		return
	}
	if h.down.feeds[e.receiver] == nil {
		h.down.addFeed(e.receiver)
	}
	switch f := h.down.feeds[e.receiver]; {
	case e.kind == linkSubscribed:
		f.link, f.now = e.link, cover{span: h.span(e.link)}
	case e.kind == linkCut:
		f.cutOff()
	case e.kind == linkClosed && h.Queueless && f.now.span == e.link:
		f.now.span = noSpan
	}
}

// lane holds the messages that a broker keeps in order: one QoS, in one span.
type lane struct{ span, qos int }

func laneOf(span, number int) lane { return lane{span, int(qosOf(number))} }

func sortedKeys[V any](m map[int]V) []int { return slices.Sorted(maps.Keys(m)) }
