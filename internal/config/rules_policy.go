package config

import (
	"errors"
	"os"

	"github.com/mqttwall/mqttwall/internal/gate/guard"
	"github.com/mqttwall/mqttwall/internal/gate/payload"
	"github.com/mqttwall/mqttwall/rules"
)

// Policy holds what applies beside the rules. A limit of 0 is none.
type Policy struct {
	// Default is the action when no rule matches.
	Default string `toml:"default" default:"allow" oneof:"allow,deny"`
	// Mode is `observe` to only audit what the rules, the default, the ACL file and the
	// topic limits would have done.
	Mode string `toml:"mode" default:"enforce" oneof:"enforce,observe"`
	// ACLFile is a mosquitto `acl_file`. Both it and the rules must allow a message.
	ACLFile Path `toml:"acl_file"`
	// DeniedPublish is what a 3.x client gets for a denied PUBLISH, as its protocol has no
	// refusal: `drop` acknowledges and drops the message, `close` ends the connection.
	DeniedPublish string `toml:"denied_publish" default:"drop" oneof:"drop,close"`
	// Learn keeps a summary of the accepted traffic in `data_dir`, from which
	// `mqttwall rules learn` writes rules.
	Learn bool `toml:"learn"`

	// MessagesPerSecond limits what one client may publish.
	MessagesPerSecond int64 `toml:"messages_per_second"`
	// BytesPerSecond limits what one client may send.
	BytesPerSecond Size `toml:"bytes_per_second"`
	// OverRate is what happens to a client over either rate: `slow` leaves it unread until it
	// is within the rate, `close` ends its connection.
	OverRate string `toml:"over_rate" default:"slow" oneof:"slow,close"`
	// MaxSubscriptions limits one client's distinct filters.
	MaxSubscriptions int64 `toml:"max_subscriptions"`
	// MaxTopicLength limits the bytes in a topic or filter that a client sends.
	MaxTopicLength int `toml:"max_topic_length"`
	// MaxTopicDepth limits the levels in a topic or filter that a client sends.
	MaxTopicDepth int `toml:"max_topic_depth"`

	// MaxConnectionsPerAddress limits the connections of one IPv4 address or IPv6 /64.
	MaxConnectionsPerAddress int `toml:"max_connections_per_address"`
	// ConnectsPerMinute limits the new connections of one IPv4 address or IPv6 /64.
	ConnectsPerMinute int `toml:"connects_per_minute"`
	// ExemptNetworks are free of the two limits per address, and of bans.
	ExemptNetworks []Network `toml:"exempt_networks"`

	compiled *rules.Policy
}

// Compiled returns the rules, the exceptions, the ACL file and this table as one policy.
func (s *Policy) Compiled() *rules.Policy { return s.compiled }

// ClosesOnDeniedPublish reports whether a denied PUBLISH ends a 3.x connection.
func (s *Policy) ClosesOnDeniedPublish() bool { return s.DeniedPublish == "close" }

// ClosesOverRate reports whether a client over its rate is closed instead of slowed.
func (s *Policy) ClosesOverRate() bool { return s.OverRate == "close" }

// AddressLimits returns the limits per address.
func (s *Policy) AddressLimits() guard.AddressLimits {
	return guard.AddressLimits{
		MaxConnections: s.MaxConnectionsPerAddress, ConnectsPerMinute: s.ConnectsPerMinute, Exempt: Prefixes(s.ExemptNetworks),
	}
}

func (s *Policy) check(p problems) {
	c := rules.Config{
		DefaultDeny: s.Default == "deny", Observe: s.Mode == "observe", ACL: s.readACL(p),
		Limits: rules.Limits{
			MessagesPerSecond: s.MessagesPerSecond, BytesPerSecond: int64(s.BytesPerSecond), MaxSubscriptions: s.MaxSubscriptions,
		},
		MaxTopicLength: s.MaxTopicLength, MaxTopicDepth: s.MaxTopicDepth,
	}
	places := map[string]problems{rules.DefaultRule: p.in("default")}
	schemas := map[Path]*payload.Schema{}
	for i := range p.config.Rules {
		at := p.root().in("rule").item(i)
		rule := p.config.Rules[i].build(at, schemas)
		if !at.compiles(rules.Config{Rules: []rules.Rule{rule}}) {
			continue
		}
		if first, taken := places[rule.Name]; taken {
			at.Errorf("name", "%q is the name of %s too", rule.Name, first.Path)
			continue
		}
		places[rule.Name], c.Rules = at, append(c.Rules, rule)
	}
	for i := range p.config.Exceptions {
		at := p.root().in("exception").item(i)
		if e := p.config.Exceptions[i].build(at); at.compiles(rules.Config{Exceptions: []rules.Exception{e}}) {
			c.Exceptions = append(c.Exceptions, e)
		}
	}
	var err error
	if s.compiled, err = rules.New(c); err != nil {
		p.Errorf("", "%v", err)
		return
	}
	if len(c.Rules) == len(p.config.Rules) {
		for _, w := range s.compiled.Warnings() {
			places[w.Rule].Warnf("", "%s", w.Message)
		}
	}
}

// compiles tries one table by itself, so that its mistakes are reported at its own line.
// One with a value that could not be read is not tried, as that would be reported twice.
func (p problems) compiles(c rules.Config) bool {
	if p.HoldsRefused() {
		return false
	}
	_, err := rules.New(c)
	for _, mistake := range joinedErrors(err) {
		if cause := errors.Unwrap(mistake); cause != nil {
			mistake = cause // without the table's name
		}
		p.Errorf("", "%v", mistake)
	}
	return err == nil
}

func (s *Policy) readACL(p problems) *rules.ACL {
	if s.ACLFile == "" {
		return nil
	}
	text, err := os.ReadFile(string(s.ACLFile))
	if err != nil {
		p.Errorf("acl_file", "%v", err)
		return nil
	}
	acl, err := rules.ParseACL(text)
	for _, mistake := range joinedErrors(err) {
		p.Errorf("acl_file", "%s, %v", s.ACLFile, mistake)
	}
	return acl
}

// joinedErrors undoes errors.Join.
func joinedErrors(err error) []error {
	var joined interface{ Unwrap() []error }
	if errors.As(err, &joined) {
		return joined.Unwrap()
	}
	return nil
}
