package payload

import (
	"errors"
	"slices"

	ecma "github.com/dlclark/regexp2/v2/syntax"
)

// maxMatchDepth bounds the stack of a match, which grows with each repetition of a group.
const maxMatchDepth = 20_000

// backtrackingPattern walks the tree of regexp2's parser. That library's own matcher can be stopped
// only by the clock, which would refuse a valid payload on a busy machine.
type backtrackingPattern struct {
	source string
	root   *ecma.RegexNode
	groups int
}

func compileBacktracking(source string) (pattern, error) {
	tree, err := parseECMA(source)
	if err != nil {
		return nil, err
	}
	if tree.Capnumlist != nil || isForeign(tree.Root) {
		return nil, errors.New("it has a construct that is not supported")
	}
	return &backtrackingPattern{source, tree.Root, tree.Captop}, nil
}

func isForeign(n *ecma.RegexNode) bool {
	switch {
	case n.T == ecma.NtBackRefCond, n.T == ecma.NtExprCond, n.T == ecma.NtGrapheme,
		n.T > ecma.NtResetCapture, // from a newer parser
		n.T == ecma.NtCapture && n.N != -1,
		n.T == ecma.NtRef && n.Options&ecma.IgnoreCase != 0:
		return true
	}
	return slices.ContainsFunc(n.Children, isForeign)
}

func (p *backtrackingPattern) String() string { return p.source }

// MatchString repeats the moves that charge has paid for.
func (p *backtrackingPattern) MatchString(text string) bool { return p.search(nil, text) }

func (p *backtrackingPattern) charge(m *meter, text string) {
	m.spend(subschemaSteps + p.groups + len(text)/decodedBytesPerStep)
	p.search(m, text)
}

func (p *backtrackingPattern) search(meter *meter, text string) bool {
	m := &match{meter: meter, text: []rune(text), groups: make([]span, p.groups)}
	for start := range len(m.text) + 1 {
		if m.node(p.root, start, done) {
			return true
		}
	}
	return false
}

// match is one search, in the manner of ECMA-262, 22.2.2: a node is given the rest of the pattern.
type match struct {
	meter        *meter // nil if the work has been paid for
	text         []rune
	groups       []span // empty while unset, as a reference to it then matches the empty text
	moves, depth int
}

type span struct{ from, to int }

// rest reports whether what follows in the pattern matches from a place in the text.
type rest func(at int) bool

func done(int) bool { return true }

func (m *match) move(n int) {
	const batch = 8 * movesPerStep
	if m.moves += n; m.moves >= batch && m.meter != nil {
		m.meter.spend(m.moves / movesPerStep)
		m.moves = 0
	}
}

func (m *match) node(n *ecma.RegexNode, at int, then rest) bool {
	m.move(2)
	if m.depth++; m.depth > maxMatchDepth && m.meter != nil {
		m.meter.stop(errTooCostly)
	}
	matched := m.try(n, at, then)
	m.depth--
	return matched
}

func (m *match) try(n *ecma.RegexNode, at int, then rest) bool {
	switch n.T {
	case ecma.NtOne, ecma.NtNotone, ecma.NtSet:
		return m.takes(n, at) && then(at+direction(n))
	case ecma.NtOneloop, ecma.NtNotoneloop, ecma.NtSetloop:
		return m.greedyRun(n, at, then)
	case ecma.NtOnelazy, ecma.NtNotonelazy, ecma.NtSetlazy:
		return m.lazyRun(n, at, then)
	case ecma.NtOneloopatomic, ecma.NtNotoneloopatomic, ecma.NtSetloopatomic:
		count := m.run(n, at, n.N)
		return count >= n.M && then(at+count*direction(n))
	case ecma.NtMulti:
		return m.literal(n, n.Str, at, then)
	case ecma.NtRef:
		return m.literal(n, m.text[m.groups[n.M].from:m.groups[n.M].to], at, then)
	case ecma.NtConcatenate:
		return m.sequence(n.Children, at, then)
	case ecma.NtGroup:
		return m.node(n.Children[0], at, then)
	case ecma.NtAlternate:
		return slices.ContainsFunc(n.Children, func(branch *ecma.RegexNode) bool { return m.node(branch, at, then) })
	case ecma.NtLoop, ecma.NtLazyloop:
		return m.loop(n, 0, at, then)
	case ecma.NtCapture:
		return m.node(n.Children[0], at, func(end int) bool { return m.capture(n.M, span{min(at, end), max(at, end)}, end, then) })
	case ecma.NtResetCapture:
		return m.capture(n.M, span{}, at, then)
	case ecma.NtPosLook, ecma.NtNegLook, ecma.NtAtomic:
		return m.once(n, at, then)
	default:
		return m.holds(n, at) && then(at)
	}
}

