package hold

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// levelVerdictLasts is for how long one round of probes speaks for a protocol level.
const levelVerdictLasts = 10 * time.Second

// level is a protocol level, as a CONNECT has it.
type level struct {
	version packet.Version
	bridge  bool
}

// levels finds out whether a broker that gives a CONNECT no CONNACK does so for its protocol level.
// A broker that is full hangs up just the same, but does that at every level.
type levels struct {
	mu       sync.Mutex
	verdicts map[level]*levelVerdict
}

type levelVerdict struct {
	// done is closed once the fields below are set.
	done    chan struct{}
	refused bool
	until   time.Time
}

// understood stands for a level that has had a CONNACK. It is never probed.
var understood = new(levelVerdict)

// forget follows a reload, which may lead to another broker.
func (ls *levels) forget() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.verdicts = map[level]*levelVerdict{}
}

// answered says that the broker has understood such a CONNECT.
func (ls *levels) answered(connect *packet.Connect) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.verdicts[level{connect.Version, connect.Bridge}] = understood
}

// refuses reports whether the broker gives no CONNACK at the level of connect, and does at another.
func (ls *levels) refuses(ctx context.Context, up *upstream.Upstream, address string, connect *packet.Connect) bool {
	asked := level{connect.Version, connect.Bridge}
	verdict, isNew := ls.verdictOn(asked)
	switch {
	case verdict == understood:
		return false
	case isNew:
		refused := probeLevel(ctx, up, address, asked)
		ls.mu.Lock()
		verdict.refused, verdict.until = refused, time.Now().Add(levelVerdictLasts)
		ls.mu.Unlock()
		close(verdict.done)
		return refused
	}
	select {
	case <-verdict.done:
		return verdict.refused
	case <-ctx.Done():
		return false
	}
}

func (ls *levels) verdictOn(asked level) (_ *levelVerdict, isNew bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	verdict := ls.verdicts[asked]
	if isNew = verdict == nil || !verdict.until.IsZero() && time.Now().After(verdict.until); isNew {
		verdict = &levelVerdict{done: make(chan struct{})}
		ls.verdicts[asked] = verdict
	}
	return verdict, isNew
}

// probeLevel asks at the level before and after the others, as a full broker may have found room meanwhile.
func probeLevel(ctx context.Context, up *upstream.Upstream, address string, asked level) (refused bool) {
	understands := func(l level) bool { return up.Understands(ctx, address, l.version, l.bridge) }
	others := slices.DeleteFunc([]level{{version: packet.V311}, {version: packet.V5}, {version: packet.V31}}, func(l level) bool { return l == asked })
	return !understands(asked) && slices.ContainsFunc(others, understands) && !understands(asked) && ctx.Err() == nil
}
