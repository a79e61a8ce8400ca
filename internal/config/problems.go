package config

import "github.com/mqttwall/mqttwall/internal/config/tomlbind"

// Problem is one mistake or warning.
type Problem = tomlbind.Problem

// Error lists all mistakes of a configuration, and its warnings, in the order of their lines.
type Error = tomlbind.Error

// problems is what a check works with: the place of its table, and the whole configuration.
type problems struct {
	tomlbind.Place
	config *Config
}

// checked is a table with conditions that its tags cannot state.
type checked interface{ check(problems) }

func (p problems) in(key string) problems { return problems{p.In(key), p.config} }

func (p problems) item(i int) problems { return problems{p.Item(i), p.config} }

func (p problems) root() problems { return problems{p.Root(), p.config} }

// together requires both keys or neither, and reports whether that holds.
func (p problems) together(first string, hasFirst bool, second string, hasSecond bool) bool {
	switch {
	case hasFirst && !hasSecond:
		p.Errorf(second, "must be set together with %s", first)
	case hasSecond && !hasFirst:
		p.Errorf(first, "must be set together with %s", second)
	}
	return hasFirst == hasSecond
}
