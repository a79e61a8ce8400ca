package payload_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func quoted[T string | []string | [2][]string](t *testing.T, value T) string {
	t.Helper()
	text, err := json.Marshal(value)
	testbed.Must(t, err)
	return string(text)
}

func TestPatternsAreECMA262(t *testing.T) {
	for pattern, texts := range map[string][2]string{
		`^P(?=[0-9T])([0-9]+D)?$`:            {"P3D", "P"},
		`^(?!\$SYS)[^#+]+$`:                  {"a/b", "$SYS/a"},
		`^(?=.)a$`:                           {"a", "a\n"},
		`(?<=\d{2})x(?<!00x)`:                {"12x", "00x"},
		`^(["'])[a-z]*\1$`:                   {`'a'`, `'a"`},
		`^(?<unit>[kM])W/\k<unit>h$`:         {"kW/kh", "kW/Mh"},
		`^[\u0020-\u007e\u{1F600}]+$`:        {"a😀", "é"},
		`^\p{Script=Greek}\p{Letter}\cJ[^]$`: {"αa\n\n", "aa\n\n"},
		`^[a-z]{1,2048}$`:                    {strings.Repeat("a", 2048), strings.Repeat("a", 2049)},
		`^(?!-)[\w\-\_\:]+$`:                 {"a-_:", "-a"},
		`(?i)^\pL[[:digit:]]\z`:              {"É1", "11"}, // not ECMA-262, and has always loaded
	} {
		source := quoted(t, pattern)
		onText, onName := mustLoad(t, `{"pattern": `+source+`}`), mustLoad(t, `{"patternProperties": {`+source+`: true}, "additionalProperties": false}`)
		for i, text := range texts {
			text := quoted(t, text)
			for _, err := range []error{onText.Test([]byte(text), nil), onName.Test([]byte("{"+text+": 1}"), nil)} {
				if want := []string{fits, "does not fit"}[i]; !strings.Contains(fmt.Sprint(err), want) {
					t.Errorf("%s on %.40s: got %v, want %s", pattern, text, err, want)
				}
			}
		}
	}
	for _, pattern := range []string{`(?=a`, `(a)(?(1)b|c)`, `a{2,1}`, `(?=a)\p{Nothing}`} {
		if _, err := load(t, `{"pattern": `+quoted(t, pattern)+`}`); err == nil {
			t.Errorf("%s has loaded", pattern)
		}
	}
}

func TestPatternsAsPayloads(t *testing.T) {
	schema := mustLoad(t, `{"format": "regex"}`)
	for pattern, valid := range map[string]bool{
		`^P(?=\d)(?<!a)(?<n>.)\1\k<n>[\u0020-\u{7e}]`: true, `\(?=a`: true, `(?=a`: false, `(?=a)\(?!b)`: false, `[\u007e-\u0020]`: false,
	} {
		if err := schema.Test([]byte(quoted(t, pattern)), nil); (err == nil) != valid {
			t.Errorf("%s: got %v", pattern, err)
		}
	}
}

func randomPattern(r *rand.Rand, depth int) string {
	forms := []string{"a", "b", "ab", ".", "[ab]", "[^a]", `\w`, `\b`, `\B`, "^", "$", `\1`, "aQ", ".Q", "[ab]Q", "[^a]Q"}
	if depth > 0 {
		forms = []string{"XX", "XX", "XXX", "(?:X|X)", "(?:X|)", "(X)", "(?:X)Q", "(X)Q", "(?=X)", "(?!X)", "(?<=X)", "(?<!X)"}
	}
	var b strings.Builder
	for _, c := range forms[r.IntN(len(forms))] {
		switch c {
		case 'X':
			b.WriteString(randomPattern(r, r.IntN(depth)))
		case 'Q':
			b.WriteString([]string{"*", "+", "?", "{2}", "{1,2}"}[r.IntN(5)] + []string{"", "?"}[r.IntN(2)])
		default:
			b.WriteRune(c)
		}
	}
	return b.String()
}

func TestBacktrackingAgreesWithJavaScript(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	texts := []string{"", "a", "b", "aa", "ab", "ba", "aab", "abb", "bab", "abab", "a b", "aaba ", " bbaa", "ababab", "aéb"}
	var patterns []string
	for range 400 {
		// The lookahead keeps each from the linear matcher.
		patterns = append(patterns, "(?!c)"+randomPattern(r, 1)+"("+randomPattern(r, 2)+")"+randomPattern(r, 4))
	}
	const script = `const [patterns, texts] = require(process.argv[1]);
		for (const p of patterns) console.log(texts.map(text => +new RegExp(p, "u").test(text)).join(""))`
	input := testbed.WriteFile(t, t.TempDir(), "input.json", quoted(t, [2][]string{patterns, texts}))
	verdicts := strings.Fields(testbed.Run(t, "node", "-e", script, input))
	for i, pattern := range patterns {
		schema := mustLoad(t, `{"pattern": `+quoted(t, pattern)+`}`)
		for j, text := range texts {
			if err := schema.Test([]byte(quoted(t, text)), nil); (err == nil) != (verdicts[i][j] == '1') {
				t.Errorf("%s on %q: got %v", pattern, text, err)
				break
			}
		}
	}
}

// commonPattern has the same meaning in ECMA-262 and in package regexp, for a plainText.
var (
	commonPattern = regexp.MustCompile(`^([a-z)|*+?.^$]|\([a-z^.]|\[\^?[a-z]+\]|\{[1-9](,\d?)?\}|\\[dw])*$`)
	plainText     = regexp.MustCompile(`^[ -~]*$`)
)

// FuzzPattern requires that no pattern causes a panic, and that both engines agree where their dialects do.
func FuzzPattern(f *testing.F) {
	f.Add(`^(?<unit>[kM])W/\k<unit>h$`, "kW/kh")
	f.Add(`^[\u0020-\u007e\u{1F600}]+\p{Letter}{2,3}(a|b)*?$`, "a😀éé")
	f.Add(`^(a|b[cd]{1,2})*?\d+$`, "abcd12")
	asPayload := mustLoad(f, `{"format": "regex"}`)
	f.Fuzz(func(t *testing.T, pattern, text string) {
		_ = asPayload.Test([]byte(quoted(t, pattern)), nil)
		plain, err := load(t, `{"pattern": `+quoted(t, pattern)+`}`)
		if err != nil {
			return
		}
		want := plain.Test([]byte(quoted(t, text)), nil)
		backtracking, err := load(t, `{"pattern": `+quoted(t, "(?=)"+pattern)+`}`)
		if err != nil || !commonPattern.MatchString(pattern) || !plainText.MatchString(text) {
			return
		}
		got := backtracking.Test([]byte(quoted(t, text)), nil)
		if (got == nil) != (want == nil) && !strings.Contains(fmt.Sprint(got, want), tooCostly) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
