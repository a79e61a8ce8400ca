package session

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Machine is a Session with a link of its own. It passes each event of a
// connection to the one that the connection belongs to. It is not safe for concurrent use.
type Machine struct {
	Session
	own *link.Own
}

// New returns the machine for a client id that has no session yet. The first
// event must be Arrive. seed varies the link's back-off and its first packet id.
func New(clientID string, settings Settings, sealer Sealer, seed uint64) *Machine {
	m := new(Machine)
	m.own = link.NewOwn(clientID, (*linkSide)(&m.Session), &m.clock, &m.out, seed)
	// An adopted session may hold QoS 2 ids that lack a PUBREL, most likely low ones,
	// and the broker would take a new message under one of them for a duplicate.
	m.init(clientID, m.own, sealer, packet.ID(seed>>48))
	m.Configure(settings)
	return m
}

// Configure replaces the settings.
func (m *Machine) Configure(settings Settings) {
	m.configure(settings)
	m.own.Configure(link.Settings{
		Broker: settings.Broker, NoUpstream: settings.NoUpstream, Window: settings.Host,
		SessionExpiry: settings.Expiry, OfflineResume: settings.OfflineResume,
	})
}

func (m *Machine) deviceOn(conn outbox.ConnID) *device {
	if m.device != nil && m.device.ID == conn {
		return m.device
	}
	return nil
}

func (m *Machine) linkOn(conn outbox.ConnID) *outbox.Conn {
	if c := m.own.Conn(); c != nil && c.ID == conn {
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
	bytes := m.out.Size() + m.toDevice.Memory() + m.toBroker.Memory() + m.own.Memory()
	if d := m.device; d != nil {
		bytes += d.parkedBytes + d.Unflushed()
	}
	return bytes
}

// Uncommitted returns about how many bytes the next Ready would store.
func (m *Machine) Uncommitted() int { return m.out.Size() }

// QueuedBytes returns the size of the messages in both queues.
func (m *Machine) QueuedBytes() int64 { return m.toDevice.Bytes() + m.toBroker.Bytes() }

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
	} else {
		m.own.Receive(conn, f)
	}
}

// Discard acknowledges a PUBLISH that the driver has dropped.
func (m *Machine) Discard(now time.Time, conn outbox.ConnID, qos packet.QoS, id packet.ID) {
	m.clock.Set(now)
	if d := m.deviceOn(conn); d != nil {
		d.silence.Heard(now)
		d.takeInTurn(incoming{qos: qos, id: id})
	} else {
		m.own.Discard(conn, qos, id)
	}
}

// Heard counts the other end as not silent until t: part of a frame has come from
// it, or the driver will not have read it before then.
func (m *Machine) Heard(conn outbox.ConnID, t time.Time) {
	if d := m.deviceOn(conn); d != nil {
		d.silence.Heard(t)
	} else {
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
	default:
		m.own.Closed(conn)
	}
}

// Abort ends a connection for a cause of the driver's, such as a violation. A
// 5.0 device is told code, and its will becomes due.
func (m *Machine) Abort(now time.Time, conn outbox.ConnID, code packet.Code, why string) {
	m.clock.Set(now)
	if m.deviceOn(conn) != nil {
		m.closeDevice(code, why)
	} else {
		m.own.Abort(conn, why)
	}
}

// Connected answers a Dial with the broker's CONNACK; see link.Own.Connected.
func (m *Machine) Connected(now time.Time, connack *packet.Connack) {
	m.clock.Set(now)
	m.own.Connected(connack)
}

// DialFailed answers a Dial that got no CONNACK; see link.Own.DialFailed.
func (m *Machine) DialFailed(now time.Time, answer protocol.Answer) {
	m.clock.Set(now)
	m.own.DialFailed(answer)
}

// Loaded answers a Load.
func (m *Machine) Loaded(table store.Table, rows []store.Entry) { m.queue(table).Loaded(rows) }

// LinkState returns the state of the link.
func (m *Machine) LinkState() link.State { return m.own.Status().State }

// LinkConn returns the link's connection, or 0.
func (m *Machine) LinkConn() outbox.ConnID {
	if c := m.own.Conn(); c != nil {
		return c.ID
	}
	return 0
}

// IdleSince returns since when the device is away, if the link is connected and has nothing to publish.
func (m *Machine) IdleSince() time.Time {
	if m.phase != away || m.own.Conn() == nil || m.toBroker.Len() > 0 {
		return time.Time{}
	}
	return m.record.Get().Away
}

// Proceed lets a waiting link publish; see link.Own.Proceed.
func (m *Machine) Proceed() { m.own.Proceed() }

// BrokerIsBack ends the link's back-off; see link.Own.BrokerIsBack.
func (m *Machine) BrokerIsBack() { m.own.BrokerIsBack() }

// UpstreamWasLost tells of an outage that the link may have missed; see link.Own.UpstreamWasLost.
func (m *Machine) UpstreamWasLost() { m.own.UpstreamWasLost() }

// Shed closes an absent device's link, and reports whether it did; see link.Own.Shed.
func (m *Machine) Shed() bool { return m.own.Shed() }

// Restore undoes Shed.
func (m *Machine) Restore() { m.own.Restore() }

// Relocate has the link leave an address; see link.Own.Relocate.
func (m *Machine) Relocate(conn outbox.ConnID) { m.own.Relocate(conn) }

// Unanswered counts the messages that the broker has yet to acknowledge on the present connection.
func (m *Machine) Unanswered() int { return m.toBroker.Unanswered() }

func (m *Machine) mayFlushDevice() bool {
	return m.device != nil && m.device.HasFrames() && !m.own.Status().Resubscribing
}

// Work returns what the next Ready would hold.
func (m *Machine) Work() outbox.Work {
	toBroker := m.own.Conn()
	return m.out.Work(m.rowsChanged(), m.mayFlushDevice() || toBroker != nil && toBroker.HasFrames())
}

// Ready hands over all that the machine has asked for since the last call.
func (m *Machine) Ready() outbox.Ready {
	if m.mayFlushDevice() {
		m.device.Flush(&m.out)
	}
	if toBroker := m.own.Conn(); toBroker != nil {
		toBroker.Flush(&m.out)
	}
	m.saveRows()
	return m.out.Take()
}
