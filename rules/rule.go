package rules

import (
	"net/netip"
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// Config is what a [Policy] is made from. The zero value allows everything.
type Config struct {
	Rules       []Rule
	DefaultDeny bool // refuse what no rule matches
	ACL         *ACL // if set, it must allow a message as well
	Observe     bool // run every rule, the default, the ACL and the topic limits in observe
	Exceptions  []Exception

	Limits         Limits // for clients whose rules set none
	MaxTopicLength int    // bytes in a published topic or a filter; 0 for no limit
	MaxTopicDepth  int    // levels in a published topic or a filter; 0 for no limit
}

// Action is what a rule does with what it matches.
type Action uint8

// A rule with neither action only sets Hold, Limits or OneOwner.
const (
	Allow Action = iota + 1
	Deny
)

// Operation is something that a client does. Operations combine with |.
type Operation uint8

// The operations.
const (
	Connect Operation = 1 << iota
	Publish
	Subscribe
	Receive
)

// Rule matches when all its conditions do, and a list matches when any of its
// entries does. A nil list sets no condition. An empty one is a mistake, as it
// is unclear whether it means everything or nothing.
//
// Not every operation has every condition: a CONNECT has no topic, and a
// subscription no payload. An Allow rule ignores a condition for the
// operations that lack it, and a Deny rule must not name those.
type Rule struct {
	Name    string
	Action  Action
	On      Operation
	Observe bool // only report what the rule would have done
	Clients Group

	// Topics are MQTT filters, which may hold {client_id}, {username}, {cert_cn}
	// and {claim.NAME}. A leading wildcard matches topics that begin with $ in a Deny
	// rule, but not in an Allow rule. A subscription matches only if one entry
	// covers its whole filter.
	Topics []string
	// Filters are subscription filters that a Deny rule refuses as written.
	Filters []string

	QoS            []packet.QoS
	Retain         *bool
	MinPayloadSize int
	MaxPayloadSize *int
	// UnlessPayload makes a Deny rule match only the payloads for which it
	// returns an error. The error's text becomes the decision's Reason.
	UnlessPayload func(payload []byte) error
	// UnlessPayloadWithin is the same test for decisions that have an Allowance.
	// It spends from that as it works, and stops once it is exceeded. Without
	// it, UnlessPayload exceeds every Allowance.
	UnlessPayloadWithin func(payload []byte, a *Allowance) error

	// Hold and Limits apply to all of Clients, whatever the other conditions.
	// Each of their fields comes from the first rule that sets it.
	Hold   Hold
	Limits Limits
	// OneOwner has the user names of Clients count as one owner of a held session; see [Policy.SameOwner].
	OneOwner bool
}

// Group selects clients. The zero value selects all.
//
// In a name, * stands for any text, \* for a star and \\ for a backslash. A
// client without a user name matches only the user name "", and one without a
// certificate matches no certificate name or subject.
type Group struct {
	Listeners    []string
	Upstreams    []string
	Networks     []netip.Prefix
	ClientIDs    []string
	Usernames    []string
	CertNames    []string // the common name or any SAN
	CertSubjects []string
	Versions     []packet.Version
	// Claims has patterns by the name of a claim. Each claim must have a value that one of them matches.
	Claims map[string][]string
}

// HoldMode says which of a group's sessions the proxy keeps itself.
type HoldMode string

// The modes. The empty one leaves the choice to the proxy's own setting.
const (
	HoldPersistent HoldMode = "persistent"
	HoldAll        HoldMode = "all"
	HoldNone       HoldMode = "none"
)

// Hold overrides the proxy's session settings. A zero field overrides nothing.
type Hold struct {
	Mode        HoldMode
	MaxMessages int
	MaxBytes    int64
	MaxAge      time.Duration
	Expiry      time.Duration
}

// Limits are one client's allowances, which the caller counts against. Zero is
// no limit, except in a [Rule], where it sets nothing and [Unlimited] lifts one.
type Limits struct {
	MessagesPerSecond int64
	BytesPerSecond    int64
	MaxSubscriptions  int64
}

// Unlimited in a rule's Limits lifts a limit that would otherwise apply.
const Unlimited = -1

// Exception softens protocol checks for a group of clients or their broker.
type Exception struct {
	Name       string
	Checks     []string // by their stable names
	Clients    Group
	FromBroker bool      // it covers the broker's frames instead of the client's
	Repair     bool      // mend the frame instead of passing it on as it is
	Until      time.Time // the first instant at which it no longer holds; zero for none
}

// Decision is the answer to one question.
type Decision struct {
	Allowed bool
	// Rule is the name of the rule that decided: one of the caller's, or
	// DefaultRule, ACLRule or TopicLimitRule.
	Rule string
	// Observed is set if a rule in observe would have decided the other way,
	// and names that rule.
	Observed string
	// Reason says, for a person, why it was or would have been refused.
	Reason string
}

// The names of deciders that are not among the caller's rules.
const (
	DefaultRule    = "default"
	ACLRule        = "acl_file"
	TopicLimitRule = "topic_limit"
)
