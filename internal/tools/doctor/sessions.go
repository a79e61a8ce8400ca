package doctor

import (
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// The lengths of the trial backlog, without and with Options.Intrusive.
const (
	gentleBacklog    = 100
	intrusiveBacklog = 2000
)

// subscribed starts a lasting session with a subscription to the visit's topic.
func (v *visit) subscribed(qos packet.QoS) (id string, c *client) {
	id = v.newID()
	c = v.resume(id)
	c.subscribe(qos, v.topic)
	return id, c
}

func checkSessionPresent(v *visit) Finding {
	id, first := v.subscribed(0)
	first.Disconnect()
	switch {
	case first.connack.SessionPresent:
		return found(Fault, "1 for a new session")
	case !v.resume(id).connack.SessionPresent:
		return found(Fault, "0 for a returning client")
	default:
		return found(OK, "0 at first, 1 on return")
	}
}

func checkSubscriptions(v *visit) Finding {
	qos := min(v.limits.MaxQoS, 1)
	id, subscriber := v.subscribed(qos)
	subscriber.Disconnect()
	subscriber, publisher := v.resume(id), v.guest()
	subscriber.subscribe(qos, v.topic+"/marker")
	publisher.publish(v.topic, qos, "live")
	if len(v.drain(subscriber, publisher, v.topic+"/marker", qos).copies("live")) == 0 {
		return found(Fault, "forgotten")
	}
	return found(OK, "kept")
}

func checkOfflineQueue(v *visit) Finding {
	highest := v.limits.MaxQoS
	id, subscriber := v.subscribed(highest)
	subscriber.Disconnect()
	publisher := v.guest()
	publisher.publish(v.topic, 1, "first")
	publisher.publish(v.topic, highest, "second")
	publisher.publish(v.topic, highest, "third")
	arrived, status := v.comeBack(id, publisher, highest).distinct(), OK
	if arrived < 3 {
		status = Fault
	}
	return found(status, "%d of 3 delivered on return", arrived)
}

// awaitingAck leaves a subscriber with one message received and not acknowledged.
func (v *visit) awaitingAck(qos packet.QoS) (id string, subscriber, publisher *client, first packet.Publish) {
	id, subscriber = v.subscribed(qos)
	publisher = v.guest()
	publisher.publish(v.topic, qos, "in flight")
	first, err := subscriber.Peek()
	must(err)
	return id, subscriber, publisher, first
}

func checkResend(v *visit) Finding {
	id, subscriber, publisher, first := v.awaitingAck(1)
	subscriber.Drop()
	switch again := v.comeBack(id, publisher, 1).copies("in flight"); {
	case len(again) == 0:
		return found(Fault, "never sent again")
	case !again[0].Dup:
		return found(Fault, "sent again with DUP 0")
	case again[0].ID != first.ID:
		return found(Fault, "sent again under another packet id")
	default:
		return found(OK, "sent again with DUP 1 and the same id")
	}
}

func checkResendPubrel(v *visit) Finding {
	id, subscriber, publisher, first := v.awaitingAck(2)
	must(subscriber.SendAck(packet.PUBREC, first.ID))
	must(subscriber.AwaitAck(packet.PUBREL, first.ID))
	subscriber.Drop()
	// A QoS 1 marker has no PUBREL that could be taken for the one awaited.
	switch h := v.comeBack(id, publisher, 1); {
	case len(h.copies("in flight")) > 0:
		return found(Fault, "the PUBLISH is sent again instead")
	case !slices.Contains(h.released, first.ID):
		return found(Fault, "never sent again")
	default:
		return found(OK, "sent again")
	}
}

// publishUnreleased takes a QoS 2 message as far as PUBREC.
func (c *client) publishUnreleased(message packet.Publish) error {
	if err := c.Send(&message); err != nil {
		return err
	}
	return c.AwaitAck(packet.PUBREC, message.ID)
}

func checkQoS2Duplicates(v *visit) Finding {
	subscriber, id := v.guest(), v.newID()
	subscriber.subscribe(2, v.topic)
	publisher := v.resume(id)
	message := probe.Message(v.topic, 2, "once")
	message.ID = publisher.NextID()
	must(publisher.publishUnreleased(message))
	publisher.Drop()

	// This is what a client does whose PUBREC was lost.
	publisher, message.Dup = v.resume(id), true
	must(publisher.Publish(message))
	if copies := len(v.drain(subscriber, publisher, v.topic, 2).copies("once")); copies != 1 {
		return found(Fault, "delivered %d times", copies)
	}
	return found(OK, "delivered once")
}

func checkQoS2Delivery(v *visit) Finding {
	subscriber, publisher := v.guest(), v.guest()
	subscriber.subscribe(1, v.topic)
	message := probe.Message(v.topic, 2, "early")
	message.ID = publisher.NextID()
	must(publisher.publishUnreleased(message))
	v.limits.QoS2AtPublish = len(v.drain(subscriber, v.guest(), v.topic, 1).copies("early")) > 0
	must(publisher.Release(message.ID))
	if v.limits.QoS2AtPublish {
		return found(OK, "at PUBLISH")
	}
	return found(OK, "at PUBREL")
}

func checkBacklog(v *visit) Finding {
	if statusOf(v.findings, OfflineQueue) == Fault {
		return found(Skipped, "needs a queue for absent clients")
	}
	count := v.burst()
	id, subscriber := v.subscribed(1)
	subscriber.Disconnect()
	publisher := v.guest()
	accepted := v.flood(publisher, count, time.Hour)
	switch arrived := v.comeBack(id, publisher, 1).distinct(); {
	case arrived < accepted:
		return found(Fault, "%d acknowledged, %d delivered, the rest dropped silently", accepted, arrived)
	case accepted < count:
		return found(Note, "%d of %d accepted and delivered, the rest refused", accepted, count)
	default:
		return found(OK, "all %d delivered", count)
	}
}

// burst is how many messages a check may pile up for one subscriber.
func (v *visit) burst() int {
	if v.Intrusive {
		return intrusiveBacklog
	}
	return gentleBacklog
}
