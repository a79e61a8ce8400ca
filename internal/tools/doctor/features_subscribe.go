package doctor

import (
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

var (
	declaredUnavailable = Finding{Status: Note, Observed: "its CONNACK declares them unavailable"}
	needsRetained       = Finding{Status: Skipped, Observed: "needs retained messages"}
)

// request subscribes with options, and returns the broker's rebuff, if any.
func (v *visit) request(c *client, subscription packet.Subscription, properties packet.Properties) *Finding {
	codes, err := c.SubscribeWith(properties, subscription)
	if err == nil && codes[0].Failed() {
		err = &probe.RefusedError{Type: packet.SUBACK, Code: codes[0]}
	}
	return v.rebuff("such a SUBSCRIBE", err)
}

// arrives reports whether a client gets what it publishes to the visit's topic.
func (v *visit) arrives(c *client) bool {
	markers := v.topic + "/marker"
	c.subscribe(0, markers)
	c.publish(v.topic, 0, "own")
	return len(v.drain(c, c, markers, 0).copies("own")) > 0
}

func checkSharedSubscriptions(v *visit) Finding {
	c := v.guest()
	if c.declaresUnavailable(packet.SharedSubscriptionAvailable) {
		return declaredUnavailable
	}
	if no := v.request(c, packet.Subscription{Filter: []byte("$share/" + v.run + "/" + v.topic)}, nil); no != nil {
		return *no
	}
	if !v.arrives(c) {
		return found(Fault, "granted, and nothing is delivered")
	}
	return found(OK, "delivered")
}

func checkSubscriptionIDs(v *visit) Finding {
	const identifier = 7
	c := v.guest()
	if c.declaresUnavailable(packet.SubscriptionIdentifierAvailable) {
		return declaredUnavailable
	}
	properties := packet.Properties{}.WithUint(packet.SubscriptionIdentifier, identifier)
	if no := v.request(c, packet.Subscription{Filter: []byte(v.topic)}, properties); no != nil {
		return *no
	}
	message := v.roundTrip(c, probe.Message(v.topic, 0, "identified"))
	if got, _ := message.Properties.Uint(packet.SubscriptionIdentifier); got != identifier {
		return found(Fault, "granted, and messages come without the identifier")
	}
	return found(OK, "sent with the message")
}

func checkNoLocal(v *visit) Finding {
	c := v.guest()
	if no := v.request(c, packet.Subscription{Filter: []byte(v.topic), NoLocal: true}, nil); no != nil {
		return *no
	}
	if v.arrives(c) {
		return found(Fault, "granted, and the client gets its own messages")
	}
	return found(OK, "the client does not get its own messages")
}

func checkRetainAsPublished(v *visit) Finding {
	c := v.guest()
	if c.declaresUnavailable(packet.RetainAvailable) {
		return needsRetained
	}
	if no := v.request(c, packet.Subscription{Filter: []byte(v.topic), RetainAsPublished: true}, nil); no != nil {
		return *no
	}
	if !v.roundTrip(c, v.retainedMessage()).Retain {
		return found(Fault, "granted, and RETAIN is cleared")
	}
	return found(OK, "RETAIN is kept")
}

func checkRetainHandling(v *visit) Finding {
	const always, ifNew, never = 0, 1, 2
	c := v.guest()
	if c.declaresUnavailable(packet.RetainAvailable) {
		return needsRetained
	}
	message := v.retainedMessage()
	must(c.Publish(message))
	request := func(handling uint8) *Finding {
		return v.request(c, packet.Subscription{Filter: []byte(v.topic), RetainHandling: handling}, nil)
	}
	replayed := func() bool { return len(v.drain(c, c, v.topic, 0).copies(string(message.Payload))) > 0 }

	// The second finds the subscription of the first.
	for _, handling := range []uint8{never, ifNew} {
		if no := request(handling); no != nil {
			return *no
		}
	}
	if replayed() {
		return found(Fault, "granted, and the retained message is sent all the same")
	}
	must(c.Unsubscribe(v.topic))
	if no := request(ifNew); no != nil {
		return *no
	}
	if replayed() {
		return found(OK, "the retained message is sent only when asked for")
	}
	if request(always) == nil && replayed() {
		return found(Fault, "granted, and a new subscription does not get the retained message")
	}
	return needsRetained
}
