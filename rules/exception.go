package rules

import (
	"slices"
	"time"
)

type checkFrom struct {
	check      string
	fromBroker bool
}

type exception struct {
	*Exception
	clients selector
}

func (p *Policy) compileExceptions() {
	p.exceptions = map[checkFrom][]exception{}
	for i := range p.config.Exceptions {
		e := &p.config.Exceptions[i]
		compiled := exception{e, p.vocabulary.selector(e.Clients)}
		for _, check := range e.Checks {
			key := checkFrom{check, e.FromBroker}
			p.exceptions[key] = append(p.exceptions[key], compiled)
		}
	}
}

// Exception finds the first exception that, at the given time, softens a check
// on the frames of the client or of its broker. Asking at each violation makes
// an end date bind live connections.
func (b *Binding) Exception(check string, fromBroker bool, now time.Time) (Exception, bool) {
	for _, e := range b.policy.exceptions[checkFrom{check, fromBroker}] {
		if (e.Until.IsZero() || now.Before(e.Until)) && e.clients.matches(b.terms) {
			return *e.Exception, true
		}
	}
	return Exception{}, false
}

// echoed lists the checks on what a broker copies from a publisher to a subscriber: the topic and
// the message's properties. It makes the rest anew, such as flags, lengths, QoS, packet identifier
// and alias, so a fault there is its own. Checks that only log need no entry.
var echoed = []string{
	"string.utf8", "string.nul", "topic.empty", "topic.wildcard", "property.misplaced", "property.repeated", "property.value",
}

// ExceptsEcho reports whether a PUBLISH from the broker may fail a check because the client has an
// exception for it, and so may be sent the kind of message that it publishes.
func (b *Binding) ExceptsEcho(check string, now time.Time) bool {
	_, excepted := b.Exception(check, false, now)
	return excepted && slices.Contains(echoed, check)
}
