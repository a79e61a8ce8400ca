package gate

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/gate/guard"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// The actions of the audit records for refusals.
const (
	ActionClose = "close" // the connection was ended
	ActionDeny  = "deny"  // the client was told no
	ActionDrop  = "drop"  // the message was acknowledged and went no further
	ActionSlow  = "slow"  // the client was left unread for a while
	actionLog   = "log"
	actionAllow = "allow"
)

// UnreadableRule is the name under which a frame is refused that rules cannot judge.
const UnreadableRule = "unreadable"

const (
	opaqueReason = "A rule must judge this packet, but it cannot be read for sure."
	blockReason  = "The operator has blocked this client."

	anyOperation = rules.Connect | rules.Publish | rules.Subscribe | rules.Receive
)

// Outcome is what becomes of a client's PUBLISH.
type Outcome uint8

// The outcomes.
const (
	Allow  Outcome = iota
	Refuse         // acknowledge it, on 5.0 with Not Authorized, and drop it
	Close          // end the connection
)

// Refusal is why a CONNECT is turned away. Whoever makes one audits it, and the server then tells
// the client in whatever way its version allows.
type Refusal struct {
	// Code is the 5.0 reason.
	Code packet.Code
	Why  string
	// Properties are for a 5.0 CONNACK.
	Properties packet.Properties
}

// MessageOf returns the PUBLISH in f as rules see it.
func MessageOf(f *validate.Frame) rules.Message {
	return rules.Message{Topic: f.Topic, QoS: f.Publish.QoS, Retain: f.Publish.Retain, Payload: f.Publish.Payload}
}

// WillOf returns a will as rules see it.
func WillOf(w *packet.Will) rules.Message {
	return rules.Message{Topic: w.Topic, QoS: w.QoS, Retain: w.Retain, Payload: w.Payload}
}

// MayConnect judges the identified client and its will, and audits a refusal. A will that only the
// ACL file denies is taken out of connect, as mosquitto admits such a client and never publishes
// its will. MayConnect may wait for a payload test, so it must not be called on a socket loop.
func (p *Peer) MayConnect(connect *packet.Connect) *Refusal {
	if _, blocked := p.gate.Blocks.Match(p.client); blocked {
		p.Deny(packet.CONNECT, guard.BlockRule, ActionDeny, blockReason)
		return &Refusal{Code: packet.Banned, Why: blockReason}
	}
	d := p.Binding().Connect()
	p.recordDecision(&d, validate.FromClient, packet.CONNECT, nil, ActionDeny)
	if d.Allowed && connect.Will != nil {
		will := WillOf(connect.Will)
		p.awaitWill(will)
		p.decide(leaving, &will, &d)
		action := ActionDeny
		if d.Rule == rules.ACLRule {
			action = ActionDrop
		}
		p.recordDecision(&d, validate.FromClient, packet.CONNECT, connect.Will.Topic, action)
		if !d.Allowed && action == ActionDrop {
			connect.Will, d.Allowed = nil, true
		}
	}
	if !d.Allowed {
		p.LoginFailed()
		return &Refusal{Code: packet.NotAuthorized, Why: d.Reason}
	}
	for _, rule := range p.binding.ObservedSettings() {
		p.Deny(packet.CONNECT, rule, actionLog, "If enforced, this rule would set the client's limits or how it is held.")
	}
	p.keepOpening(connect)
	return nil
}

// MayPublish judges a client's message, and audits a refusal.
func (p *Peer) MayPublish(m rules.Message) Outcome {
	var d rules.Decision
	p.decide(publishing, &m, &d)
	if d.Allowed && p.learns() {
		p.learnPublish(m.Topic)
	}
	if d.Allowed && d.Observed == "" {
		return Allow
	}
	outcome, action := Refuse, ActionDrop
	if p.client.Version == packet.V5 {
		action = ActionDeny
	} else if p.settings.CloseOnDeniedPublish {
		outcome, action = Close, ActionClose
	}
	p.recordDecision(&d, validate.FromClient, packet.PUBLISH, m.Topic, action)
	if d.Allowed {
		return Allow
	}
	return outcome
}

// MayLeave judges a will again when it falls due, since the rules or the blocks may have changed
// after the CONNECT, and audits a refusal.
func (p *Peer) MayLeave(will rules.Message) bool {
	var d rules.Decision
	p.decide(leaving, &will, &d)
	d.Observed = "" // recorded at the CONNECT
	if _, blocked := p.gate.Blocks.Match(p.Client()); blocked {
		d = rules.Decision{Rule: guard.BlockRule, Reason: blockReason}
	}
	p.recordDecision(&d, validate.FromClient, packet.CONNECT, will.Topic, ActionDrop)
	return d.Allowed
}

