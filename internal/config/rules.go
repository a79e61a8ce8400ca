package config

// Rule allows or denies what it matches. The first rule that matches wins.
type Rule struct {
	// Name stands for the rule in the audit log.
	Name string `toml:"name"`
	// Action is what happens on a match.
	Action string `toml:"action" oneof:"allow,deny"`
	// On lists the operations that the rule judges.
	On []string `toml:"on" oneof:"connect,publish,subscribe,receive"`
	// Topics lists the topic filters that the rule matches.
	Topics []string `toml:"topics"`
}

// Policy holds what applies beside the rules.
type Policy struct {
	// Default is the action when no rule matches.
	Default string `toml:"default" default:"allow" oneof:"allow,deny"`
}
