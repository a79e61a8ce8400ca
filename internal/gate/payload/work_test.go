package payload_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/gate/payload"
	"github.com/mqttwall/mqttwall/rules"
)

const (
	fits      = "<nil>"
	tooCostly = "too much work"

	// Both branches descend before one of them fails, so each level doubles the work.
	branches = `"oneOf": [
		{"properties": {"c": {"$ref": "#"}}, "required": ["a"]},
		{"properties": {"c": {"$ref": "#"}}, "not": {"required": ["a"]}}]`
)

func nestedObjects(depth int) string {
	return strings.Repeat(`{"c":`, depth) + "{}" + strings.Repeat("}", depth)
}

// array fills 254 KiB with items.
func array(item func(i int) string) string {
	var b strings.Builder
	for i := 0; b.Len() < 254<<10; i++ {
		b.WriteString("," + item(i))
	}
	return "[" + b.String()[1:] + "]"
}

func arrayOf(item string) string { return array(func(int) string { return item }) }

// colliding returns arrays that differ only in where their brackets close.
func colliding(i int) string {
	text, open := "[", 1
	for bit := range 14 {
		if text += "[0,"; i>>bit&1 == 1 {
			text += "0],"
		} else {
			text, open = text+"0,", open+1
		}
	}
	return text + "0" + strings.Repeat("]", open)
}

var workCases = []struct{ name, schema, payload, want string }{
	{"a reading", `{"required": ["watts"], "properties": {"watts": {"type": "number", "minimum": 0}, "id": {"pattern": "^m-[0-9]+$"}}}`,
		`{"id": "m-17", "watts": 230.5, "ok": true}`, fits},
	{"recursive oneOf", "{" + branches + "}", nestedObjects(63), fits},
	{"recursive allOf", `{"allOf": [{"items": {"$ref": "#"}}, {"items": {"$ref": "#"}}], "type": "array"}`,
		strings.Repeat("[", 60) + "1" + strings.Repeat("]", 60), "at #/type"},
	{"recursive if", `{"if": {"items": {"$ref": "#"}}, "then": {"items": {"$ref": "#"}}}`, strings.Repeat("[", 60) + strings.Repeat("]", 60), fits},
	{"recursive oneOf, unevaluated", `{"unevaluatedProperties": false, ` + branches + "}", nestedObjects(63), tooCostly},
	{"recursive oneOf, dynamic", `{"$ref": "#/$defs/list", "$defs": {
		"hidden": {"$dynamicAnchor": "item", "allOf": [{"items": {"$dynamicRef": "#item"}}, {"items": {"$dynamicRef": "#item"}}]},
		"list": {"$id": "list", "items": {"$dynamicRef": "#item"}, "$defs": {"any": {"$dynamicAnchor": "item"}}}}}`,
		strings.Repeat("[", 60) + strings.Repeat("]", 60), tooCostly},
	{"digits", `{"items": {"type": "integer", "minimum": 0, "maximum": 9}}`, arrayOf("7"), fits},
	{"decimals", `{"items": {"minimum": 0, "maximum": 99, "multipleOf": 0.01}}`, arrayOf("21.57"), fits},
	{"huge numbers", `{"items": {"minimum": 0, "maximum": 1, "multipleOf": 1e-400}}`, arrayOf("7e-400"), fits},
	{"long numbers", `{"items": {"minimum": 0, "multipleOf": 1e-300}}`, arrayOf("1." + strings.Repeat("37", 60)), fits},
	{"enum", `{"items": {"enum": [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]}}`, arrayOf("9"), fits},
	{"records", `{"items": {"oneOf": [{"properties": {"k": {"const": "a"}}}, {"properties": {"k": {"const": "b"}, "t": {"format": "date-time"}}}]}}`,
		arrayOf(`{"k":"b","t":"2026-01-01T00:00:00Z"}`), fits},
	{"unique numbers", `{"uniqueItems": true}`, array(func(i int) string { return fmt.Sprint(i) }), fits},
	{"unique arrays", `{"uniqueItems": true}`, array(colliding), fits},
	{"deep faults", `{"anyOf": [{"items": false}, {"items": {"$ref": "#"}, "type": "string"}]}`,
		strings.Repeat("[", 60) + arrayOf("1") + strings.Repeat("]", 60), "does not fit"},
	{"base64", `{"pattern": "^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$"}`, `"` + strings.Repeat("AAAA", 65000) + `"`, fits},
	{"counted pattern", `{"items": {"pattern": "^.{1,1000}$"}}`, arrayOf(`"` + strings.Repeat("a", 900) + `"`), fits},
	{"wide pattern", `{"pattern": "[ab]{1000}c"}`, `"` + strings.Repeat("a", 250_000) + `"`, tooCostly},
	{"wide pattern, short text", `{"pattern": "[ab]{100}c"}`, `"` + strings.Repeat("a", 20_000) + `"`, "at #/pattern"},
	{"wide pattern on a name", `{"propertyNames": {"pattern": "[ab]{1000}c"}}`, `{"` + strings.Repeat("a", 250_000) + `": 1}`, tooCostly},
	{"lookahead", `{"items": {"pattern": "^P(?=[0-9T])([0-9]+D)?$"}}`, `["P30D", "P1D"]`, fits},
	{"lookahead, long text", `{"pattern": "^(?!.*[.][.])[a-z.]+$"}`, `"` + strings.Repeat("abc.", 10_000) + `"`, fits},
	{"exponential pattern", `{"pattern": "^(?=a)(a|aa)+$"}`, `"` + strings.Repeat("a", 80) + `!"`, tooCostly},
	{"exponential pattern on a name", `{"patternProperties": {"^(?=a)(a|aa)+$": true}}`, `{"` + strings.Repeat("a", 80) + `!": 1}`, tooCostly},
	{"quadratic pattern", `{"pattern": "(?=\\p{L}*1)"}`, `"` + strings.Repeat("é", 2500) + `"`, tooCostly},
	{"backreferences", `{"pattern": "(.+)(.+)\\2\\1!"}`, `"` + strings.Repeat("a", 5000) + `"`, tooCostly},
	{"deep pattern", `{"pattern": "^(?=a)(ab|c)*$"}`, `"` + strings.Repeat("ab", 20_000) + `"`, tooCostly},
	{"folded dots as payload", `{"format": "regex"}`, `"(?=a)(?i:` + strings.Repeat(".", 900) + `)"`, fits},
	{"patterns as payload", `{"items": {"format": "regex"}}`, arrayOf(`"(?i)[B-\\x{1E942}]"`), tooCostly},
}

