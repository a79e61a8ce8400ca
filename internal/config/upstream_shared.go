package config

import (
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/mqttwall/mqttwall/internal/session/subscription"
)

// maxSharedTopics keeps it cheap to compare each filter and each message with all of them.
const maxSharedTopics = 256

func (u *Upstream) shares() bool { return u.Links == "shared" }

func (u *Upstream) checkSharedLink(p problems) {
	if !u.shares() {
		if p.IsSet("shared_topics") {
			p.Warnf("shared_topics", `has no effect without links = "shared"`)
		}
		return
	}
	u.checkSharedTopics(p)
	cfg := p.config
	applies := func(r Rule) bool { return len(r.Upstreams) == 0 || slices.Contains(r.Upstreams, u.Name) }
	if cfg.Sessions.Hold == "none" {
		p.Errorf("links", `a shared link holds every client, so it cannot be combined with hold = "none" under [sessions]`)
	} else if i := slices.IndexFunc(cfg.Rules, func(r Rule) bool { return r.Hold == "none" && applies(r) }); i >= 0 {
		p.Errorf("links", `a shared link holds every client, so it cannot be combined with hold = "none" in rule[%d]; limit that rule with upstreams`, i+1)
	}
	guards := func(r Rule) bool {
		return r.Action == "deny" && r.Mode != "observe" && applies(r) && (len(r.On) == 0 || slices.ContainsFunc(r.On, func(on string) bool { return on != "connect" }))
	}
	switch written := p.root().in("policy").IsSet("default"); {
	case written && cfg.Policy.Default == "allow":
	case cfg.Policy.Mode == "observe":
		p.Errorf("links", `the broker's ACL sees only a shared link's login, so with mode = "observe" under [policy] every device may do all that the link may; `+
			`enforce the policy, or write default = "allow" there`)
	case !written && cfg.Policy.ACLFile == "" && !slices.ContainsFunc(cfg.Rules, guards):
		p.Errorf("links", `the broker's ACL sees only a shared link's login, and nothing here says what a device may do; `+
			`add rules that deny and are enforced, or acl_file, or write default = "allow" under [policy]`)
	}
}

func (u *Upstream) checkSharedTopics(p problems) {
	const key = "shared_topics"
	switch {
	case len(u.SharedTopics) == 0:
		p.Errorf(key, `must be set with links = "shared": list the filters that cover what devices subscribe to, such as ["cmd/#"]`)
		return
	case len(u.SharedTopics) > maxSharedTopics:
		p.Errorf(key, "has %d filters, and the most is %d; use wildcards", len(u.SharedTopics), maxSharedTopics)
		return
	}
	for i, topic := range u.SharedTopics {
		overlapping := slices.IndexFunc(u.SharedTopics[:i], func(other string) bool { return subscription.Overlap([]byte(other), []byte(topic)) })
		switch {
		case strings.HasPrefix(topic, "$share/"):
			p.Errorf(key, "%q is a shared subscription; list its topics, and mqttwall shares them out itself", topic)
		case !isFilter(topic):
			p.Errorf(key, "%q is not a topic filter: it must be text, + must be a whole level, and # the whole last level", topic)
		case overlapping >= 0:
			p.Errorf(key, "%q and %q overlap, so some brokers would send a message twice; keep only the wider one, or narrow them", u.SharedTopics[overlapping], topic)
		}
	}
}

func isFilter(filter string) bool {
	return subscription.WellFormed([]byte(filter)) && len(filter) <= math.MaxUint16 && !strings.ContainsFunc(filter, unicode.IsControl)
}
