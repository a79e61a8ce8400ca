package rules

import (
	"cmp"
	"slices"
)

// settings are what rules set for a client, beside what they decide.
type settings struct {
	hold   Hold
	limits Limits
}

func (r *Rule) hasSettings() bool { return r.Hold != (Hold{}) || r.Limits != (Limits{}) || r.OneOwner }

// or fills the fields that s leaves unset from r.
func (s settings) or(r *rule) settings {
	return settings{
		hold: Hold{
			Mode:        cmp.Or(s.hold.Mode, r.Hold.Mode),
			MaxMessages: cmp.Or(s.hold.MaxMessages, r.Hold.MaxMessages),
			MaxBytes:    cmp.Or(s.hold.MaxBytes, r.Hold.MaxBytes),
			MaxAge:      cmp.Or(s.hold.MaxAge, r.Hold.MaxAge),
			Expiry:      cmp.Or(s.hold.Expiry, r.Hold.Expiry),
		},
		limits: s.limits.or(r.Limits),
	}
}

func (l Limits) or(other Limits) Limits {
	return Limits{
		MessagesPerSecond: cmp.Or(l.MessagesPerSecond, other.MessagesPerSecond),
		BytesPerSecond:    cmp.Or(l.BytesPerSecond, other.BytesPerSecond),
		MaxSubscriptions:  cmp.Or(l.MaxSubscriptions, other.MaxSubscriptions),
	}
}

func (b *Binding) settings() (s settings, observed []string) {
	for _, r := range b.policy.settings.matching(b.terms) {
		if with := s.or(r); !r.Observe {
			s = with
		} else if with != s {
			observed = append(observed, r.Name)
		}
	}
	return s, observed
}

// Hold gives the session settings that rules override for the client.
func (b *Binding) Hold() Hold {
	s, _ := b.settings()
	return s.hold
}

// SameOwner reports whether one rule with OneOwner matches both clients, so that
// either user name may resume the other's session. It does not compare certificates.
func (p *Policy) SameOwner(a, b Client) bool {
	ofA := p.settings.matching(p.For(a).terms)
	return slices.ContainsFunc(p.settings.matching(p.For(b).terms), func(r *rule) bool {
		return r.OneOwner && !r.Observe && slices.Contains(ofA, r)
	})
}

// Limits gives the client's allowances. A zero field is no limit.
func (b *Binding) Limits() Limits {
	s, _ := b.settings()
	l := s.limits.or(b.policy.config.Limits)
	return Limits{max(l.MessagesPerSecond, 0), max(l.BytesPerSecond, 0), max(l.MaxSubscriptions, 0)}
}

// ObservedSettings names the rules in observe that would have set the client's
// Hold or Limits.
func (b *Binding) ObservedSettings() []string {
	_, observed := b.settings()
	return observed
}
