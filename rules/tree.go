package rules

import (
	"bytes"
	"slices"
	"strings"
)

// node is one level in a tree of topic patterns, with a T where a pattern ends.
type node[T any] struct {
	hasHash, hasEnd bool
	hash            T // of the pattern that ends in # below this level
	end             T // of the pattern that ends at this level
	plus            *node[T]
	literal         map[string]*node[T]
	templates       []templateEdge[T]
}

type templateEdge[T any] struct {
	level    string
	template template
	next     *node[T]
}

// at returns the T of a valid pattern, adding it if it is new.
func (n *node[T]) at(pattern string, p *placeholders) *T {
	for level := range strings.SplitSeq(pattern, "/") {
		if level == "#" {
			n.hasHash = true
			return &n.hash
		}
		n = n.child(level, p)
	}
	n.hasEnd = true
	return &n.end
}

func (n *node[T]) child(level string, p *placeholders) *node[T] {
	if level == "+" {
		if n.plus == nil {
			n.plus = new(node[T])
		}
		return n.plus
	}
	if t := p.parse(level); len(t.vars) > 0 {
		i := slices.IndexFunc(n.templates, func(e templateEdge[T]) bool { return e.level == level })
		if i < 0 {
			i = len(n.templates)
			n.templates = append(n.templates, templateEdge[T]{level, t, new(node[T])})
		}
		return n.templates[i].next
	}
	if n.literal == nil {
		n.literal = map[string]*node[T]{}
	}
	if n.literal[level] == nil {
		n.literal[level] = new(node[T])
	}
	return n.literal[level]
}

// stretch records the ways in which a pattern had to be read generously to
// match. A match that needed any may refuse, but must not permit.
type stretch uint8

const (
	wildcardOverDollar stretch = 1 << iota // a leading + or # stood for a level that begins with $
	valueAsDollar                          // a client's value supplied the leading $
	valueOverSlash                         // a client's value spanned several levels
)

// covering visits every pattern that matches all the topics that filter does.
// A topic name is a filter that matches itself alone, so this is matching too.
func (n *node[T]) covering(filter []byte, v *values, visit func(*T, stretch)) {
	// No topic is empty (MQTT-4.7.3-1), so these two reach at least one more level.
	switch string(filter) {
	case "#":
		filter = anyTopic
	case "/#":
		filter = anyRootedTopic
	}
	n.descend(filter, v, 0, hasPrefix(filter, "$"), visit)
}

var anyTopic, anyRootedTopic = []byte("+/#"), []byte("/+/#")

// descend matches the first level of rest against the children of n.
func (n *node[T]) descend(rest []byte, v *values, s stretch, dollar bool, visit func(*T, stretch)) {
	wild := s
	if dollar {
		wild |= wildcardOverDollar
	}
	if n.hasHash {
		visit(&n.hash, wild)
	}
	if string(rest) == "#" {
		return
	}
	size := bytes.IndexByte(rest, '/')
	if size < 0 {
		size = len(rest)
	}
	if n.plus != nil {
		n.plus.arrive(rest[size:], v, wild, visit)
	}
	if next := n.literal[string(rest[:size])]; next != nil {
		next.arrive(rest[size:], v, s, visit)
	}
	for i := range n.templates {
		edge := &n.templates[i]
		span := edge.template.span(rest, v)
		if span < 0 {
			continue
		}
		filled := s
		if span > size {
			filled |= valueOverSlash
		}
		if dollar && edge.template.text[0] == "" {
			filled |= valueAsDollar
		}
		edge.next.arrive(rest[span:], v, filled, visit)
	}
}

// arrive goes on from a level that has matched. rest is empty or begins with a slash.
func (n *node[T]) arrive(rest []byte, v *values, s stretch, visit func(*T, stretch)) {
	if len(rest) > 0 {
		n.descend(rest[1:], v, s, false, visit)
		return
	}
	if n.hasEnd {
		visit(&n.end, s)
	}
	if n.hasHash {
		visit(&n.hash, s) // "a/#" matches "a" (MQTT-4.7.1-2)
	}
}
