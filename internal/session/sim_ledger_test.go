package session_test

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

type direction int

const (
	up direction = iota
	down
)

// echoed is a topic that the device publishes on, and is subscribed to.
const echoed = "t/own"

// direction is that of the messages that the machine sends on the pipe.
func (p *pipe) direction() direction {
	if p.toBroker {
		return up
	}
	return down
}

// message is all that has been seen of one message. Its payload starts with its number.
type message struct {
	number    int
	direction direction
	topic     string
	qos       packet.QoS
	payload   []byte
	life      uint32
	bornAt    int
	born      time.Time
	// On the topic echoed, a message comes back as its echo, unless the device has asked for noLocal.
	echo, echoOf *message
	noLocal      bool
	// A will is owed unless something may rightly cancel it, once its connection is accepted.
	isWill, owed, armed bool

	// takenOn are the connections that brought it to the machine, and sentOn those it left on.
	takenOn, sentOn []*pipe
	takenAt         int
	// stored counts its rows, and rank is its place among all that were stored.
	stored, rank int
	// answeredAt is when its receiver first ended a handshake for it.
	answeredAt int
	// settled says that a row was deleted.
	acknowledged, settled bool
	// excused says that it was audited as dropped, or is a dead letter.
	excused bool
	arrived int
}

func (m *message) String() string {
	return fmt.Sprintf("message %d (%s, QoS %d)", m.number, m.topic, m.qos)
}

func (m *message) publish() packet.Publish {
	p := packet.Publish{QoS: m.qos, Topic: []byte(m.topic), Payload: m.payload, Retain: m.topic == "r/a"}
	if m.life > 0 {
		p.Properties = p.Properties.WithUint(packet.MessageExpiryInterval, m.life)
	}
	return p
}

type taken struct {
	*message
	id packet.ID
}

// sending is the message that the machine has sent under an id, and where it last said so.
type sending struct {
	*message
	on *pipe
}

// ledger is what the promises are checked against. It knows only what crosses
// the machine's edge: frames, rows and notices. Times are steps.
type ledger struct {
	messages []*message
	sendings [2]map[packet.ID]*sending
	ranks    int
	// lastSent is the rank of the last message that was sent for the first time.
	lastSent [2]int
	// lastRouted is the number of the last message of each QoS that was new to the broker.
	lastRouted [3]int
	lostAt     [2]int
	// vouchedAt is when the broker last accepted a user name and password.
	vouchedAt map[string]int
	notices   map[string]bool
	// unclaimed are audited drops whose acknowledgement may have been lost with its link.
	unclaimed audit

	// The device's session certainly lives if livesSince is after endedAt.
	livesSince, endedAt                                     int
	brokerRestartedAt, brokerRolledBackAt, resumedOfflineAt int
	willsWaived, ignoredPublishes                           bool
}

func newLedger() ledger {
	return ledger{sendings: [2]map[packet.ID]*sending{{}, {}}, vouchedAt: map[string]int{}, notices: map[string]bool{}}
}

func (w *world) newMessage(dir direction, topic string, qos packet.QoS, padding int) *message {
	m := &message{number: len(w.messages), direction: dir, topic: topic, qos: qos, bornAt: w.step, born: w.now}
	m.payload = append(strconv.AppendInt(nil, int64(m.number), 10), bytes.Repeat([]byte{'.'}, padding)...)
	if w.step <= *steps && w.oneIn(10) {
		m.life = 5
	}
	w.messages = append(w.messages, m)
	if topic == echoed {
		echo := *m
		echo.direction, echo.echoOf, m.echo = down, m, &echo
		w.messages = append(w.messages, &echo)
	}
	return m
}

func (w *world) messageOf(payload []byte, dir direction) *message {
	n, err := strconv.Atoi(string(bytes.TrimRight(payload, ".")))
	if err != nil || n >= len(w.messages) || !bytes.Equal(w.messages[n].payload, payload) {
		w.fail("nobody published %q", payload)
	}
	if echo := w.messages[n].echo; echo != nil && dir == down {
		return echo
	}
	return w.messages[n]
}

func credentials(c *packet.Connect) string { return string(c.Username) + ":" + string(c.Password) }

// noteTaken records a frame as the machine gets it.
func (w *world) noteTaken(p *pipe, f *validate.Frame) {
	switch kind := f.Header.Type; {
	case kind == packet.CONNACK && f.Connack.Code == packet.Success:
		w.vouchedAt[credentials(p.connect)] = w.step
		w.notices[fmt.Sprint(w.device.version, " as ", p.connect.Version)] = true
	case kind == packet.PUBLISH:
		m := w.messageOf(f.Publish.Payload, 1-p.direction())
		if m.takenOn = appendNew(m.takenOn, p); m.takenAt == 0 {
			m.takenAt = w.step
		}
		if f.Publish.QoS > 0 {
			p.unanswered = append(p.unanswered, taken{m, f.Publish.ID})
		}
	case kind == packet.PUBACK, kind == packet.PUBCOMP:
		if s := w.sendings[p.direction()][f.Ack.ID]; s != nil {
			s.answeredAt = cmp.Or(s.answeredAt, w.step)
		}
	}
}

func appendNew(pipes []*pipe, p *pipe) []*pipe {
	if len(pipes) > 0 && pipes[len(pipes)-1] == p {
		return pipes
	}
	return append(pipes, p)
}
