package rules

import (
	"bytes"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// Binding is a policy as it applies to one client.
type Binding struct {
	policy *Policy
	terms  []term
	values values
	acl    aclBinding
}

// Connect decides whether the client may connect. Its will is a question for
// [Binding.Publish].
func (b *Binding) Connect() Decision {
	s := search{terms: b.terms}
	s.scan(&b.policy.connect, 0, func(*rule) (string, bool) { return "", true })
	return b.decide(s.enforced, s.all)
}

// Publish decides whether the client may publish m, or leave it as its will.
func (b *Binding) Publish(m Message) Decision { return b.PublishWithin(m, nil) }

// PublishWithin is [Binding.Publish] with a limit on the work of payload tests.
// If a is exceeded afterwards, the Decision means nothing.
func (b *Binding) PublishWithin(m Message, a *Allowance) Decision {
	if !b.policy.heedsMessages {
		return Decision{Allowed: true, Rule: DefaultRule}
	}
	s := search{terms: b.terms}
	s.run(&b.policy.publish, m.Topic, &b.values, func(r *rule) (string, bool) { return m.meets(r, a) })
	d := b.decide(s.enforced, s.all)
	b.limitTopic(&d, m.Topic)
	b.consultACL(&d, m.Topic, aclWrite)
	return d
}

// Subscribe decides whether the client may subscribe to filter, looking through
// any $share/group/ before it. A filter that is only partly denied is granted,
// and [Binding.Receive] withholds that part.
func (b *Binding) Subscribe(filter []byte, qos packet.QoS) Decision {
	inner := filter
	if _, rest, shared := packet.SplitShared(filter); shared {
		inner = rest
	}
	x, s := &b.policy.subscribe, search{terms: b.terms}
	asked := func(r *rule) (string, bool) { return "", r.qos&only(qos) != 0 }
	s.run(x, inner, &b.values, asked)
	for _, written := range [...][]byte{filter, inner} {
		if sh := x.asWritten[string(written)]; sh != nil {
			s.scan(sh, 0, asked)
		}
	}
	d := b.decide(s.enforced, s.all)
	b.limitTopic(&d, inner)
	return d
}

// Receive decides whether m may be delivered to the client.
//
// Rules on Subscribe count too. If the first of them to match the topic denies
// it, that withholds the message unless a rule on Receive matches earlier. If
// it allows the topic, that takes the place of the default.
func (b *Binding) Receive(m Message) Decision { return b.ReceiveWithin(m, nil) }

// ReceiveWithin is [Binding.Receive] with a limit on the work of payload tests.
// If a is exceeded afterwards, the Decision means nothing.
func (b *Binding) ReceiveWithin(m Message, a *Allowance) Decision {
	if !b.policy.heedsMessages {
		return Decision{Allowed: true, Rule: DefaultRule}
	}
	direct, subscribed := search{terms: b.terms}, search{terms: b.terms}
	direct.run(&b.policy.receive, m.Topic, &b.values, func(r *rule) (string, bool) { return m.meets(r, a) })
	subscribed.run(&b.policy.subscribed, m.Topic, &b.values, m.couldFollow)
	d := b.decide(onDelivery(direct.enforced, subscribed.enforced), onDelivery(direct.all, subscribed.all))
	if d.Observed != "" && !b.policy.config.Observe {
		d.Observed = firstObserved(onDelivery(direct.all, subscribed.all), subscribed.all, direct.all)
	}
	b.consultACL(&d, m.Topic, aclRead)
	return d
}

func onDelivery(direct, subscribed hit) hit {
	if direct.rule == nil || (subscribed.before(direct.rule) && subscribed.rule.Action == Deny) {
		return subscribed
	}
	return direct
}

// firstObserved names the rule in observe that makes the difference. It need
// not be the one that would decide: it may only clear the way for that one.
func firstObserved(hits ...hit) string {
	for _, h := range hits {
		if h.rule != nil && h.rule.Observe {
			return h.rule.Name
		}
	}
	return ""
}

// meets holds m to a rule's conditions on messages.
func (m *Message) meets(r *rule, a *Allowance) (reason string, matches bool) {
	size := len(m.Payload)
	switch {
	case r.qos&only(m.QoS) == 0:
		return "", false
	case r.anyMessage:
		return "", true
	case r.Retain != nil && *r.Retain != m.Retain,
		size < r.MinPayloadSize,
		r.MaxPayloadSize != nil && size > *r.MaxPayloadSize:
		return "", false
	case r.UnlessPayload == nil:
		return "", true
	}
	if err := r.testPayload(m.Payload, a); err != nil {
		return err.Error(), true
	}
	return "", false
}

// couldFollow holds a delivery to a rule on subscriptions. The subscription
// behind it has at least its QoS (MQTT-3.8.4-8), and which one is not known: a
// rule allows if it matches any of those, and denies if it matches all.
func (m *Message) couldFollow(r *rule) (reason string, matches bool) {
	possible := everyQoS &^ (only(m.QoS) - 1)
	if r.Action == Allow {
		return "", r.qos&possible != 0
	}
	return "the client may not subscribe to this topic", r.qos&possible == possible
}

func (b *Binding) decide(enforced, all hit) Decision {
	c := &b.policy.config
	d := enforced.decision(c.DefaultDeny && !c.Observe)
	if enforced.rule == all.rule && !c.Observe {
		return d
	}
	if would := all.decision(c.DefaultDeny); would.Allowed != d.Allowed {
		d.Observed = would.Rule
		if d.Allowed {
			d.Reason = would.Reason
		}
	}
	return d
}

func (h hit) decision(defaultDeny bool) Decision {
	switch {
	case h.rule == nil && defaultDeny:
		return Decision{Rule: DefaultRule, Reason: "no rule allows it"}
	case h.rule == nil:
		return Decision{Allowed: true, Rule: DefaultRule}
	case h.rule.Action == Allow:
		return Decision{Allowed: true, Rule: h.rule.Name}
	case h.reason != "":
		return Decision{Rule: h.rule.Name, Reason: h.reason}
	}
	return Decision{Rule: h.rule.Name, Reason: "a rule denies it"}
}

// veto overturns what the rules allowed.
func (b *Binding) veto(d *Decision, name, reason string) {
	switch {
	case !d.Allowed:
		d.Observed = "" // an allowing rule in observe would have changed nothing
	case !b.policy.config.Observe:
		*d = Decision{Rule: name, Reason: reason}
	case d.Observed == "":
		d.Observed, d.Reason = name, reason
	}
}

func (b *Binding) limitTopic(d *Decision, topic []byte) {
	switch c := &b.policy.config; {
	case c.MaxTopicLength > 0 && len(topic) > c.MaxTopicLength:
		b.veto(d, TopicLimitRule, "the topic is too long")
	case c.MaxTopicDepth > 0 && bytes.Count(topic, []byte("/")) >= c.MaxTopicDepth:
		b.veto(d, TopicLimitRule, "the topic has too many levels")
	}
}

func (b *Binding) consultACL(d *Decision, topic []byte, wanted aclAccess) {
	if acl := b.policy.config.ACL; acl != nil {
		if reason := acl.refusal(b.acl, &b.values, topic, wanted); reason != "" {
			b.veto(d, ACLRule, reason)
		}
	}
}
