package doctor

import (
	"errors"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// malformed makes a check that sends one bad frame, which must end the connection.
func malformed(name, title string, frame func(*visit) []byte, broken spec) check {
	run := func(v *visit) Finding {
		c := v.guest()
		must(c.SendRaw(frame(v)))
		// A broker may answer a ping before it has judged the frame ahead of it.
		err := errors.Join(c.Ping(), c.Ping())
		switch {
		case errors.Is(err, probe.ErrClosed):
			return found(OK, "connection closed")
		case len(c.Aside()) > 0:
			must(err)
			return found(Fault, "accepted, answered with %s", c.Aside()[0].Type)
		default:
			must(err)
			return found(Fault, "the connection stays open")
		}
	}
	return check{name: name, title: title, run: run, spec: broken, intrusive: true, since311: true, alone: true}
}

func withoutFlags(frame []byte) []byte {
	frame[0] &= 0xf0
	return frame
}

func badSubscribeFlags(v *visit) []byte {
	subscribe := packet.Subscribe{ID: 1, Subscriptions: []packet.Subscription{{Filter: []byte(v.topic)}}}
	return withoutFlags(subscribe.Append(nil, v.Version))
}

func badUnsubscribeFlags(v *visit) []byte {
	unsubscribe := packet.Unsubscribe{ID: 1, Filters: [][]byte{[]byte(v.topic)}}
	return withoutFlags(unsubscribe.Append(nil, v.Version))
}

func badPublish(qos packet.QoS, id packet.ID, topicSuffix string) func(*visit) []byte {
	return func(v *visit) []byte {
		message := probe.Message(v.topic+topicSuffix, qos, "malformed")
		message.ID = id
		return message.Append(nil, v.Version)
	}
}
