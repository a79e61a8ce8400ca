package session

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/sharedlink"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Machine is a Session with its link. It passes each event of a connection to the one that the
// connection belongs to. It is not safe for concurrent use.
type Machine struct {
	Session
	// It has both only while the session changes from one kind of link to the other; see links.go.
	own    *link.Own
	port   *sharedlink.Port
	change linkChange
	seed   uint64
}

// New returns the machine for a client id that has no session yet. The first
// event must be Arrive. seed varies the link's back-off and its first packet id.
func New(clientID string, settings Settings, sealer Sealer, seed uint64) *Machine {
	m := newMachine(clientID, sealer, seed)
	m.Configure(settings)
	return m
}

func newMachine(clientID string, sealer Sealer, seed uint64) *Machine {
	m := &Machine{seed: seed}
	// An adopted session may hold QoS 2 ids that lack a PUBREL, most likely low ones,
	// and the broker would take a new message under one of them for a duplicate.
	m.init(clientID, sealer, packet.ID(seed>>48))
	return m
}

// Configure replaces the settings.
func (m *Machine) Configure(settings Settings) {
	m.configure(settings)
	m.chooseFirstLink()
	m.configureLinks()
}

// Advance does all that is due at now, and sends what can be sent.
func (m *Machine) Advance(now time.Time) {
	m.advance(now)
	if m.changeLinks() {
		m.advance(now)
	}
}

// Deadline returns when Advance has to be called next, or zero if nothing waits for time.
func (m *Machine) Deadline() time.Time {
	return clock.Earliest(m.deadline(), m.change.deadline(&m.clock))
}

// Stopped reports whether a stopping session is done, once its last Ready is.
// The driver gives up any dial that is still under way.
func (m *Machine) Stopped() bool { return m.stopped() && (m.port == nil || !m.port.Attached()) }

// Post takes the session's share of a Delivery of its shared link.
func (m *Machine) Post(now time.Time, to *sharedlink.Member, mail []sharedlink.Mail) {
	if m.clock.Set(now); m.port != nil && m.phase.exists() {
		m.port.Post(to, mail)
	}
}

// LoginChecked answers a Dial that has OnSide set; see sharedlink.Port.LoginChecked.
func (m *Machine) LoginChecked(now time.Time, answer protocol.Answer, connack *packet.Connack) {
	m.clock.Set(now)
	m.port.LoginChecked(answer, connack)
}

func (m *Machine) deviceOn(conn outbox.ConnID) *device {
	if m.device != nil && m.device.ID == conn {
		return m.device
	}
	return nil
}

func (m *Machine) ownConn() *outbox.Conn {
	if m.own == nil {
		return nil
	}
	return m.own.Conn()
}

// onOwn passes an event on to the session's own link, if it has one.
func (m *Machine) onOwn(event func(*link.Own)) {
	if m.own != nil {
		event(m.own)
	}
}

func (m *Machine) linkOn(conn outbox.ConnID) *outbox.Conn {
	if c := m.ownConn(); c != nil && c.ID == conn {
		return c
	}
	return nil
}

// Wants reports whether the driver may give the machine frames from conn. While
// it may not, it stops reading that connection.
func (m *Machine) Wants(conn outbox.ConnID) bool {
	if d := m.deviceOn(conn); d != nil {
		return d.mayRead()
	}
	return m.linkOn(conn) != nil && !m.out.Full() && !m.toDevice.Flooded(m.settings.MaxInflight)
}

// Memory returns about how many bytes of messages and of changes the machine has in memory.
func (m *Machine) Memory() int {
	bytes := m.out.Size() + m.toDevice.Memory() + m.toBroker.Memory()
	if m.own != nil {
		bytes += m.own.Memory()
	}
	if d := m.device; d != nil {
		bytes += d.parkedBytes + d.Unflushed()
	}
	return bytes
}

// Uncommitted returns about how many bytes the next Ready would store.
func (m *Machine) Uncommitted() int { return m.out.Size() }

