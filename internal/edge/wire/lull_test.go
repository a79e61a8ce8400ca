package wire

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestALullIsWaitedOutButNoLongerThanAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lull Lull
		timer := time.NewTimer(0)
		wantWait := func(want time.Duration) {
			t.Helper()
			start := time.Now()
			if lull.wait(timer, Now().Add(time.Second)); time.Since(start) != want {
				t.Errorf("it waited %v, and not %v", time.Since(start), want)
			}
		}
		wantWait(0)
		lull.Begin()
		wantWait(time.Second)
		time.AfterFunc(time.Millisecond, lull.End)
		wantWait(time.Millisecond)
		wantWait(0)
	})
}
