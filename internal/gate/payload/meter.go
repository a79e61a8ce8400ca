package payload

import (
	"errors"

	"github.com/mqttwall/mqttwall/rules"
)

// A payload may take baseSteps under a schema, and stepsPerByte more for each of its bytes.
const (
	baseSteps    = 1_000_000
	stepsPerByte = 64
)

var errTooCostly = errors.New("the payload takes too much work to hold to the schema")

// meter counts the work on one payload, before it is done.
type meter struct {
	left      int64
	allowance *rules.Allowance
	stopped   error
}

func newMeter(size int, a *rules.Allowance) *meter {
	return &meter{left: baseSteps + stepsPerByte*int64(size), allowance: a}
}

func (m *meter) spend(steps int) { m.spendEach(1, steps) }

// spendEach panics if the steps are not there, which is the only way out of the schema library.
func (m *meter) spendEach(count, steps int) {
	total := int64(count) * int64(steps)
	switch m.left -= total; {
	case m.left < 0:
		m.stop(errTooCostly)
	case !m.allowance.Spend(total):
		m.stop(errStopped)
	}
}

func (m *meter) stop(why error) {
	m.stopped = why
	panic(why)
}

// catch, deferred, turns the meter's own panic into an error.
func (m *meter) catch(err *error) {
	if m.stopped != nil {
		_ = recover()
		*err = m.stopped
	}
}
