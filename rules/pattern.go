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
	variables
)

// values are a client's values for the variables. One that must not be put
// into a pattern is empty, and a level that needs it matches nothing.
type values [variables]string

func newValues(c Client) values {
	v := values{varClientID: c.ID, varUsername: c.Username}
	if c.Cert != nil {
		v[varCertCN] = c.Cert.CommonName
	}
	for i := range v {
		if hasWildcard(v[i]) {
			v[i] = ""
		}
	}
	return v
}

// placeholders are how the variables are spelled in one kind of pattern.
type placeholders [variables]string

var (
	rulePlaceholders = placeholders{varClientID: "{client_id}", varUsername: "{username}", varCertCN: "{cert_cn}"}
	aclPlaceholders  = placeholders{varClientID: "%c", varUsername: "%u"}
	noPlaceholders   = placeholders{}
)

// template is a topic level that holds variables. Its text has one more
// element than its vars, and the two alternate.
type template struct {
	text []string
	vars []variable
}

func (p *placeholders) parse(level string) template {
	var t template
	start := 0
	for i := 0; i < len(level); i++ {
		for v := range variables {
			if p[v] != "" && strings.HasPrefix(level[i:], p[v]) {
				t.text, t.vars = append(t.text, level[start:i]), append(t.vars, v)
				start = i + len(p[v])
				i = start - 1
				break
			}
		}
	}
	t.text = append(t.text, level[start:])
	return t
}

// span gives the length of the filled-in template if topic begins with it and
// a level ends there, and otherwise -1. A value is compared as plain text, so
// one that holds a slash spans several levels.
func (t *template) span(topic []byte, v *values) int {
	rest := topic
	for i, text := range t.text {
		value := ""
		if i < len(t.vars) {
			if value = v[t.vars[i]]; value == "" {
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