// direction is -1 within a lookbehind.
func direction(n *ecma.RegexNode) int {
	if n.Options&ecma.RightToLeft != 0 {
		return -1
	}
	return 1
}

// takes reports whether the next character is one of the node's.
func (m *match) takes(n *ecma.RegexNode, at int) bool {
	m.move(1)
	switch at += min(direction(n), 0); {
	case at < 0 || at >= len(m.text):
		return false
	case n.IsSetFamily():
		return n.Set.CharIn(m.text[at])
	default:
		return (m.text[at] == n.Ch) == n.IsOneFamily()
	}
}

func (m *match) run(n *ecma.RegexNode, at, limit int) (count int) {
	for count < limit && m.takes(n, at+count*direction(n)) {
		count++
	}
	return count
}

func (m *match) greedyRun(n *ecma.RegexNode, at int, then rest) bool {
	for count := m.run(n, at, n.N); count >= n.M; count-- {
		if then(at + count*direction(n)) {
			return true
		}
	}
	return false
}

func (m *match) lazyRun(n *ecma.RegexNode, at int, then rest) bool {
	for count := 0; count < n.M || !then(at); count++ {
		if count == n.N || !m.takes(n, at) {
			return false
		}
		at += direction(n)
	}
	return true
}

func (m *match) literal(n *ecma.RegexNode, want []rune, at int, then rest) bool {
	end := at + len(want)*direction(n)
	if end < 0 || end > len(m.text) {
		return false
	}
	m.move(len(want) / 16)
	return slices.Equal(m.text[min(at, end):max(at, end)], want) && then(end)
}

func (m *match) sequence(nodes []*ecma.RegexNode, at int, then rest) bool {
	if len(nodes) == 0 {
		return then(at)
	}
	return m.node(nodes[0], at, func(next int) bool { return m.sequence(nodes[1:], next, then) })
}

func (m *match) loop(n *ecma.RegexNode, count, at int, then rest) bool {
	m.move(2)
	again := func() bool {
		return count < n.N && m.node(n.Children[0], at, func(next int) bool {
			// Beyond the least count, a repetition must take something.
			return (next != at || count < n.M) && m.loop(n, count+1, next, then)
		})
	}
	switch {
	case count < n.M:
		return again()
	case n.T == ecma.NtLazyloop:
		return then(at) || again()
	default:
		return again() || then(at)
	}
}

func (m *match) capture(group int, text span, at int, then rest) bool {
	m.move(1)
	before := m.groups[group]
	m.groups[group] = text
	if then(at) {
		return true
	}
	m.groups[group] = before
	return false
}

// once matches a node's child in the first way that it can, and never comes back for another.
func (m *match) once(n *ecma.RegexNode, at int, then rest) bool {
	m.move(2 + len(m.groups)/4)
	before, end := slices.Clone(m.groups), at
	found := m.node(n.Children[0], at, func(next int) bool {
		if n.T == ecma.NtAtomic {
			end = next
		}
		return true
	})
	if found != (n.T == ecma.NtNegLook) && then(end) {
		return true
	}
	copy(m.groups, before)
	return false
}

// holds is for the nodes that take no character.
func (m *match) holds(n *ecma.RegexNode, at int) bool {
	switch n.T {
	case ecma.NtEmpty, ecma.NtUpdateBumpalong:
		return true
	case ecma.NtBeginning, ecma.NtStart:
		return at == 0
	case ecma.NtEnd, ecma.NtEndZ:
		return at == len(m.text)
	case ecma.NtBol:
		return at == 0 || ecma.IsECMALineTerminator(m.text[at-1])
	case ecma.NtEol:
		return at == len(m.text) || ecma.IsECMALineTerminator(m.text[at])
	case ecma.NtECMABoundary, ecma.NtBoundary:
		return m.isWord(at-1) != m.isWord(at)
	case ecma.NtNonECMABoundary, ecma.NtNonboundary:
		return m.isWord(at-1) == m.isWord(at)
	default:
		return false
	}
}

func (m *match) isWord(i int) bool {
	return i >= 0 && i < len(m.text) && ecma.IsECMAWordCharWithOptions(ecma.ECMAScript, m.text[i])
}