// QueuedBytes returns the size of the messages in both queues, less what a shared link has stored for them.
func (m *Machine) QueuedBytes() int64 { return m.toDevice.OwnBytes() + m.toBroker.Bytes() }

// FilterMemory returns about how many bytes the subscriptions take, with those that are asked for.
func (m *Machine) FilterMemory() int { return m.requests.Memory() }

// SetFilterRoom says how far FilterMemory may rise through the SUBSCRIBE that comes next. 0 sets no limit.
func (m *Machine) SetFilterRoom(bytes int) { m.requests.SetRoom(bytes) }

// Receive takes a readable frame that has passed the validator. It may change f, and keeps none of it.
func (m *Machine) Receive(now time.Time, conn outbox.ConnID, f *validate.Frame) {
	m.clock.Set(now)
	if p := &f.Publish; f.Header.Type == packet.PUBLISH {
		// A Topic Alias means nothing beyond its connection (MQTT-3.3.2-7).
		p.Topic = f.Topic
		if _, aliased := p.Properties.Uint(packet.TopicAlias); aliased {
			p.Properties = p.Properties.Without(packet.TopicAlias)
		}
	}
	if d := m.deviceOn(conn); d != nil {
		d.receive(f)
	} else if m.own != nil {
		m.own.Receive(conn, f)
	}
}

// Discard acknowledges a PUBLISH that the driver has dropped.
func (m *Machine) Discard(now time.Time, conn outbox.ConnID, qos packet.QoS, id packet.ID) {
	m.clock.Set(now)
	if d := m.deviceOn(conn); d != nil {
		d.silence.Heard(now)
		d.takeInTurn(incoming{qos: qos, id: id})
	} else if m.own != nil {
		m.own.Discard(conn, qos, id)
	}
}

// Heard counts the other end as not silent until t: part of a frame has come from
// it, or the driver will not have read it before then.
func (m *Machine) Heard(conn outbox.ConnID, t time.Time) {
	if d := m.deviceOn(conn); d != nil {
		d.silence.Heard(t)
	} else if m.own != nil {
		m.own.Heard(conn, t)
	}
}

// Congested says whether conn has so much unsent that it should get no more messages.
func (m *Machine) Congested(conn outbox.ConnID, congested bool) {
	if d := m.deviceOn(conn); d != nil {
		d.Congested = congested
	} else if c := m.linkOn(conn); c != nil {
		c.Congested = congested
	}
}

// Closed says that the other end, or the network, has ended a connection.
func (m *Machine) Closed(now time.Time, conn outbox.ConnID) {
	m.clock.Set(now)
	switch {
	case m.deviceOn(conn) != nil:
		m.deviceLeft()
	case m.candidate != nil && m.candidate.conn == conn:
		m.candidate.gone = true
	case m.own != nil:
		m.own.Closed(conn)
	}
}

// Abort ends a connection for a cause of the driver's, such as a violation. A
// 5.0 device is told code, and its will becomes due.
func (m *Machine) Abort(now time.Time, conn outbox.ConnID, code packet.Code, why string) {
	m.clock.Set(now)
	if m.deviceOn(conn) != nil {
		m.closeDevice(code, why)
	} else if m.own != nil {
		m.own.Abort(conn, why)
	}
}

// Loaded answers a Load.
func (m *Machine) Loaded(table store.Table, rows []store.Entry) { m.queue(table).Loaded(rows) }

func (m *Machine) mayFlushDevice() bool {
	return m.device != nil && m.device.HasFrames() && (m.own == nil || !m.own.Status().Resubscribing)
}

// Work returns what the next Ready would hold.
func (m *Machine) Work() outbox.Work {
	toBroker := m.ownConn()
	return m.out.Work(m.rowsChanged(), m.mayFlushDevice() || toBroker != nil && toBroker.HasFrames())
}

// Ready hands over all that the machine has asked for since the last call.
func (m *Machine) Ready() outbox.Ready {
	if m.mayFlushDevice() {
		m.device.Flush(&m.out)
	}
	if toBroker := m.ownConn(); toBroker != nil {
		toBroker.Flush(&m.out)
	}
	m.saveRows()
	return m.out.Take()
}
