package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// level is the protocol level of a CONNECT.
type level struct {
	version packet.Version
	bridge  bool
}

func (l level) String() string {
	if l.bridge {
		return "a " + l.version.String() + " bridge"
	}
	return l.version.String()
}

// attempt is how far a client got at one level.
type attempt struct {
	level
	reached, accepted bool
	connack           packet.Connack
	err               error // nil if the broker speaks the level
}

var errEcho = errors.New("a bridge gets its own messages back")

// attempt connects at a level, and sends a message through the broker.
func (e *examination) attempt(ctx context.Context, l level) attempt {
	a := attempt{level: l}
	_, a.err = e.visit(ctx, "access", l.version, func(v *visit) Finding {
		connect := probe.Clean(l.version, v.newID())
		connect.Bridge = l.bridge
		c, err := v.try(connect)
		if a.reached = c != nil; a.reached {
			a.connack = c.connack
		}
		must(err)
		a.accepted = true
		c.subscribe(0, v.topic)
		if !l.bridge {
			v.roundTrip(c, probe.Message(v.topic, 0, "round trip"))
		} else if v.echoesTo(c) {
			must(errEcho)
		}
		return Finding{}
	})
	return a
}

// echoesTo reports whether a subscribed bridge gets its own message.
func (v *visit) echoesTo(bridge *client) bool {
	bridge.publish(v.topic, 0, "own")
	if v.limits.SkipScreening {
		// No second client can send a marker.
		return len(v.unacknowledged(bridge)) > 0
	}
	must(bridge.Ping()) // The marker must not pass the message.
	return len(v.drain(bridge, v.guest(), v.topic, 0).copies("own")) > 0
}

// versionRefused includes any 3.x refusal of a 5.0 CONNECT: a broker that misreads one may blame the password.
func (a attempt) versionRefused() bool {
	refusal, refused := errors.AsType[*probe.RefusedError](a.err)
	return refused && !a.accepted &&
		(refusal.Code == packet.UnsupportedProtocolVersion || a.version == packet.V5 && !a.connack.Code.Failed())
}

func (a attempt) loginRefused() bool {
	_, refused := errors.AsType[*probe.RefusedError](a.err)
	return refused && !a.accepted && !a.versionRefused()
}

// failure says what the broker did instead of speaking the level.
func (a attempt) failure() string {
	switch {
	case errors.Is(a.err, errEcho):
		return fmt.Sprintf("sends %s its own messages back", a.level)
	case a.accepted:
		return fmt.Sprintf("accepts a CONNECT for %s, but passes no message on", a.level)
	case a.versionRefused():
		return fmt.Sprintf("refuses a CONNECT for %s", a.level)
	case a.loginRefused():
		return fmt.Sprintf("a CONNECT for %s is %s", a.level, a.err)
	case errors.Is(a.err, probe.ErrClosed):
		return fmt.Sprintf("hangs up on a CONNECT for %s", a.level)
	case errors.Is(a.err, probe.ErrTimeout):
		return fmt.Sprintf("does not answer a CONNECT for %s", a.level)
	default:
		return fmt.Sprintf("answers a CONNECT for %s, but not with a CONNACK of that version", a.level)
	}
}
