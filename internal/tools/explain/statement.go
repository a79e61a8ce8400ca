package explain

import (
	_ "embed" // for the table of statements
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

//go:embed statements.tsv
var statementTable string

// statement is a normative statement of 3.1.1 or 5.0.
type statement struct {
	version                     packet.Version
	id, section, class, subject string
}

var statements = sync.OnceValue(func() (all []statement) {
	versions := map[string]packet.Version{"4": packet.V311, "5": packet.V5}
	for line := range strings.Lines(statementTable) {
		col := strings.Split(strings.TrimSpace(line), "\t")
		if v, ok := versions[col[0]]; ok {
			all = append(all, statement{version: v, id: col[1], section: col[2], class: col[4], subject: col[5]})
		}
	}
	return all
})

func findStatement(v packet.Version, id string) (statement, bool) {
	i := slices.IndexFunc(statements(), func(s statement) bool { return s.version == v && s.id == id })
	if i < 0 {
		return statement{}, false
	}
	return statements()[i], true
}

func (s statement) checks() []*validate.Check {
	return slices.DeleteFunc(validate.Checks(), func(c *validate.Check) bool {
		return !slices.Contains(c.Statements(s.version), s.id)
	})
}

// reason says why no check is needed or possible, if the statement is listed as such.
func (s statement) reason() string {
	for _, group := range unchecked {
		if slices.Contains(group.ids(s.version), s.id) {
			return group.reason
		}
	}
	return ""
}

var classReasons = map[string]string{
	"session": "It is about session state, which outlasts a connection. It is the broker's duty, or mqttwall's for a held session.",
	"broker":  "Only the broker can know whether it holds.",
	"n/a":     "No sequence of bytes shows a breach of it.",
}

func writeStatement(w io.Writer, id string, only packet.Version) error {
	found := false
	for _, v := range numberedVersions {
		s, ok := findStatement(v, id)
		if !ok || only != 0 && only != v {
			continue
		}
		found = true
		fmt.Fprintf(w, "%s in MQTT %v, section %s: %s\n", id, v, s.section, s.subject)
		checks := s.checks()
		for _, check := range checks {
			fmt.Fprintf(w, "  %v: %s\n", check, check.Summary())
		}
		if len(checks) == 0 {
			fmt.Fprintf(w, "  No check. %s%s\n", s.reason(), classReasons[s.class])
		}
	}
	switch {
	case found:
		return nil
	case only != 0:
		return fmt.Errorf("MQTT %v has no statement %s", only, id)
	}
	return fmt.Errorf("neither MQTT 3.1.1 nor 5.0 has a statement %s", id)
}