func mustLoad(t testing.TB, text string) *payload.Schema {
	t.Helper()
	schema, err := load(t, text)
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func TestWorkIsBounded(t *testing.T) {
	for _, c := range workCases {
		a := rules.Allowance{Steps: 1_000_100 + 65*int64(len(c.payload))}
		if got := fmt.Sprint(mustLoad(t, c.schema).Test([]byte(c.payload), &a)); !strings.Contains(got, c.want) || a.Exceeded() {
			t.Errorf("%s: got %q with %d steps left, want %q", c.name, got, a.Steps, c.want)
		}
	}
}

func TestASpentAllowanceStopsTheWork(t *testing.T) {
	digits := []byte(arrayOf("7"))
	for name, test := range map[string]payload.Test{"utf8": payload.UTF8, "json": payload.JSON, "schema": mustLoad(t, `{"items": {"minimum": 0}}`).Test} {
		var a rules.Allowance
		var err error
		allocations := testing.AllocsPerRun(1, func() {
			a.Steps = 1000
			err = test(digits, &a)
		})
		if !a.Exceeded() || err == nil || allocations > 10 {
			t.Errorf("%s: %d steps left after %v allocations (%v)", name, a.Steps, allocations, err)
		}
	}
}

// BenchmarkSchema reports ns/step, which the costs aim to keep near 100 at most.
func BenchmarkSchema(b *testing.B) {
	for _, c := range workCases {
		b.Run(c.name, func(b *testing.B) {
			schema, text, a := mustLoad(b, c.schema), []byte(c.payload), rules.Allowance{Steps: math.MaxInt64}
			b.ReportAllocs()
			var err error
			for b.Loop() {
				err = schema.Test(text, &a)
			}
			if !strings.Contains(fmt.Sprint(err), c.want) {
				b.Fatal(errors.Join(errors.New("wrong result"), err))
			}
			b.ReportMetric(float64(b.Elapsed())/float64(math.MaxInt64-a.Steps), "ns/step")
		})
	}
}
