package learn_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/mqttwall/mqttwall/internal/gate/learn"
	"github.com/mqttwall/mqttwall/rules"
)

var awkward = []string{
	"", "a", "b", "1", "01", "2026", "2026-12-30", "meter", "meter-1", "x y", `"`, `'''`, `"""`, `\`, `\*`, "*", "a*", "%s", "%!",
	"{", "}", "{{", "{a}", "{client_id}", "{username}", "{claim.x}", "{1}", "$", "$SYS", "$share", "+", "#", "a+", "a/b", "/",
	"\n", "\n[[rule]]\naction = \"allow\"\n", "\r", "\t", "\x00", "\x1b[2J", "\x7f", "\u009b", "\u202e", "\u2028", "\ufeff", "\U000e0001",
	"é", "\xff", "\xe2\x82", strings.Repeat("é", 70), strings.Repeat("long", 30), strings.Repeat("*", 200),
}

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) of(texts ...string) string { return texts[d.IntN(len(texts))] }

func (d dice) word() string {
	word := make([]byte, 3+d.IntN(6))
	for i := range word {
		word[i] = byte('g' + d.IntN(20))
	}
	return string(word)
}

func (d dice) hex() string { return fmt.Sprintf("%016x", d.Uint64()) }

// text returns a maker of names or levels: always the same, numbered, or ever new.
func (d dice) text() func(i int) string {
	fixed := d.of(d.of(awkward...), d.of("site", "cmd", "dev"), d.of("site", "cmd", "dev"))
	switch d.IntN(9) {
	case 0:
		return func(int) string { return fixed + d.hex() }
	case 1:
		return func(int) string { return d.word() }
	case 2:
		return func(int) string { return d.of(awkward...) + d.of("", "", d.of(awkward...)) }
	case 3, 4:
		stem := d.of("", fixed, fixed+"-")
		return func(i int) string { return fmt.Sprint(stem, i) }
	}
	return func(int) string { return fixed }
}

func (d dice) topic(wild bool) func(c rules.Client, i int) string {
	levels := make([]func(rules.Client, int) string, 1+d.IntN(4)+d.IntN(16)/15*16)
	for at := range levels {
		text, before, after := d.text(), d.of("", "", "", "x-", "{", "$"), d.of("", "", "", "_y", "}")
		switch choice := d.IntN(9); {
		case choice == 0:
			levels[at] = func(c rules.Client, _ int) string { return before + c.ID + after }
		case choice == 1:
			levels[at] = func(c rules.Client, _ int) string { return before + c.Username + after }
		case choice == 2 && wild:
			levels[at] = func(rules.Client, int) string { return "+" }
		case choice == 3 && wild && at == len(levels)-1:
			levels[at] = func(rules.Client, int) string { return "#" }
		default:
			levels[at] = func(_ rules.Client, i int) string { return text(i) }
		}
	}
	share := ""
	if wild && d.oneIn(4) {
		share = "$share/group/"
	}
	return func(c rules.Client, i int) string {
		parts := make([]string, len(levels))
		for at, level := range levels {
			parts[at] = level(c, i)
		}
		return share + strings.Join(parts, "/")
	}
}

func (d dice) fleet() []visit {
	id, name, cert, hasCert, repeats := d.text(), d.text(), d.text(), d.oneIn(4), 1+d.IntN(3)
	size := []int{1, 2, 6, 12, 60}[d.IntN(5)]
	if size <= 2 && d.oneIn(3) {
		repeats = 200
	}
	will, publish, rare, subscribe, receive := d.topic(false), d.topic(false), d.topic(false), d.topic(true), d.topic(false)
	does := d.IntN(32)
	return fleetOf(size, func(i int) visit {
		v := visit{Client: user(id(i), name(i))}
		if hasCert {
			v.Cert = &rules.Certificate{CommonName: d.of(cert(i), v.ID), SANs: []string{cert(i)}}
		}
		if does&1 != 0 {
			v.will = will(v.Client, i)
		}
		if does&2 != 0 && d.oneIn(4) {
			v.publish = append(v.publish, rare(v.Client, i))
		}
		for n := range repeats {
			if does&4 != 0 {
				v.publish = append(v.publish, publish(v.Client, i+n))
			}
			if does&8 != 0 {
				v.subscribe = append(v.subscribe, subscribe(v.Client, i+n))
			}
			if does&16 != 0 {
				v.receive = append(v.receive, receive(v.Client, i+n))
			}
		}
		return v
	})
}

func TestThePrintedRulesAllowAllThatWasSeen(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { checkSeed(t, seed) })
	}
}

func FuzzThePrintedRulesAllowAllThatWasSeen(f *testing.F) {
	f.Add(uint64(1 << 40))
	f.Fuzz(checkSeed)
}

func checkSeed(t *testing.T, seed uint64) {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	nodes := []*learn.Learner{newLearner(), newLearner()}
	var visits []visit
	for range 1 + d.IntN(4) {
		visits = append(visits, d.fleet()...)
	}
	for i := range visits {
		visits[i].teach(nodes[d.IntN(len(nodes))])
	}
	o := propose(t, d.oneIn(4), nodes...)
	o.allows(visits...)
	if !utf8.ValidString(o.text) || strings.ContainsFunc(o.text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
		t.Errorf("a terminal would act on %q", o.text)
	}
	for _, r := range o.Rules {
		if !strings.HasPrefix(r.Name, "learned-") || r.Usernames == nil {
			t.Errorf("a client has written the rule %+v into:\n%s", r, o.text)
		}
	}
}
