package payload

import (
	"encoding/json"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// The keywords that compare values do so by a canonical form, in linear time. The library reads
// two numbers anew for each entry of an enum, and a payload can make all its items collide in the
// library's hash for uniqueItems.

// appendCanonical appends bytes that are the same for two values only if JSON Schema calls them equal.
func appendCanonical(dst []byte, value any, m *meter) []byte {
	m.spend(1)
	switch value := value.(type) {
	case bool:
		return strconv.AppendBool(dst, value)
	case string:
		m.spend(len(value) / scannedBytesPerStep)
		return append(append(strconv.AppendInt(append(dst, '"'), int64(len(value)), 10), ':'), value...)
	case json.Number:
		m.spendEach(2, fractionSteps(value))
		fraction, ok := new(big.Rat).SetString(string(value))
		if !ok { // only in a schema, and too large to equal a payload's
			return append(dst, '?')
		}
		return append(fraction.Denom().Append(append(fraction.Num().Append(dst, 16), '/'), 16), ';')
	case []any:
		dst = append(dst, '[')
		for _, item := range value {
			dst = appendCanonical(dst, item, m)
		}
		return append(dst, ']')
	case map[string]any:
		m.spendEach(1+len(value), 2*entrySteps)
		dst = append(dst, '{')
		for _, name := range slices.Sorted(maps.Keys(value)) {
			dst = appendCanonical(appendCanonical(dst, name, m), value[name], m)
		}
		return append(dst, '}')
	}
	return append(dst, "null"...)
}

// choice is an enum or a const.
type choice struct {
	keyword jsonschema.ErrorKind
	values  map[string]bool
	nests   bool // an array or an object is among them
}

func newChoice(keyword jsonschema.ErrorKind, values ...any) choice {
	c := choice{keyword: keyword, values: map[string]bool{}}
	for _, value := range values {
		c.values[string(appendCanonical(nil, value, &meter{left: math.MaxInt64}))] = true
		c.nests = c.nests || nests(value)
	}
	return c
}

func nests(value any) bool {
	switch value.(type) {
	case []any, map[string]any:
		return true
	}
	return false
}

func (c *choice) has(value any, m *meter) bool {
	return (c.nests || !nests(value)) && c.values[string(appendCanonical(nil, value, m))]
}

type uniqueItems struct{}

// Validate implements jsonschema.SchemaExt.
func (uniqueItems) Validate(ctx *jsonschema.ValidatorContext, value any) {
	items, _ := value.([]any)
	m, seen := runOf(ctx).meter, map[string]bool{}
	var form []byte
	for _, item := range items {
		m.spend(entrySteps)
		if form = appendCanonical(form[:0], item, m); seen[string(form)] {
			ctx.AddError(new(kind.UniqueItems))
			return
		}
		seen[string(form)] = true
	}
}
