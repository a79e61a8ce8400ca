package validate

import (
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// Direction says which side sent a frame.
type Direction uint8

// The two directions.
const (
	FromClient Direction = iota
	FromBroker
)

// Reverse returns the other direction.
func (d Direction) Reverse() Direction { return d ^ 1 }

// String returns "client" or "broker".
func (d Direction) String() string {
	if d == FromBroker {
		return "broker"
	}
	return "client"
}

// Action is what is done about a violation. The zero Action means that a check
// does not apply to a direction.
type Action uint8

// The actions, mildest first.
const (
	ActionLog    Action = iota + 1 // forward the frame as it is
	ActionRepair                   // forward the one valid frame that can have been meant
	ActionDrop                     // acknowledge a PUBLISH and drop it; close on any other packet
	ActionClose                    // end the connection
)

// String returns "log", "repair", "drop" or "close", and "" for the zero Action.
func (a Action) String() string {
	if a > ActionClose {
		return ""
	}
	return [...]string{"", "log", "repair", "drop", "close"}[a]
}

// Check is one entry of the catalogue. Checks can be compared with ==.
type Check struct {
	name, summary string
	actions       actions
	code          packet.Code // for the offender, when the connection is closed
	v311, v5      string      // statement numbers; the first is cited unless another fits better
	repairable    bool
	fixed         bool
}

// actions holds the default for each [Direction].
type actions [2]Action

var catalog []*Check

func define(c Check) *Check {
	catalog = append(catalog, &c)
	return &c
}

// Checks returns the whole catalogue, sorted by name.
func Checks() []*Check {
	return slices.SortedFunc(slices.Values(catalog), func(a, b *Check) int { return strings.Compare(a.name, b.name) })
}

// Lookup finds a check by its name.
func Lookup(name string) (*Check, bool) {
	for _, c := range catalog {
		if c.name == name {
			return c, true
		}
	}
	return nil, false
}

// Name returns the check's stable name, such as "subscribe.flags".
func (c *Check) Name() string { return c.name }

// String returns the check's name.
func (c *Check) String() string { return c.name }

// Summary says in a sentence what the check finds.
func (c *Check) Summary() string { return c.summary }

// Default returns the action that is taken unless mode or exception say otherwise.
func (c *Check) Default(from Direction) Action { return c.actions[from] }

// Code returns the 5.0 reason code for closing on this check.
func (c *Check) Code() packet.Code { return c.code }

// Repairable reports whether an exception may ask for [ActionRepair].
func (c *Check) Repairable() bool { return c.repairable }

// Fixed reports whether the check closes in every mode, whatever the exceptions.
func (c *Check) Fixed() bool { return c.fixed }

// Statements returns the normative statements of a version that the check
// enforces, such as "MQTT-3.8.1-1". MQTT 3.1 numbers none.
func (c *Check) Statements(v packet.Version) []string {
	ids := strings.Fields(byVersion(v, c.v311, c.v5))
	for i, number := range ids {
		ids[i] = statementPrefix + number
	}
	return ids
}

const statementPrefix = "MQTT-"

func byVersion(v packet.Version, v311, v5 string) string {
	switch v {
	case packet.V5:
		return v5
	case packet.V31:
		return ""
	default:
		return v311
	}
}

// statement returns the first of the statement numbers for v, as an id.
func statement(v packet.Version, v311, v5 string) string {
	number, _, _ := strings.Cut(byVersion(v, v311, v5), " ")
	if number == "" {
		return ""
	}
	return statementPrefix + number
}
