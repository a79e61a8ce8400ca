package payload

import (
	"regexp"
	"regexp/syntax"

	ecma "github.com/dlclark/regexp2/v2/syntax"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// pattern is a regular expression of a schema. The library matches it with no way to stop, so the
// work is charged first.
type pattern interface {
	jsonschema.Regexp
	charge(m *meter, text string)
}

// compilePattern prefers package regexp, whose work is linear in the text. That lacks part of
// ECMA-262, which is JSON Schema's dialect: lookarounds, backreferences and some escapes.
func compilePattern(source string) (jsonschema.Regexp, error) {
	if re, err := regexp.Compile(source); err == nil {
		return &linearPattern{re, patternThreads(source)}, nil
	}
	return compileBacktracking(source)
}

// lettersWithoutUnicode finds the escapes that would silently stand for plain letters.
var lettersWithoutUnicode = regexp.MustCompile(`\\([pPAzZ]|u\{)`)

func parseECMA(source string) (*ecma.RegexTree, error) {
	tree, err := ecma.Parse(source, ecma.ParseOptions{RegexOptions: ecma.ECMAScript | ecma.Unicode})
	if err != nil && !lettersWithoutUnicode.MatchString(source) {
		// JSON Schema only recommends the flag u, and many schemas have needless escapes that it forbids.
		tree, err = ecma.Parse(source, ecma.ParseOptions{RegexOptions: ecma.ECMAScript})
	}
	return tree, err
}

var (
	escapeOrLookaround = regexp.MustCompile(`\\u[[:xdigit:]]{4}|\\u\{|\\k<|\\.|\(\?<?[=!]`)
	backreference      = regexp.MustCompile(`^\\([1-9]|k<)`)
)

// parseRegex is the "regex" format. It builds no program, which can take up to 128 MiB. Nor does a
// payload get to parseECMA, which can take milliseconds for each byte.
func parseRegex(value any) (err error) {
	if text, ok := value.(string); ok {
		if _, err = syntax.Parse(text, syntax.Perl); err != nil {
			_, err = syntax.Parse(escapeOrLookaround.ReplaceAllStringFunc(text, perlStandIn), syntax.Perl)
		}
	}
	return err
}

// perlStandIn returns what package regexp allows in the same places as a token of ECMA-262.
func perlStandIn(token string) string {
	switch {
	case token[0] == '(':
		return "(?:"
	case backreference.MatchString(token):
		return "x"
	case token == `\u{`:
		return `\x{`
	case len(token) == len(`\u0000`):
		return `\x{` + token[2:] + "}"
	}
	return token
}

type linearPattern struct {
	*regexp.Regexp
	threads int
}

func (p *linearPattern) charge(m *meter, text string) {
	m.spendEach(1+len(text)/threadBytesPerStep, p.threads)
}

// patternThreads bounds how many places of a pattern a match can be at for one byte of the text.
func patternThreads(source string) int {
	tree, _ := syntax.Parse(source, syntax.Perl) // it has been compiled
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
