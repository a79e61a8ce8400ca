package hold

import (
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/flow"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	// With congestedBacklog bytes unsent, a connection gets no further messages.
	congestedBacklog = 256 << 10
	// A peer that piles up maxAnswerBacklog beyond the largest message asks without reading.
	maxAnswerBacklog = 16 << 20
	// After maxTurn with one connection's frames, the socket loop serves the others first.
	maxTurn = 2 * time.Millisecond
)

var frames = sync.Pool{New: func() any { return new(validate.Frame) }}

// endpoint is one socket of an actor or a hub. Its owner's lock guards it.
type endpoint struct {
	host  *host
	owner owner
	id    outbox.ConnID
	conn  *wire.Conn
	peer  *gate.Peer
	// from is the direction of what it receives.
	from validate.Direction
	// onClose, if set, runs when the socket is gone.
	onClose func()

	// Of a connection to the broker:
	address     string            // which of the upstream's it has reached
	witness     *upstream.Witness // of that address
	subscriber  *flow.Subscriber  // nil until it subscribes
	sendsPubrel bool              // the broker has been seen to
	// pings counts the machine's unanswered ones, of which pingsBeforeProbe precede the probe under way.
	pings, pingsBeforeProbe int32
	probing                 bool
	gone                    chan struct{} // if set, it is closed with the socket

	brokerLimit int // 0 unless it is below the limit for all packets
	skipping    int // bytes left of an oversized PUBLISH

	paused     bool
	awaitsTest bool // of its next frame's payload
	slowUntil  wire.Instant
	closed     bool
	mentioned  bool // its end is worth a line in the log
}

func (e *endpoint) party() gate.Party {
	if e.from == validate.FromClient {
		return gate.ByClient
	}
	return gate.ByBroker
}

// Received implements wire.Handler.
func (e *endpoint) Received(_ *wire.Conn, data []byte) (consumed int) {
	e.witness.Heard()
	ran := e.owner.do(func(now time.Time) {
		f := frames.Get().(*validate.Frame)
		defer frames.Put(f)
		turnOver := false
		for taken := 1; consumed < len(data) && e.mayRead() && !turnOver; taken++ {
			n, progress := e.step(now, data[consumed:], f)
			if !progress {
				e.owner.events().Heard(e.id, now) // part of a frame has come
				return
			}
			consumed += n
			turnOver = consumed < len(data) && (taken%4 == 0 || n > budget.Small) && time.Since(now) > maxTurn
		}
		if turnOver || !e.mayRead() {
			e.paused = true
			e.conn.Pause()
		}
	})
	if !ran {
		return len(data)
	}
	return consumed
}

// step deals with the start of data, or reports that it needs more bytes for that.
func (e *endpoint) step(now time.Time, data []byte, f *validate.Frame) (consumed int, progress bool) {
	if e.skipping > 0 {
		consumed = min(e.skipping, len(data))
		e.skipping -= consumed
		return consumed, true
	}
	if header, ok := e.oversized(data); ok {
		return 0, e.skip(now, header, data)
	}
	if !e.peer.ReadyForFrame(e.from, data, e.owner.sockets().tested) {
		e.awaitsTest = true
		return 0, true
	}
	if e.peer.Next(e.from, data, f) == validate.NeedMore {
		return 0, false
	}
	e.take(now, f)
	return f.Size, true
}

func (e *endpoint) limitTo(brokerLimit int) {
	e.brokerLimit = e.peer.SetUpstreamLimit(brokerLimit)
}

func (e *endpoint) mayRead() bool {
	return !e.closed && !e.awaitsTest && e.slowUntil == 0 && e.owner.events().Wants(e.id)
}

func (e *endpoint) resumeIfWanted(now wire.Instant) {
	if e.slowUntil > now {
		e.owner.sockets().alarm.Set(e.slowUntil)
		return
	}
	if e.slowUntil = 0; e.paused && e.mayRead() {
		e.paused = false
		e.conn.Resume()
	}
}

// take gives a judged frame to the machine.
func (e *endpoint) take(now time.Time, f *validate.Frame) {
	machine := e.owner.events()
	if e.from == validate.FromBroker {
		e.countDelivery(f.Header)
	}
	switch {
	case f.Verdict == validate.Close:
		machine.Abort(now, e.id, f.Code, gate.WhyClosed(f))
	case f.Verdict == validate.Drop && f.Header.Type == packet.PUBLISH:
		machine.Discard(now, e.id, f.Publish.QoS, f.Publish.ID)
	case !f.Readable:
		const why = "A held session must act on this packet, but it cannot be read."
		e.peer.Deny(f.Header.Type, gate.UnreadableRule, gate.ActionClose, why)
		machine.Abort(now, e.id, packet.MalformedPacket, why)
	case e.from == validate.FromBroker && f.Header.Type == packet.PINGRESP && e.answersProbe():
	case e.from == validate.FromBroker || e.withinRate(now, f):
		e.owner.makeRoomKnown(f)
		machine.Receive(now, e.id, f)
		if e.slowUntil != 0 {
			machine.Heard(e.id, e.slowUntil.Time())
		}
	}
}

