package config

import (
	"cmp"

	"github.com/mqttwall/mqttwall/internal/gate/payload"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Rule allows or denies what it matches, or changes settings for a group of clients. The
// first rule that matches wins.
type Rule struct {
	// Name stands for the rule in the audit log. The default is its place, such as `rule[3]`.
	Name string `toml:"name"`
	// Action is what happens on a match. A rule that only changes settings needs none.
	Action string `toml:"action" oneof:"allow,deny"`
	// On lists the operations that the rule judges.
	On []string `toml:"on" oneof:"connect,publish,subscribe,receive"`
	// Mode is `observe` to only audit what the rule would have done.
	Mode string `toml:"mode" default:"enforce" oneof:"enforce,observe"`

	Group

	// Topics lists the topic filters that the rule matches. They may hold `{client_id}`,
	// `{username}`, `{cert_cn}` and `{claim.NAME}`.
	Topics []string `toml:"topics"`
	// Filters lists subscription filters to deny as written, such as `#`.
	Filters []string `toml:"filters"`
	// QoS matches the QoS of a message, or the one that a subscription asks for.
	QoS []packet.QoS `toml:"qos" max:"2"`
	// Retain matches the retain flag of a message.
	Retain *bool `toml:"retain"`
	// MinPayloadSize matches payloads of at least this size.
	MinPayloadSize Size `toml:"min_payload_size"`
	// MaxPayloadSize matches payloads of at most this size.
	MaxPayloadSize *Size `toml:"max_payload_size"`
	// UnlessPayload makes a deny rule match only payloads that are not of this form.
	UnlessPayload string `toml:"unless_payload" oneof:"utf8,json"`
	// UnlessSchema makes a deny rule match only payloads that do not fit this JSON Schema file.
	UnlessSchema Path `toml:"unless_schema"`

	// Hold replaces `hold` of [sessions] for the rule's clients.
	Hold string `toml:"hold" oneof:"persistent,all,none"`
	// MaxMessages replaces `max_messages` of [sessions] for the rule's clients.
	MaxMessages int `toml:"max_messages" min:"1"`
	// MaxBytes replaces `max_bytes` of [sessions] for the rule's clients.
	MaxBytes Size `toml:"max_bytes" min:"1B"`
	// MaxAge replaces `max_age` of [sessions] for the rule's clients.
	MaxAge Duration `toml:"max_age" min:"1ms"`
	// Expiry replaces `expiry` of [sessions] for the rule's clients.
	Expiry Duration `toml:"expiry" min:"1s"`
	// OtherIdentity is `resume` to let a held session go on under another user name, if this rule
	// matches the client under both names and its certificate is the same. The rule needs `usernames`.
	OtherIdentity string `toml:"other_identity" oneof:"resume"`

	// MessagesPerSecond replaces that of [policy] for the rule's clients; 0 lifts it.
	MessagesPerSecond *int64 `toml:"messages_per_second"`
	// BytesPerSecond replaces that of [policy] for the rule's clients; 0 lifts it.
	BytesPerSecond *Size `toml:"bytes_per_second"`
	// MaxSubscriptions replaces that of [policy] for the rule's clients; 0 lifts it.
	MaxSubscriptions *int64 `toml:"max_subscriptions"`
}

var (
	ruleActions    = map[string]rules.Action{"allow": rules.Allow, "deny": rules.Deny}
	ruleOperations = map[string]rules.Operation{
		"connect": rules.Connect, "publish": rules.Publish, "subscribe": rules.Subscribe, "receive": rules.Receive,
	}
	payloadForms = map[string]payload.Test{"utf8": payload.UTF8, "json": payload.JSON}
)

func (r *Rule) check(p problems) {
	r.Name = cmp.Or(r.Name, p.Path)
	r.checkNames(p)
	if r.UnlessPayload != "" && r.UnlessSchema != "" {
		p.Errorf("unless_payload", "leave it out, as unless_schema already demands JSON")
	}
}

func (r *Rule) build(p problems, schemas map[Path]*payload.Schema) rules.Rule {
	built := rules.Rule{
		Name: r.Name, Action: ruleActions[r.Action], Observe: r.Mode == "observe", Clients: r.Group.build(),
		Topics: r.Topics, Filters: r.Filters, QoS: r.QoS, Retain: r.Retain,
		MinPayloadSize: r.MinPayloadSize.Int(),
		Hold: rules.Hold{
			Mode: rules.HoldMode(r.Hold), MaxMessages: r.MaxMessages, MaxBytes: int64(r.MaxBytes),
			MaxAge: r.MaxAge.Std(), Expiry: r.Expiry.Std(),
		},
		OneOwner: r.OtherIdentity == "resume",
		Limits: rules.Limits{
			MessagesPerSecond: ruleLimit(r.MessagesPerSecond),
			BytesPerSecond:    ruleLimit(r.BytesPerSecond),
			MaxSubscriptions:  ruleLimit(r.MaxSubscriptions),
		},
	}
	if test := r.payloadTest(p, schemas); test != nil {
		built.UnlessPayload, built.UnlessPayloadWithin = test.Check, test
	}
	for _, operation := range r.On {
		built.On |= ruleOperations[operation]
	}
	if r.MaxPayloadSize != nil {
		built.MaxPayloadSize = new(r.MaxPayloadSize.Int())
	}
	return built
}

func ruleLimit[N ~int64](given *N) int64 {
	if given == nil {
		return 0
	}
	return cmp.Or(int64(*given), rules.Unlimited)
}

// payloadTest compiles each schema file once, however many rules name it.
func (r *Rule) payloadTest(p problems, schemas map[Path]*payload.Schema) payload.Test {
	if r.UnlessSchema == "" {
		return payloadForms[r.UnlessPayload]
	}
	if schemas[r.UnlessSchema] == nil {
		schema, err := payload.LoadSchema(string(r.UnlessSchema))
		if err != nil {
			p.Errorf("unless_schema", "%v", err)
			return payload.JSON
		}
		schemas[r.UnlessSchema] = schema
	}
	return schemas[r.UnlessSchema].Test
}
