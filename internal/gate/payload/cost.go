package payload

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// What work costs, in the steps of a rules.Allowance. BenchmarkSchema shows how long a step takes.
const (
	scannedBytesPerStep = 64
	parsedBytesPerStep  = 12
	decodedBytesPerStep = 4
	formatBytesPerStep  = 2
	threadBytesPerStep  = 4 // for each thread of a pattern's match
	movesPerStep        = 2 // of a backtracking match, which is made twice

	decoderSteps   = 16
	tokenSteps     = 5
	subschemaSteps = 6
	faultSteps     = 4
	entrySteps     = 2 // of a map

	// The "regex" format parses the payload's own pattern. Three bytes of that can name a Unicode
	// table, and a range that ignores case is walked one code point at a time.
	regexByteSteps   = 1000
	foldedRangeSteps = 40_000
)

// cost is what the library does for one subschema and one value, without the subschemas below it.
type cost struct {
	fixed     int
	perItem   int
	perMember int
	onText    pattern // nil without one
	onNames   []pattern
	fractions int // how often a number is turned into one, or computed with
	format    string
	dynamic   bool
}

// costOf is told whether any subschema has the library track what was evaluated.
func costOf(s *jsonschema.Schema, tracked bool) cost {
	branches := len(s.AllOf) + len(s.AnyOf) + len(s.OneOf)
	c := cost{
		fixed: subschemaSteps + branches + len(s.PrefixItems) +
			(len(s.Required)+len(s.Dependencies)+len(s.DependentRequired)+len(s.DependentSchemas))/2,
		perItem:   count(s.Items != nil, s.Items2020 != nil, s.Contains != nil),
		perMember: 1 + len(s.PatternProperties),
		fractions: count(s.Minimum != nil || s.ExclusiveMinimum != nil, s.Maximum != nil || s.ExclusiveMaximum != nil) +
			2*count(s.MultipleOf != nil),
		dynamic: s.DynamicRef != nil || s.RecursiveRef != nil,
	}
	if tracked {
		c.perItem += entrySteps * (2 + branches)
		c.perMember += entrySteps * (2 + branches)
	}
	if s.Types != nil && strings.Contains(s.Types.String(), "integer") {
		c.fractions++
	}
	if s.Format != nil {
		c.format = s.Format.Name
	}
	if s.Pattern != nil {
		c.onText = s.Pattern.(pattern)
	}
	for re := range s.PatternProperties {
		c.onNames = append(c.onNames, re.(pattern))
	}
	return c
}

func count(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}

func (c *cost) charge(r *run, value any) {
	r.spend(c.fixed)
	if c.dynamic {
		r.spend(r.nesting / 2) // the anchor is looked for in every subschema above
	}
	switch value := value.(type) {
	case []any:
		r.spendEach(len(value), c.perItem)
	case map[string]any:
		nameBytes := 0
		for name := range value {
			nameBytes += len(name)
			for _, p := range c.onNames {
				p.charge(r.meter, name)
			}
		}
		r.spendEach(len(value), c.perMember)
		r.spend(nameBytes / scannedBytesPerStep)
	case string:
		r.spend(len(value) / scannedBytesPerStep)
		if c.onText != nil {
			c.onText.charge(r.meter, value)
		}
		c.chargeFormat(r.meter, value)
	case json.Number:
		r.spendEach(c.fractions, fractionSteps(value))
	}
}

func (c *cost) chargeFormat(m *meter, text string) {
	switch c.format {
	case "":
	case "regex":
		m.spendEach(len(text), regexByteSteps)
		if strings.Contains(text, "(?") {
			m.spendEach(strings.Count(text, "-"), foldedRangeSteps)
		}
	default:
		m.spend(subschemaSteps + len(text)/formatBytesPerStep)
	}
}

// fractionSteps is the cost of reading n exactly, which grows with its digits when written out.
func fractionSteps(n json.Number) int {
	exponent := 0
	if i := strings.IndexAny(string(n), "eE"); i >= 0 {
		exponent, _ = strconv.Atoi(string(n[i+1:])) // checkNumber has read it
	}
	return 4 + len(n) + max(exponent, -exponent)/8
}
