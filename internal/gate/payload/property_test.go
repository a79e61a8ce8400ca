package payload_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"pgregory.net/rapid"

	"github.com/mqttwall/mqttwall/internal/gate/payload"
)

func drawValue(t *rapid.T, depth int) string {
	forms := []string{"1", "1.0", "10e-1", "-1", "2.5", `"a"`, `"1"`, `"("`, "null", "true", "[]", "{}"}
	if depth > 0 {
		forms = append(forms[:rapid.IntRange(0, len(forms)).Draw(t, "scalars")], "[V]", "[V,V]", "[V,V,V]", `{"a":V}`, `{"b":V,"a":V}`, `{"a":V,"b":V}`)
	}
	return fill(t, rapid.SampledFrom(forms).Draw(t, "value"), depth)
}

var (
	leafKeywords = []string{
		`"type":"integer"`, `"type":["array","object"]`, `"minimum":1`, `"required":["b"]`, `"uniqueItems":true`, `"pattern":"^a"`,
		`"format":"regex"`, `"const":V`, `"enum":[V,"x"]`, `"items":false`, `"unevaluatedProperties":false`, `"unevaluatedItems":false`,
		`"contains":{"$ref":"#"}`, `"additionalProperties":{"$ref":"#"}`, `"prefixItems":[{"$ref":"#"}]`,
	}
	branchKeywords = []string{
		`"oneOf":[S,S]`, `"anyOf":[S,S]`, `"allOf":[S,S]`, `"not":S`, `"if":S,"then":S,"else":S`, `"items":S`,
		`"properties":{"a":S}`, `"patternProperties":{"b":S}`, `"propertyNames":S`, `"dependentSchemas":{"a":S}`,
	}
)

func drawSchema(t *rapid.T, depth int) string {
	keywords := leafKeywords
	if depth > 0 {
		keywords = slices.Concat(branchKeywords, leafKeywords)
	}
	name := func(keyword string) string { return strings.Split(keyword, ":")[0] }
	return fill(t, "{"+strings.Join(rapid.SliceOfNDistinct(rapid.SampledFrom(keywords), 1, 3, name).Draw(t, "keywords"), ",")+"}", depth)
}

// fill puts a value in place of each V, and a schema in place of each S that stands alone.
func fill(t *rapid.T, form string, depth int) string {
	var b strings.Builder
	for i, r := range form {
		switch {
		case r == 'V':
			b.WriteString(drawValue(t, depth-1))
		case r == 'S' && form[i+1] != 'c':
			b.WriteString(drawSchema(t, depth-1))
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

func TestMeteringChangesNoVerdict(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "schema.json")
	rapid.Check(t, func(t *rapid.T) {
		if err := os.WriteFile(path, []byte(drawSchema(t, 3)), 0o600); err != nil {
			t.Fatal(err)
		}
		compiler := jsonschema.NewCompiler()
		compiler.AssertFormat()
		plain := compiler.MustCompile(path)
		metered, err := payload.LoadSchema(path)
		if err != nil {
			t.Fatal(err)
		}
		for range 50 {
			text := drawValue(t, 3)
			value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
			if err != nil {
				t.Fatal(err)
			}
			got, want := metered.Test([]byte(text), nil), plain.Validate(value)
			if (got == nil) != (want == nil) || strings.Contains(fmt.Sprint(got), tooCostly) {
				t.Fatalf("%s: got %v, want %v", text, got, want)
			}
		}
	})
}
