package gate

import (
	"net/netip"
	"time"

	"github.com/mqttwall/mqttwall/internal/gate/guard"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/observe/trace"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Peer is one MQTT connection as the Gate sees it. It is not locked: whoever serves the
// connection calls one method at a time.
type Peer struct {
	// Protocol is the state of both directions. Judge frames with Peer.Next, not with its own Next.
	Protocol validate.Conn

	gate       *Gate
	settings   *settings // those that binding and limits derive from
	binding    *rules.Binding
	limits     rules.Limits
	throttle   guard.Throttle
	prepared   *prepared
	asked      *subscribes // nil while there are none
	learning   *learning
	serial     uint64
	extraWork  int32
	port       uint16
	login      loginState
	link       bool
	observed   bool // a rule in observe would have refused the last message
	inDelivery bool // the frame being judged is a PUBLISH from the broker
	accepted   bool // Connected has been called
	watched    bool // by the settings' recorder
	linkWasUp  bool
	cleanStart bool
	resumed    bool // the broker has said Session Present
	// faultyConnect keeps its fields out of a trace, since a wrong length may have moved the password into any of them.
	faultyConnect bool

	// These are written under the registry's lock, so that listings can read them.
	client rules.Client
	entry  entry
}

// NewPeer returns the Peer of a client's connection, of which only the origin is known so far.
func (g *Gate) NewPeer(listener string, remote netip.AddrPort, cert *rules.Certificate) *Peer {
	return &Peer{
		gate: g, serial: g.serial.Add(1), port: remote.Port(),
		client: rules.Client{Listener: listener, Addr: remote.Addr(), Cert: cert},
	}
}

// NewLink returns the Peer of a connection that mqttwall opens on behalf of client. Its records
// name that client. Next applies no rule to it, and nothing on it counts toward a ban.
func (g *Gate) NewLink(client rules.Client) *Peer {
	return &Peer{gate: g, serial: g.serial.Add(1), client: client, link: true}
}

// Client returns who the client is.
func (p *Peer) Client() rules.Client { return p.client }

// Remote returns the client's address.
func (p *Peer) Remote() netip.AddrPort { return netip.AddrPortFrom(p.client.Addr, p.port) }

// Identify replaces what is known of the client, and so the rules that apply to it.
func (p *Peer) Identify(client rules.Client) {
	p.gate.registry.mu.Lock()
	defer p.gate.registry.mu.Unlock()
	p.client, p.settings = client, nil
}

// Binding returns the rules in force as they apply to the client.
func (p *Peer) Binding() *rules.Binding {
	p.refresh()
	return p.binding
}

// Limits returns the client's allowances.
func (p *Peer) Limits() rules.Limits {
	p.refresh()
	return p.limits
}

// refresh follows a reload. Doing so on use spares the reload every connection's lock.
func (p *Peer) refresh() {
	if current := p.gate.settings.Load(); current != p.settings {
		p.bind(current)
	}
}

func (p *Peer) bind(current *settings) {
	p.settings, p.binding = current, current.Policy.For(p.client)
	p.limits = p.binding.Limits()
	p.prepared.forgetDecided()
	p.watched = current.recorder != nil && current.recorder.Watches(p.client)
	p.Protocol.Configure(&current.Validation, (*exceptions)(p))
}

// SetUpstreamLimit limits frames in both directions to what the broker can take. It returns size
// if that is below the limit for all packets, and else 0.
func (p *Peer) SetUpstreamLimit(size int) int {
	p.refresh()
	if size >= p.settings.Validation.MaxPacketSize {
		size = 0
	}
	p.Protocol.SetUpstreamLimit(size)
	return size
}

// exceptions lets the validator ask the policy.
type exceptions Peer

func (e *exceptions) Action(check *validate.Check, from validate.Direction) (validate.Action, bool) {
	exception, ok := e.binding.Exception(check.Name(), from == validate.FromBroker, time.Now())
	if !ok && e.inDelivery {
		return validate.ActionLog, e.binding.ExceptsEcho(check.Name(), time.Now())
	}
	if exception.Repair {
		return validate.ActionRepair, ok
	}
	return validate.ActionLog, ok
}

// Next is validate.Conn.Next under the current settings. It audits the violations, counts the
// frame, and counts a close for the client's fault toward a ban. A frame that a rule must judge
// but cannot read is never given the verdict Forward.
func (p *Peer) Next(from validate.Direction, data []byte, f *validate.Frame) validate.Verdict {
	p.refresh()
	p.inDelivery = from == validate.FromBroker && len(data) > 0 && packet.Type(data[0]>>4) == packet.PUBLISH
	verdict := p.Protocol.Next(from, data, f)
	p.inDelivery = false
	if verdict == validate.NeedMore {
		return validate.NeedMore
	}
	p.count(from, f.Header.Type, 1, f.Size)
	if extra := len(f.Topic) - f.Size; extra > 0 {
		p.addExtraWork(extra)
	}
	if f.Header.Type != packet.PUBLISH {
		p.noteControl(f)
	}
	if p.watched {
		p.traceReceived(data, f)
	}
	for i := range f.Violations {
		p.recordViolation(&f.Violations[i], f.Topic)
	}
	switch {
	case f.Verdict == validate.Close && from == validate.FromClient:
		p.offend(guard.Violation)
	case f.Verdict == validate.Forward && (len(f.Violations) > 0 || !f.Readable) && !p.link:
		p.refuseOpaque(f)
	}
	return f.Verdict
}

// Made notes one whole frame that mqttwall has made itself, to send in the name of from.
func (p *Peer) Made(from validate.Direction, frame []byte) {
	p.refresh()
	p.Protocol.Note(from, frame)
	if p.asked != nil && packet.Type(frame[0]>>4) == packet.SUBACK {
		var suback packet.Suback
		_ = suback.Parse(frame, p.Protocol.Version()) // mqttwall has encoded it
		p.Subscribed(&suback)
	}
}

// Sent is Made and Wrote.
func (p *Peer) Sent(from validate.Direction, frame []byte) {
	p.Made(from, frame)
	if p.watched {
		p.traceSent(from, frame)
	}
}

// SentConnack is Sent for a held session's CONNACK. Few clients heed that shared subscriptions are
// unavailable, so the validator lets such a filter through, for the session to fail it in the SUBACK.
func (p *Peer) SentConnack(frame []byte) {
	p.refresh()
	var connack packet.Connack
	_ = connack.Parse(frame, p.Protocol.Version()) // mqttwall has encoded it
	connack.Properties = connack.Properties.Without(packet.SharedSubscriptionAvailable)
	p.Protocol.Note(validate.FromBroker, connack.Append(nil, p.Protocol.Version()))
	if p.watched {
		p.traceSent(validate.FromBroker, frame)
	}
}

// SentPublish is Sent for a PUBLISH that need not be parsed: its QoS, ID and Dup are in decoded.
func (p *Peer) SentPublish(from validate.Direction, frame []byte, decoded *packet.Publish) {
	p.refresh()
	p.Protocol.NotePublish(from, decoded)
	if p.watched {
		p.traceSent(from, frame)
	}
}

// Raise audits a violation that the validator cannot see, such as validate.KeepAliveTimeout, and
// returns its sentence. An empty detail stands for the check's summary. It earns no ban.
func (p *Peer) Raise(check *validate.Check, from validate.Direction, detail string) string {
	p.refresh()
	v := p.Protocol.Raise(check, from, detail)
	p.recordViolation(&v, nil)
	return v.Detail
}

func (p *Peer) recordViolation(v *validate.Violation, topic []byte) {
	p.addExtraWork(recordWork)
	r := audit.Record{
		Event: audit.Violation, Check: v.Check.Name(), Spec: v.Spec, Action: v.Action.String(),
		From: v.From.String(), Offset: v.Offset, Evidence: v.Evidence, Detail: v.Detail, Topic: audit.SafeTopic(topic),
	}
	if v.Enforced != v.Action {
		r.WouldBe = v.Enforced.String()
	}
	if v.Packet != 0 {
		r.Packet = v.Packet.String()
	}
	p.Record(r)
}

// Record writes r to the audit log, with the client's identity filled in.
func (p *Peer) Record(r audit.Record) {
	p.countIfRefusal(&r)
	p.gate.record(p.serial, &p.client, p.port, r)
}

func (g *Gate) record(serial uint64, c *rules.Client, port uint16, r audit.Record) {
	r.ClientID, r.Username, r.Listener, r.Upstream = c.ID, c.Username, c.Listener, c.Upstream
	r.Version = c.Version.String()
	r = r.WithCert(c.Cert)
	r.Remote = remoteOf(c, port)
	g.audit.Write(r)
	g.traceRare(trace.Event{Kind: trace.Audited, Conn: serial, Client: *c, Remote: r.Remote, Audit: r})
}

// remoteOf returns nothing for a link, which has no port.
func remoteOf(c *rules.Client, port uint16) netip.AddrPort {
	if port == 0 {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(c.Addr, port)
}

// Deny audits that a client's packet was refused by the named rule or limit.
func (p *Peer) Deny(t packet.Type, rule, action, detail string) {
	p.Record(audit.Record{
		Event: audit.Denied, Rule: rule, Action: action, From: audit.FromClient, Packet: t.String(), Detail: detail,
	})
}
