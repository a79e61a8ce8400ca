package relay

import (
	"github.com/mqttwall/mqttwall/internal/flow"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// windowShare keeps a relayed client's messages within its upstream's window, for as long as that
// upstream has links which they could overflow.
type windowShare struct {
	window *flow.Window // nil if there is none
	wake   func()
	// publisher is made when it is first needed, as most connections never need one.
	publisher *flow.Publisher
	inFlight  int32
	// taken says that the client's next PUBLISH has its room, and waits that it has none.
	taken, waits bool
}

// mustWait reports whether the client's next frame, which starts with firstByte, has no room yet.
func (w *windowShare) mustWait(firstByte byte) bool {
	const qosFlags = 0b0110
	if packet.Type(firstByte>>4) != packet.PUBLISH || firstByte&qosFlags == 0 {
		w.taken = false
		return false
	}
	if w.taken || w.window == nil || !w.window.HasSubscribers() {
		return false
	}
	if w.publisher == nil {
		w.publisher = &flow.Publisher{Window: w.window, Wake: w.wake}
	}
	w.taken = w.publisher.Take(false)
	w.waits = !w.taken
	return w.waits
}

func (w *windowShare) published() {
	if w.taken {
		w.taken = false
		w.inFlight++
	}
}

func (w *windowShare) acknowledged() { w.inFlight = max(0, w.inFlight-1) }

// settle gives back the room of the messages that were acknowledged or withheld.
func (w *windowShare) settle() {
	if w.publisher == nil {
		return
	}
	held := int(w.inFlight)
	if w.taken {
		held++
	}
	w.publisher.InFlight(held)
}

// giveBackUnused follows a run of the client's frames.
func (w *windowShare) giveBackUnused() {
	if w.publisher != nil && !w.waits {
		w.publisher.Woken()
	}
}

func (w *windowShare) leave() {
	if w.publisher != nil {
		w.publisher.Leave()
	}
}