func (e *endpoint) withinRate(now time.Time, f *validate.Frame) bool {
	if limits := e.peer.Limits(); limits.MessagesPerSecond <= 0 && limits.BytesPerSecond <= 0 {
		return true
	}
	instant := wire.Now()
	wait, code := e.peer.Throttle(f, instant)
	if code != packet.Success {
		e.owner.events().Abort(now, e.id, code, "it sent faster than it may")
		return false
	}
	if wait > 0 {
		e.slowUntil = instant.Add(wait)
	}
	return true
}

// Drained implements wire.Handler.
func (e *endpoint) Drained(*wire.Conn) {
	e.owner.do(func(time.Time) { e.owner.events().Congested(e.id, false) })
}

// Starved implements wire.Handler.
func (e *endpoint) Starved(*wire.Conn) { e.owner.inspect(func() { e.peer.Starved(e.from) }) }

// Closed implements wire.Handler.
func (e *endpoint) Closed(_ *wire.Conn, cause error) {
	by, why := e.lost(cause)
	e.owner.do(func(now time.Time) {
		if e.closed {
			return
		}
		e.close(by, why)
		if by == gate.ByWall {
			e.owner.events().Abort(now, e.id, packet.UnspecifiedError, why)
		} else {
			e.owner.events().Closed(now, e.id)
		}
	})
	if e.onClose != nil {
		e.onClose()
	}
	e.owner.mutex().Lock()
	defer e.owner.mutex().Unlock()
	if e.gone != nil {
		close(e.gone)
	}
}

// lost audits a fault even if the owner has let go of the socket while that was draining.
func (e *endpoint) lost(cause error) (gate.Party, string) {
	e.owner.mutex().Lock()
	defer e.owner.mutex().Unlock()
	return e.peer.Lost(e.from, cause)
}

func (e *endpoint) send(action outbox.Send) {
	from, exchanges, acknowledged := e.from.Reverse(), action.Exchanges, 0
	for rest := action.Frames; len(rest) > 0; {
		header, _ := packet.ParseHeader(rest) // the machine sends whole frames
		frame := rest[:header.Total()]
		switch {
		case header.Type == packet.CONNACK:
			e.peer.SentConnack(frame)
		case header.Type != packet.PUBLISH:
			e.peer.Sent(from, frame)
			if e.endsDelivery(header.Type) {
				acknowledged++
			} else if header.Type == packet.PINGREQ {
				e.pings++
			}
		case header.Flags&qosFlags == 0:
			e.peer.SentPublish(from, frame, &packet.Publish{})
		default:
			x := exchanges[0]
			e.peer.SentPublish(from, frame, &packet.Publish{QoS: x.QoS, ID: x.ID, Dup: x.Dup})
			exchanges = exchanges[1:]
		}
		rest = rest[len(frame):]
	}
	e.witness.Sent(action.Frames)
	backlog := e.conn.Write(action.Frames)
	if e.subscriber != nil {
		e.subscriber.Acknowledged(acknowledged)
		e.probe()
	}
	switch {
	case backlog > maxAnswerBacklog+2*e.host.policy.maxPacketSize():
		e.cut("it does not read what it asks for")
	case e.conn.Congested(backlog, congestedBacklog):
		e.witness.Congested()
		e.owner.events().Congested(e.id, true)
	}
}

// close closes the socket; the machine knows, or is told by the caller.
func (e *endpoint) close(by gate.Party, why string) {
	if !e.closed {
		e.witness.Closed(by == gate.ByBroker && e.peer.Protocol.Connected())
	}
	e.closed = true
	e.peer.StopWaiting()
	if e.subscriber != nil {
		e.subscriber.Leave()
		e.subscriber = nil
	}
	e.owner.sockets().remove(e)
	if e.mentioned {
		e.peer.Ended(by, why)
	}
	e.conn.Close()
}

// cut closes the socket at once, ahead of whatever waits for a commit.
func (e *endpoint) cut(why string) {
	e.close(gate.ByWall, why)
	e.owner.events().Abort(time.Now(), e.id, packet.UnspecifiedError, why)
}

// abandon closes the socket of an actor that is finished.
func (e *endpoint) abandon(why string) {
	if e.from == validate.FromClient {
		lastWords := e.peer.Protocol.AppendClose(nil, packet.ServerUnavailable)
		e.peer.Wrote(validate.FromBroker, lastWords)
		e.conn.Write(lastWords)
	}
	e.close(gate.ByWall, why)
}

// pending reports whether frames are still on their way to the broker. Once the connection is
// closed, only the broker's own close shows that it has handled them.
func (e *endpoint) pending() bool {
	e.owner.mutex().Lock()
	defer e.owner.mutex().Unlock()
	return e.conn == nil || e.closed || e.conn.Write(nil) > 0
}