// JudgeFilter returns Success or the failure code for one filter of a SUBSCRIBE, and audits a
// refusal. If the rules allow it, within is asked whether it keeps the client within its limit of
// subscriptions, where 0 means none.
func (p *Peer) JudgeFilter(s packet.Subscription, within func(limit int64) bool) packet.Code {
	d := p.Binding().Subscribe(s.Filter, s.QoS)
	p.recordDecision(&d, validate.FromClient, packet.SUBSCRIBE, s.Filter, ActionDeny)
	if !d.Allowed {
		return packet.NotAuthorized
	}
	if within(p.limits.MaxSubscriptions) {
		return packet.Success
	}
	d = rules.Decision{Rule: guard.SubscriptionsRule, Reason: "The client has as many subscriptions as it may."}
	p.recordDecision(&d, validate.FromClient, packet.SUBSCRIBE, s.Filter, ActionDeny)
	return packet.QuotaExceeded
}

// MayReceive judges a delivery, and audits a refusal.
func (p *Peer) MayReceive(m rules.Message) bool {
	var d rules.Decision
	p.decide(receiving, &m, &d)
	if d.Allowed && p.learns() {
		p.learnDelivery(m.Topic)
	}
	if !d.Allowed || d.Observed != "" {
		p.recordDecision(&d, validate.FromBroker, packet.PUBLISH, m.Topic, ActionDrop)
	}
	return d.Allowed
}

// SurelyWithholds is MayReceive for a caller that cannot wait for a payload test, and that will ask
// again before it delivers. It audits only a refusal.
func (p *Peer) SurelyWithholds(m rules.Message) bool {
	trial := rules.Allowance{Steps: trivialSteps}
	d := p.Binding().ReceiveWithin(m, &trial)
	if d.Allowed || trial.Exceeded() {
		return false
	}
	p.recordDecision(&d, validate.FromBroker, packet.PUBLISH, m.Topic, ActionDrop)
	return true
}

// recordDecision audits a refusal, and what a rule in observe would have done instead.
func (p *Peer) recordDecision(d *rules.Decision, from validate.Direction, t packet.Type, topic []byte, refusal string) {
	if d.Allowed && d.Observed == "" {
		return
	}
	r := audit.Record{Event: audit.Denied, From: from.String(), Packet: t.String(), Topic: string(topic), Detail: d.Reason}
	p.addExtraWork(recordWork)
	wouldBe := refusal
	if !d.Allowed {
		r.Rule, r.Action, wouldBe = d.Rule, refusal, actionAllow
		p.Record(r)
	}
	if d.Observed != "" {
		r.Rule, r.Action, r.WouldBe = d.Observed, actionLog, wouldBe
		p.Record(r)
	}
}

// Throttle charges a client's frame to its rates, and audits an excess. Unless code is Success,
// the frame must not pass and the connection ends with that reason. Otherwise the client is to be
// left unread for wait after this frame, with its keep-alive suspended.
func (p *Peer) Throttle(f *validate.Frame, now wire.Instant) (wait time.Duration, code packet.Code) {
	if !p.hasRate() {
		return 0, packet.Success
	}
	messages := 0
	if f.Header.Type == packet.PUBLISH {
		messages = 1
	}
	wait, rule := p.throttle.Take(p.limits, messages, f.Size, now.Time())
	if wait <= 0 || f.Header.Type == packet.DISCONNECT {
		return 0, packet.Success
	}
	const detail = "The client sends faster than it may."
	if !p.settings.CloseOverRate {
		p.Deny(f.Header.Type, rule, ActionSlow, detail)
		return wait, packet.Success
	}
	p.Deny(f.Header.Type, rule, ActionClose, detail)
	if rule == guard.MessageRateRule {
		return 0, packet.MessageRateTooHigh
	}
	return 0, packet.QuotaExceeded
}

func (p *Peer) hasRate() bool { return p.limits.MessagesPerSecond > 0 || p.limits.BytesPerSecond > 0 }

// refuseOpaque overrules the validator where letting a faulty frame pass would be a way around a rule.
func (p *Peer) refuseOpaque(f *validate.Frame) {
	if !p.evadesRules(f) {
		return
	}
	r := audit.Record{
		Event: audit.Denied, Rule: UnreadableRule, Action: ActionClose,
		From: f.From.String(), Packet: f.Header.Type.String(), Detail: opaqueReason,
	}
	if f.From == validate.FromBroker && f.Readable {
		// Closing would loop for ever on a retained message.
		f.Verdict, r.Action = validate.Drop, ActionDrop
	} else {
		f.Verdict, f.Code, f.Size = validate.Close, packet.MalformedPacket, 0
		reason := f.Code
		if f.From == validate.FromBroker {
			reason = packet.ServerUnavailable
		}
		f.Reply = p.Protocol.AppendClose(nil, reason)
	}
	p.Record(r)
}

func (p *Peer) evadesRules(f *validate.Frame) bool {
	opaque, policy := !f.Readable || f.Ambiguous, p.settings.Policy
	switch t := f.Header.Type; {
	case f.From == validate.FromBroker:
		return opaque && t == packet.PUBLISH && policy.Judges(rules.Receive)
	case t == packet.PUBLISH:
		return opaque && policy.Judges(rules.Publish)
	case t == packet.SUBSCRIBE:
		return opaque && (policy.Judges(rules.Subscribe) || p.limits.MaxSubscriptions > 0)
	case t == packet.CONNECT:
		return opaque && (policy.Judges(anyOperation) || p.client.Cert != nil || len(p.gate.Blocks.List()) > 0)
	}
	return false
}
