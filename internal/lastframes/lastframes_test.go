package lastframes

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

func login(id, password string) *packet.Connect {
	return &packet.Connect{ClientID: []byte(id), Password: []byte(password)}
}

func always() bool { return true }

func requireWait(ctx context.Context, t *testing.T, turn *Turn, want time.Duration) {
	t.Helper()
	start := time.Now()
	turn.Wait(ctx)
	if got := time.Since(start); got < want || got > want+min(want, maxPause) {
		t.Errorf("waited %v, want %v", got, want)
	}
}

func TestWhoWaitsForWhom(t *testing.T) {
	for name, c := range map[string]struct {
		id, nextUpstream string
		next             *packet.Connect
		accepted, quiet  bool
		want             time.Duration
	}{
		"the same login":             {id: "a", nextUpstream: "u", next: login("a", "p"), want: maxWait},
		"a new password":             {id: "a", nextUpstream: "u", next: login("a", "new"), accepted: true, want: maxWait},
		"the owner after a stranger": {id: "a", nextUpstream: "u", next: login("a", "right")},
		"a quiet connection":         {id: "a", nextUpstream: "u", next: login("a", "p"), accepted: true, quiet: true},
		"another id":                 {id: "a", nextUpstream: "u", next: login("b", "p"), accepted: true},
		"another upstream":           {id: "a", nextUpstream: "v", next: login("a", "p"), accepted: true},
		"no id":                      {nextUpstream: "u", next: login("", "p"), accepted: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var r Registry
				first := r.Join("u", login(c.id, "p"), func() bool { return !c.quiet })
				if c.accepted {
					first.Accepted()
				}
				second := r.Join(c.nextUpstream, c.next, always)
				requireWait(t.Context(), t, first, 0)
				requireWait(t.Context(), t, second, c.want)
				first.Leave()
				second.Leave()
				second.Accepted()
				if len(r.turns) > 0 {
					t.Errorf("the registry keeps %v", r.turns)
				}
			})
		})
	}
}

func TestAWaitEndsWithTheEarlierConnectionOrInTimeForTheDial(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r Registry
		time.AfterFunc(time.Second, r.Join("u", login("a", ""), always).Leave)
		requireWait(t.Context(), t, r.Join("u", login("a", ""), always), time.Second)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		requireWait(ctx, t, r.Join("u", login("a", ""), always), time.Second/2)
	})
}

func TestStrangersDoNotPushTheOwnerOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r Registry
		r.Join("u", login("a", "right"), always).Accepted()
		for range 10 * maxPerKey {
			if n := len(r.Join("u", login("a", "wrong"), always).earlier); n > 1+maxPerKey {
				t.Fatalf("a connection has %d to look at", n)
			}
		}
		requireWait(t.Context(), t, r.Join("u", login("a", "right"), always), maxWait)
	})
}
