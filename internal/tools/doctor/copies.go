package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// How many copies of a message a client with overlapping subscriptions gets.
const (
	oneCopy      = "one copy"
	copyForEach  = "a copy for each"
	unclearCount = "no clear rule"
)

func checkCopies(v *visit) Finding {
	status := OK
	var observed []string
	for _, version := range allVersions {
		if !v.limits.Speaks(version, false) {
			continue
		}
		finding, err := v.visit(v.ctx, "copies", version, countCopies)
		must(err)
		if finding.Observed == copyForEach {
			v.limits.CopyPerSubscription |= upstream.VersionOf(version)
		}
		if finding.Status != OK {
			status = finding.Status
		}
		observed = append(observed, fmt.Sprintf("%s in %s", finding.Observed, version))
	}
	return found(status, "%s", strings.Join(observed, "; "))
}

// countCopies publishes, at every QoS, to topics that match one, two and three filters. Each count
// must be exact, since mqttwall drops what it takes for a copy.
func countCopies(v *visit) Finding {
	c, highest := v.guest(), v.limits.MaxQoS
	for _, filter := range []string{"/#", "/+/x", "/b/x"} {
		c.subscribe(highest, v.topic+filter)
	}
	topics := []string{v.topic + "/a", v.topic + "/a/x", v.topic + "/b/x"}
	payload := func(topic string, qos packet.QoS) string {
		return fmt.Sprint(strings.TrimPrefix(topic, v.topic), " ", qos)
	}
	for qos := range highest + 1 {
		for _, topic := range topics {
			c.publish(topic, qos, payload(topic, qos))
		}
	}
	h := v.drain(c, c, topics[0], highest)
	h.messages = slices.DeleteFunc(h.messages, func(m packet.Publish) bool { return m.Dup })
	single, each := true, true
	for qos := range highest + 1 {
		for i, topic := range topics {
			copies := len(h.copies(payload(topic, qos)))
			single, each = single && copies == 1, each && copies == i+1
		}
	}
	switch {
	case single:
		return found(OK, oneCopy)
	case each:
		return found(Note, copyForEach)
	default:
		return found(Note, unclearCount)
	}
}
