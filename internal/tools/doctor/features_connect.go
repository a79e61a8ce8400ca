package doctor

import (
	"fmt"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func checkAssignedIDs(v *visit) Finding {
	c, err := v.try(probe.Clean(v.Version, ""))
	if no := v.rebuff("a CONNECT without a client id", err); no != nil {
		return *no
	}
	if id, _ := c.connack.Properties.Bytes(packet.AssignedClientIdentifier); len(id) == 0 {
		return found(Fault, "a client without an id is accepted, and is not told one")
	}
	return found(OK, "a client without an id is told one")
}

func checkReceiveMaximum(v *visit) Finding {
	const allowed, published = 2, 5
	if v.limits.MaxQoS == 0 {
		return found(Skipped, "needs QoS 1")
	}
	connect := probe.Clean(v.Version, v.newID())
	connect.Properties = connect.Properties.WithUint(packet.ReceiveMaximum, allowed)
	c, err := v.try(connect)
	if no := v.rebuff("a CONNECT with a Receive Maximum", err); no != nil {
		return *no
	}
	c.subscribe(1, v.topic)
	for n := range published {
		c.publish(v.topic, 1, fmt.Sprint(n))
	}
	first, err := c.Peek()
	must(err)
	inflight := map[packet.ID]bool{first.ID: true}
	for _, f := range v.unacknowledged(c) {
		inflight[f.Publish.ID] = true
	}
	if len(inflight) > allowed {
		return found(Fault, "sends %d unacknowledged to a client that allows %d", len(inflight), allowed)
	}
	return found(OK, "sends no more than the client allows")
}

func checkWillProperties(v *visit) Finding {
	connectWith := func(properties packet.Properties) (*client, error) {
		connect := probe.Clean(v.Version, v.newID())
		connect.Will = &packet.Will{Topic: []byte(v.topic), Payload: []byte("will"), Properties: properties}
		return v.try(connect)
	}
	if _, err := connectWith(nil); isRefusal(err) {
		return found(Skipped, "needs wills")
	}
	v.hangUp()
	dying, err := connectWith(packet.Properties{}.WithBytes(packet.ContentType, []byte("text/plain")).WithUser([]byte("from"), []byte("doctor")))
	if no := v.rebuff("a will with a content type and a user property", err); no != nil {
		return *no
	}
	if v.limits.SkipScreening {
		return found(Skipped, "accepted; to see the will needs two connections of one user")
	}
	watcher := v.guest()
	watcher.subscribe(0, v.topic)
	dying.Drop()
	will, err := watcher.Peek()
	must(err)
	for _, id := range []packet.PropertyID{packet.UserProperty, packet.ContentType} {
		if _, kept := will.Properties.Bytes(id); !kept {
			return found(Fault, "the will is sent without its %s", id)
		}
	}
	return found(OK, "sent with the will")
}
