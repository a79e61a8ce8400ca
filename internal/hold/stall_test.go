package hold

import (
	"testing"
	"time"
)

// If it were put off, the next event would find the session's deadline passed with no excuse made.
func TestAStallInsideAnEventDoesNotPutTheDeadlineOff(t *testing.T) {
	const stall = time.Hour
	r := startRig(t)
	r.device("d")
	r.waitLink("d", true)
	a := r.lookup("d")
	a.inspect(func() {
		a.settle(time.Now().Add(-stall))
		if late := a.deadline.Time().Sub(a.machine.Deadline()); late > stall/2 {
			t.Error("the alarm is late by", late)
		}
	})
}
