package explain

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

var update = flag.Bool("update", false, "write docs/reference/checks.md")

const referencePath = "../../../docs/reference/checks.md"

func reference(t *testing.T) string {
	template, err := os.ReadFile("testdata/checks.md.in")
	if err != nil {
		t.Fatal(err)
	}
	numbers := func(ids []string) string { return strings.ReplaceAll(strings.Join(ids, ", "), "MQTT-", "") }
	var checks, reasons strings.Builder
	for _, c := range validate.Checks() {
		fmt.Fprintf(&checks, "| `%v` | %s | %v | %v | %s | `%02X` | %s | %s |\n",
			c, c.Summary(), c.Default(validate.FromClient), c.Default(validate.FromBroker), exceptionsFor(c),
			uint8(c.Code()), numbers(c.Statements(packet.V311)), numbers(c.Statements(packet.V5)))
	}
	for _, g := range unchecked {
		fmt.Fprintf(&reasons, "| %s | %s | %s |\n", numbers(g.ids(packet.V311)), numbers(g.ids(packet.V5)), g.reason)
	}
	var example strings.Builder
	if err := Write(&example, "80 08 00 01 00 03 61 23 62 00", Options{}); err != nil {
		t.Fatal(err)
	}
	return strings.NewReplacer(
		"{checks}\n", checks.String(), "{unchecked}\n", reasons.String(), "{example}\n", example.String(),
	).Replace(string(template))
}

func TestReferenceIsCurrent(t *testing.T) {
	want := reference(t)
	if *update {
		if err := os.WriteFile(referencePath, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(referencePath); err != nil || string(got) != want {
		t.Errorf("docs/reference/checks.md is stale (%v): run go test ./internal/tools/explain -update", err)
	}
}

func TestEveryStatementOnFramesAndOrderIsAccountedFor(t *testing.T) {
	seen := 0
	for _, s := range statements() {
		visible, checked, excused := s.class == "frame" || s.class == "order", len(s.checks()) > 0, s.reason() != ""
		if visible {
			seen++
		}
		if visible && checked == excused || !visible && (excused || classReasons[s.class] == "") {
			t.Errorf("%v %s (%s, %s): has a check: %v; has a reason: %v", s.version, s.id, s.class, s.subject, checked, excused)
		}
	}
	if want := strings.Count(statementTable, "\tframe\t") + strings.Count(statementTable, "\torder\t"); seen != want {
		t.Errorf("read %d statements, want %d", seen, want)
	}
}

func TestEveryCitedStatementExists(t *testing.T) {
	for _, v := range numberedVersions {
		var cited []string
		for _, check := range validate.Checks() {
			cited = append(cited, check.Statements(v)...)
		}
		for _, group := range unchecked {
			cited = append(cited, group.ids(v)...)
		}
		for _, id := range cited {
			if _, ok := findStatement(v, id); !ok {
				t.Errorf("MQTT %v has no %s", v, id)
			}
		}
	}
}
