package rules

import (
	"errors"
	"slices"
)

// Policy is a compiled [Config].
type Policy struct {
	config     Config
	vocabulary *vocabulary
	rules      []*rule

	connect, settings           shelf
	publish, subscribe, receive index
	// subscribed holds the rules on Subscribe that reach on to deliveries.
	subscribed index
	exceptions map[checkFrom][]exception

	judged, testsPayloads, heedsPayloads Operation
	// heedsMessages is false if nothing can refuse, observe or even match a message.
	heedsMessages bool
	plain         *Binding // shared by all clients if nothing tells them apart
}

// New compiles c, whose slices must not change afterwards. Its error joins one
// error for each mistake.
func New(c Config) (*Policy, error) {
	if err := errors.Join(c.mistakes()...); err != nil {
		return nil, err
	}
	p := &Policy{config: c, vocabulary: newVocabulary()}
	for i, r := range c.Rules {
		r.Observe = r.Observe || c.Observe
		p.rules = append(p.rules, newRule(r, i, p.vocabulary))
	}
	p.compileExceptions()

	uses := make([]int, len(p.vocabulary.implied))
	for _, r := range p.rules {
		for _, t := range slices.Concat(r.clients...) {
			uses[t]++
		}
	}
	for _, r := range p.rules {
		r.filedBy, r.others = r.clients.split(uses)
		p.file(r)
	}
	p.judged = p.refusable()
	p.heedsMessages = p.publish.used || p.receive.used || p.subscribed.used ||
		c.DefaultDeny || c.ACL != nil || c.MaxTopicLength > 0 || c.MaxTopicDepth > 0
	if len(c.Rules) == 0 && len(c.Exceptions) == 0 && c.ACL == nil {
		p.plain = &Binding{policy: p}
	}
	return p, nil
}

func (p *Policy) file(r *rule) {
	if r.UnlessPayload != nil {
		p.testsPayloads |= r.On
	}
	if r.UnlessPayload != nil || r.MinPayloadSize > 0 || r.MaxPayloadSize != nil {
		p.heedsPayloads |= r.On
	}
	if r.hasSettings() {
		p.settings.add(r)
	}
	if r.On&Connect != 0 {
		p.connect.add(r)
	}
	if r.On&Publish != 0 {
		p.publish.add(r)
	}
	if r.On&Subscribe != 0 {
		p.subscribe.add(r)
	}
	if r.On&Receive != 0 {
		p.receive.add(r)
	} else if r.On&Subscribe != 0 && r.Filters == nil {
		p.subscribed.add(r)
	}
}

// refusable gives the operations that something in p can refuse.
func (p *Policy) refusable() Operation {
	var ops Operation
	c := &p.config
	if c.Observe {
		return 0
	}
	if c.DefaultDeny {
		ops |= Connect | Publish | Subscribe | Receive
	}
	if c.ACL != nil {
		ops |= Publish | Receive
	}
	if c.MaxTopicLength > 0 || c.MaxTopicDepth > 0 {
		ops |= Publish | Subscribe
	}
	for _, r := range p.rules {
		if r.Action != Deny || r.Observe {
			continue
		}
		ops |= r.On
		if r.On&Subscribe != 0 && r.Filters == nil {
			ops |= Receive
		}
	}
	return ops
}

// Judges reports whether the policy can refuse any of ops. If it can, a packet
// of that kind that cannot be read must not be passed on.
func (p *Policy) Judges(ops Operation) bool { return p.judged&ops != 0 }

// For binds the policy to a client. The size of the result does not depend on
// the number of rules.
func (p *Policy) For(c Client) *Binding {
	if p.plain != nil {
		return p.plain
	}
	b := &Binding{policy: p, terms: p.vocabulary.satisfiedBy(c), values: newValues(c)}
	if p.config.ACL != nil {
		b.acl = p.config.ACL.bind(c)
	}
	return b
}
