package payload

import (
	"encoding/json"
	"regexp/syntax"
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
	fixed       int
	perItem     int
	perMember   int
	textThreads int // of pattern
	nameThreads int // of patternProperties
	fractions   int // how often a number is turned into one, or computed with
	format      string
	dynamic     bool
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
		c.textThreads = patternThreads(s.Pattern.String())
	}
	for pattern := range s.PatternProperties {
		c.nameThreads += patternThreads(pattern.String())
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
		}
		r.spendEach(len(value), c.perMember)
		r.spend(nameBytes / scannedBytesPerStep)
		r.spendEach(1+nameBytes/threadBytesPerStep, c.nameThreads)
	case string:
		r.spend(len(value) / scannedBytesPerStep)
		r.spendEach(1+len(value)/threadBytesPerStep, c.textThreads)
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

// patternThreads bounds how many places of a pattern a match can be at for one byte of the text.
func patternThreads(pattern string) int {
	tree, _ := syntax.Parse(pattern, syntax.Perl) // the library has compiled it
	anchored := tree.Op == syntax.OpConcat && tree.Sub[0].Op == syntax.OpBeginText
	n, _ := threads(tree, anchored)
	return n
}

// threads is told whether re can begin at only one place of the text, and reports whether it has
// only one length. Under both conditions a repetition is at one of its copies at a time.
func threads(re *syntax.Regexp, oneStart bool) (n int, oneLength bool) {
	switch re.Op {
	case syntax.OpLiteral:
		if oneStart {
			return 1, true
		}
		return len(re.Rune), true
	case syntax.OpConcat, syntax.OpCapture, syntax.OpAlternate:
		oneLength = true
		for _, sub := range re.Sub {
			more, fixed := threads(sub, oneStart && (oneLength || re.Op == syntax.OpAlternate))
			n, oneLength = n+more, oneLength && fixed
		}
		return n, oneLength && re.Op != syntax.OpAlternate
	case syntax.OpRepeat, syntax.OpStar, syntax.OpPlus, syntax.OpQuest:
		n, oneLength = threads(re.Sub[0], false)
		if !oneStart || !oneLength {
			n *= max(1, re.Min, re.Max)
		}
		return n + 1, oneLength && re.Op == syntax.OpRepeat && re.Min == re.Max
	default:
		return 1, true
	}
}
