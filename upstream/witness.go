package upstream

import (
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// Witness takes what the connections to one address see of the broker. That spares probes while the
// broker is heard, and brings one when it is in doubt. Nothing that it is told marks the address as
// down, as one connection cannot speak for the broker. It is safe for concurrent use, and a nil
// *Witness ignores everything.
type Witness struct {
	open atomic.Int32
	// asked and lost are the first question and the last loss since the broker was heard.
	heard, asked, lost moment
	// deserted says that the broker has ended the last open connection, and taken none since.
	deserted atomic.Bool
	// silent says that only an answer to a CONNECT shows that the address takes clients.
	silent atomic.Bool
}

// Witness returns that of one of Addresses, or nil.
func (u *Upstream) Witness(address string) *Witness {
	if a := u.pool.Load().find(address); a != nil {
		return &a.witness
	}
	return nil
}

// Opened counts a connection, until Closed.
func (w *Witness) Opened() {
	if w != nil {
		w.open.Add(1)
	}
}

// Closed ends what Opened began. lost says that the broker or the network ended an accepted connection.
func (w *Witness) Closed(lost bool) {
	if w == nil {
		return
	}
	if last := w.open.Add(-1) == 0; lost {
		w.lost.mark()
		w.deserted.Store(last)
	}
}

// Sent takes whole frames on their way to the broker, and notes whether one calls for an answer.
func (w *Witness) Sent(frames []byte) {
	for w != nil && !w.asked.isSet() && len(frames) > 0 {
		header, err := packet.ParseHeader(frames)
		if err != nil {
			return
		}
		if needsAnswer(header) {
			w.asked.mark()
		}
		frames = frames[min(header.Total(), len(frames)):]
	}
}

func needsAnswer(header packet.Header) bool {
	const qosFlags = 0b0110
	switch header.Type {
	case packet.CONNECT, packet.SUBSCRIBE, packet.UNSUBSCRIBE, packet.PUBREL, packet.PINGREQ:
		return true
	default:
		return header.Type == packet.PUBLISH && header.Flags&qosFlags != 0
	}
}

// Congested says that the broker does not read all that it is sent.
func (w *Witness) Congested() {
	if w != nil && !w.asked.isSet() {
		w.asked.mark()
	}
}

// GaveUp says that a connection has stopped waiting for an answer. The address is then tried last,
// until it answers a CONNECT.
func (w *Witness) GaveUp() {
	if w != nil {
		w.silent.Store(true)
	}
}

// Heard says that bytes have come from the broker.
func (w *Witness) Heard() {
	if w == nil {
		return
	}
	// All socket loops share these words, so they are seldom written.
	if w.heard.age() > time.Millisecond {
		w.heard.mark()
	}
	w.forgetDoubts()
}

func (w *Witness) forgetDoubts() {
	w.asked.clear()
	w.lost.clear()
}
