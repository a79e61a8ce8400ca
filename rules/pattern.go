package rules

import (
	"errors"
	"strings"
)

// variable is a value of the client's that a topic pattern can hold.
type variable uint8

const (
	varClientID variable = iota
	varUsername
	varCertCN
	varClaim
	variables
)

// reference is a variable in a pattern.
type reference struct {
	variable
	claim string // its name, for varClaim
}

// values are a client's values for the variables. One that must not be put
// into a pattern is empty, and a level that needs it matches nothing.
type values struct {
	// of[varClaim] is set only for an imagined client, and then begins the value of every claim.
	of     [variables]string
	claims map[string][]string
}

func newValues(c Client) values {
	v := values{of: [variables]string{varClientID: c.ID, varUsername: c.Username}, claims: c.claims()}
	if c.Cert != nil {
		v.of[varCertCN] = c.Cert.CommonName
	}
	for i := range v.of {
		if hasWildcard(v.of[i]) {
			v.of[i] = ""
		}
	}
	return v
}

func (v *values) get(r reference) string {
	if r.variable != varClaim {
		return v.of[r.variable]
	}
	if v.of[varClaim] != "" {
		return v.of[varClaim] + r.claim
	}
	if claim := v.claims[r.claim]; len(claim) == 1 && !hasWildcard(claim[0]) {
		return claim[0]
	}
	return ""
}

// placeholders are how the variables are spelled in one kind of pattern. That of
// varClaim is followed by a name and a closing brace.
type placeholders [variables]string

var (
	rulePlaceholders = placeholders{varClientID: "{client_id}", varUsername: "{username}", varCertCN: "{cert_cn}", varClaim: "{claim."}
	aclPlaceholders  = placeholders{varClientID: "%c", varUsername: "%u"}
	noPlaceholders   = placeholders{}
)

// template is a topic level that holds variables. Its text has one more
// element than its vars, and the two alternate.
type template struct {
	text []string
	vars []reference
}

func (p *placeholders) parse(level string) template {
	var t template
	start := 0
	for i := 0; i < len(level); i++ {
		if r, rest, found := p.cut(level[i:]); found {
			t.text, t.vars = append(t.text, level[start:i]), append(t.vars, r)
			start = len(level) - len(rest)
			i = start - 1
		}
	}
	t.text = append(t.text, level[start:])
	return t
}

// cut takes a placeholder off the start of text.
func (p *placeholders) cut(text string) (r reference, rest string, found bool) {
	for r.variable = range variables {
		if rest, found = strings.CutPrefix(text, p[r.variable]); !found || p[r.variable] == "" {
			continue
		}
		if r.variable == varClaim {
			r.claim, rest, found = strings.Cut(rest, "}")
			return r, rest, found && r.claim != ""
		}
		return r, rest, true
	}
	return r, text, false
}

// span gives the length of the filled-in template if topic begins with it and
// a level ends there, and otherwise -1. A value is compared as plain text, so
// one that holds a slash spans several levels.
func (t *template) span(topic []byte, v *values) int {
	rest := topic
	for i, text := range t.text {
		value := ""
		if i < len(t.vars) {
			if value = v.get(t.vars[i]); value == "" {
				return -1
			}
		}
		if !hasPrefix(rest, text) || !hasPrefix(rest[len(text):], value) {
			return -1
		}
		rest = rest[len(text)+len(value):]
	}
	if len(rest) > 0 && rest[0] != '/' {
		return -1
	}
	return len(topic) - len(rest)
}

func hasWildcard(s string) bool { return strings.ContainsAny(s, "+#") }

func hasPrefix(b []byte, prefix string) bool {
	return len(b) >= len(prefix) && string(b[:len(prefix)]) == prefix
}

// maxPatternDepth bounds the recursion of a walk. It is mosquitto's limit too.
const maxPatternDepth = 201

// checkFilter holds a pattern to the syntax of a topic filter (MQTT 4.7.1).
func checkFilter(filter string) error {
	levels := strings.Split(filter, "/")
	switch {
	case filter == "":
		return errors.New("it is empty")
	case strings.Contains(filter, anything):
		return errors.New("it holds a NUL character")
	case len(levels) > maxPatternDepth:
		return errors.New("it has too many levels")
	}
	for i, level := range levels {
		switch {
		case len(level) > 1 && hasWildcard(level):
			return errors.New("+ and # must each fill a whole level")
		case level == "#" && i < len(levels)-1:
			return errors.New("# must be the last level")
		}
	}
	return nil
}
