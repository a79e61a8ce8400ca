package sharedlink

import (
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/echo"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// The broker sends the link's own messages back, but a 3.x broker has dropped their properties and
// their RETAIN flag by then, and none says who sent them. Only the bytes tell which message an echo is
// of. So messages with the same bytes and other properties are never awaited together, and wherever
// an echo may not come, its properties are given up before they could reach another's message.

const (
	// With so many echoes awaited, or so many bytes of them, nothing is published until one comes or is patienceWhenFull old.
	maxEchoes        = 1 << 16
	maxEchoBytes     = 16 << 20
	patienceWhenFull = time.Second
	// An echo is taken for dropped once that of a message has come which was sent overtakenAfter later.
	overtakenAfter = 100 * time.Millisecond
	echoSize       = 128
)

// echoes are those that the link awaits.
type echoes struct {
	hub      *Hub
	byDigest map[echo.Digest][]*awaited
	// sent has them in order, for each QoS. doubted is how many at its front are no longer certain.
	sent    [3][]*awaited
	doubted [3]int
	count   int
	bytes   int
}

// awaited is the echo of one message.
type awaited struct {
	digest echo.Digest
	sender *Member
	dropped
	qos    packet.QoS
	sentAt time.Time
	// sharedTopic is the one that is to bring it.
	sharedTopic string
	// certain is false once the echo may not come, and over says that it is no longer awaited.
	certain, over bool
}

// dropped is what the broker will not pass on of a message.
type dropped struct {
	properties string
	retain     bool
}

// expect returns the echo that p will have, or nil if the link does not subscribe to its topic.
func (e *echoes) expect(p *packet.Publish, sender *Member) *awaited {
	r := &e.hub.receiver
	sharedTopic := r.topics.holding(p.Topic)
	if sharedTopic == "" {
		return nil
	}
	a := &awaited{digest: echo.DigestOf(p, r.Version), sender: sender, qos: p.QoS, sharedTopic: sharedTopic, certain: true}
	a.retain = p.Retain && !r.keepsRetain()
	if r.Version != packet.V5 && len(p.Properties) > 0 {
		// A wrong match must not cost another's message its life.
		a.properties = string(p.Properties.Without(packet.MessageExpiryInterval))
	}
	return a
}

// admits reports whether a's message may be sent now.
func (e *echoes) admits(a *awaited) bool {
	// All that are certain are alike, and the last is among them if any is.
	for _, other := range slices.Backward(e.byDigest[a.digest]) {
		if other.certain {
			return other.dropped == a.dropped
		}
	}
	return true
}

func (e *echoes) add(a *awaited) {
	if e.byDigest == nil {
		e.byDigest = map[echo.Digest][]*awaited{}
	}
	a.sentAt = e.hub.clock.Now()
	e.byDigest[a.digest], e.sent[a.qos] = append(e.byDigest[a.digest], a), append(e.sent[a.qos], a)
	e.count, e.bytes = e.count+1, e.bytes+echoSize+len(a.properties)
}

func (e *echoes) full() bool { return e.count >= maxEchoes || e.bytes >= maxEchoBytes }

// restore gives a message back what the broker has dropped, if it is an echo, and returns its sender.
func (e *echoes) restore(p *packet.Publish) (sender *Member) {
	if e.count == 0 {
		return nil
	}
	same := e.byDigest[echo.DigestOf(p, e.hub.receiver.Version)]
	i := slices.IndexFunc(same, func(a *awaited) bool { return a.certain && a.qos >= p.QoS })
	if i < 0 {
		if i = slices.IndexFunc(same, func(a *awaited) bool { return a.qos >= p.QoS }); i < 0 {
			return nil
		}
	}
	a := same[i]
	if a.certain {
		if p.Retain = p.Retain || a.retain; a.properties != "" {
			p.Properties = packet.Properties(a.properties)
		}
		e.doubtOvertaken(a)
	}
	e.remove(a)
	return a.sender
}

func (e *echoes) doubtOvertaken(by *awaited) {
	sent, doubted := e.sent[by.qos], &e.doubted[by.qos]
	for ; *doubted < len(sent) && by.sentAt.Sub(sent[*doubted].sentAt) > overtakenAfter; *doubted++ {
		e.doubt(sent[*doubted])
	}
}

// doubt is for an echo that may not come. a may be nil.
func (e *echoes) doubt(a *awaited) {
	if a != nil && a.certain && !a.over {
		a.certain = false
		e.hub.publisher.unblock(a.digest)
	}
}

func (e *echoes) doubtAll() {
	for _, sent := range e.sent {
		for _, a := range sent {
			e.doubt(a)
		}
	}
}

// remove is for an echo that has come, or will not. a may be nil.
func (e *echoes) remove(a *awaited) {
	if a == nil || a.over {
		return
	}
	e.doubt(a)
	a.over = true
	same := e.byDigest[a.digest]
	i := slices.Index(same, a)
	copy(same[1:i+1], same[:i]) // few stand in front, as echoes come in order
	if same[0], e.byDigest[a.digest] = nil, same[1:]; len(same) == 1 {
		delete(e.byDigest, a.digest)
	}
}

func (e *echoes) patience() time.Duration {
	if e.full() {
		return patienceWhenFull
	}
	return echo.Patience
}

// expire also drops those that are over, so that the limits hold for all that takes memory.
func (e *echoes) expire() {
	h := e.hub
	for qos := range e.sent {
		sent := &e.sent[qos]
		for len(*sent) > 0 && ((*sent)[0].over || h.clock.Due((*sent)[0].sentAt.Add(e.patience()))) {
			a := (*sent)[0]
			if a.certain && !a.over && !e.full() {
				h.receiver.topics.missedEcho(a.sharedTopic)
			}
			e.remove(a)
			(*sent)[0], *sent, e.doubted[qos] = nil, (*sent)[1:], max(0, e.doubted[qos]-1)
			e.count, e.bytes = e.count-1, e.bytes-echoSize-len(a.properties)
		}
	}
}

func (e *echoes) deadline() (first time.Time) {
	for _, sent := range e.sent {
		if len(sent) > 0 {
			first = clock.Earliest(first, sent[0].sentAt.Add(e.patience()))
		}
	}
	return first
}

func (e *echoes) doubtQoS0() {
	for _, a := range e.sent[0] {
		e.doubt(a)
	}
}
