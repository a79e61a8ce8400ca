package doctor

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
)

// Cost is what held sessions ask of the broker: one link for each device, awake or not.
type Cost struct {
	PingSeconds int `json:"ping_seconds"` // between pings on one idle link
	// The rest is measured, with Options.Intrusive only.
	Links         int  `json:"links,omitempty"`      // idle connections that were accepted
	Refused       bool `json:"refused,omitempty"`    // the next one was not
	RateAlone     int  `json:"rate_alone,omitempty"` // QoS 1 publishes a second
	RateWithLinks int  `json:"rate_with_links,omitempty"`
}

// slowed reports whether the idle connections took over three quarters of the throughput. With only
// a few of them, other work on the machine is the likelier cause.
func (c Cost) slowed() bool {
	const few = 100
	return c.Links >= few && c.RateWithLinks < c.RateAlone/4
}

// measureWithLinks keeps the best of up to three runs, as one stall can spoil so short a run.
func (c *Cost) measureWithLinks(rate func() int) {
	for range 3 {
		if c.RateWithLinks = max(c.RateWithLinks, rate()); !c.slowed() {
			return
		}
	}
}

func checkLinks(v *visit) Finding {
	publisher := v.guest()
	alone := v.publishRate(publisher)
	for v.cost.Links < v.Links && !v.cost.Refused {
		if _, err := v.try(probe.Clean(v.Version, v.newID())); err != nil {
			must(v.ctx.Err())
			if errors.Is(err, syscall.EMFILE) {
				must(fmt.Errorf("the doctor itself ran out of open files after %d connections; raise ulimit -n", v.cost.Links))
			}
			v.cost.Refused = true
		} else {
			v.cost.Links++
		}
	}
	v.cost.RateAlone = alone
	v.cost.measureWithLinks(func() int { return v.publishRate(publisher) })
	if v.cost.Refused {
		// Relayed clients and the screening of passwords need some of the connections.
		v.limits.MaxLinks = max(1, v.cost.Links*9/10)
		return found(Note, "%d accepted, and no more", v.cost.Links)
	}
	return found(OK, "%d or more", v.cost.Links)
}

// publishRate publishes for a second, but no more than a few thousand messages.
func (v *visit) publishRate(publisher *client) int {
	start := time.Now()
	count := v.flood(publisher, 4000, time.Second)
	return int(float64(count) / max(time.Since(start), time.Millisecond).Seconds())
}
