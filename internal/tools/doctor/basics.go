package doctor

import (
	"errors"
	"fmt"
	"slices"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func checkSecondConnection(v *visit) Finding {
	first := v.guest()
	_, err := v.try(probe.Clean(v.Version, v.newID()))
	if err == nil {
		err = first.Ping()
	}
	if isRefusal(err) {
		v.limits.SkipScreening = true
		return found(Note, "only one at a time stays connected")
	}
	must(err)
	return found(OK, "both stay connected")
}

func checkQoS(v *visit) Finding {
	c := v.guest()
	highest := min(c.subscribe(2, v.topic+"/unused"), 2)
	if announced, ok := c.connack.Properties.Uint(packet.MaximumQoS); ok && announced < uint32(highest) {
		highest = packet.QoS(announced)
	}
	for ; highest > 0; highest-- {
		err := c.Publish(probe.Message(v.topic, highest, "qos"))
		if !isRefusal(err) {
			must(err)
			break
		}
		v.hangUp()
		c = v.guest()
	}
	if v.limits.MaxQoS = highest; highest < 2 {
		return found(Note, "QoS %d", highest)
	}
	return found(OK, "QoS 2")
}

func checkOverlap(v *visit) Finding {
	subscriber, publisher := v.guest(), v.guest()
	// The lower QoS comes first for one topic and last for the other.
	one, other := v.topic+"/a/x", v.topic+"/b/x"
	subscriber.subscribe(0, one)
	subscriber.subscribe(1, v.topic+"/+/x")
	subscriber.subscribe(0, other)
	subscriber.subscribe(0, v.topic+"/b/#")
	publisher.publish(one, 1, one)
	publisher.publish(other, 1, other)
	h := v.drain(subscriber, publisher, one, 1)
	for _, payload := range []string{one, other} {
		if len(h.copies(payload)) == 0 {
			must(errors.New("a message did not arrive"))
		}
		if !slices.ContainsFunc(h.copies(payload), func(m packet.Publish) bool { return m.QoS == 1 }) {
			return found(Fault, "delivered below the highest QoS subscribed")
		}
	}
	if len(h.copies(one)) > 1 {
		return found(Note, "a copy for each")
	}
	return found(OK, "one copy, at the highest QoS")
}

func checkRetained(v *visit) Finding {
	publisher, subscriber := v.guest(), v.guest()
	if publisher.declaresUnavailable(packet.RetainAvailable) {
		return found(Note, "not offered")
	}
	must(publisher.Publish(v.retainedMessage()))
	subscriber.subscribe(1, v.topic)
	switch copies := v.drain(subscriber, publisher, v.topic, 1).copies("retained"); {
	case len(copies) == 0:
		return found(Fault, "not sent to a new subscriber")
	case copies[0].QoS != 1:
		return found(Fault, "QoS 1 is replayed at QoS %d", copies[0].QoS)
	default:
		return found(OK, "replayed at its QoS")
	}
}

func checkWrongPassword(v *visit) Finding {
	if v.Password == "" {
		return found(Skipped, "needs a password")
	}
	id := v.newID()
	owner := v.resume(id)
	_, err := v.try(probe.Login(probe.Persistent(v.Version, id), v.Username, "not-"+v.run))
	if err == nil {
		return found(Note, "the broker does not check the password")
	} else if !isRefusal(err) {
		must(err)
	}
	if err = owner.Ping(); isRefusal(err) {
		finding := found(Fault, "refused, but the live client is evicted")
		finding.Spec = []string{fmt.Sprintf("%s section 3.1.4", max(v.Version, packet.V311))}
		return finding
	}
	must(err)
	return found(OK, "refused; the live client stays")
}
