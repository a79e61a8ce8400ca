package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// quiet is how long a check listens for stragglers once its marker has come.
const quiet = 200 * time.Millisecond

// visit is one check's use of the broker. It knows what to clean up.
type visit struct {
	*examination
	// Version hides the examination's, which some checks depart from.
	Version  packet.Version
	ctx      context.Context
	topic    string
	open     []*client
	sessions []string // the ids that were used with a lasting session
	retained bool     // on topic
	markers  int
}

type client struct {
	*probe.Client
	connack packet.Connack
}

// abandoned carries an error from must up to visit, and no further.
type abandoned struct{ err error }

// must abandons the check on an error, so that checks read as plain scripts.
func must(err error) {
	if err != nil {
		panic(abandoned{err})
	}
}

func (e *examination) visit(ctx context.Context, name string, version packet.Version, run func(*visit) Finding) (finding Finding, err error) {
	v := &visit{examination: e, Version: version, ctx: ctx, topic: e.TopicPrefix + "/" + e.run + "/" + name}
	defer v.cleanUp()
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case abandoned:
			err = cause.err
		default:
			panic(cause)
		}
	}()
	return run(v), nil
}

func (v *visit) newID() string {
	v.clients++
	return fmt.Sprintf("%s%s%d", v.ClientIDPrefix, v.run, v.clients)
}

// try connects with the user's credentials, unless connect has some.
func (v *visit) try(connect packet.Connect) (*client, error) {
	if err := v.ctx.Err(); err != nil {
		return nil, err
	}
	conn, err := v.dial(v.ctx)
	if err != nil {
		return nil, err
	}
	c := &client{Client: probe.New(conn)}
	c.Timeout = v.Timeout
	v.open = append(v.open, c)
	// A half-close makes the broker hang up, which ends any wait.
	context.AfterFunc(v.ctx, func() { c.HalfClose() })
	if !connect.HasUsername {
		connect = probe.Login(connect, v.Username, v.Password)
	}
	c.connack, err = c.Connect(connect)
	return c, err
}

// guest connects a new client with a clean session.
func (v *visit) guest() *client {
	c, err := v.try(probe.Clean(v.Version, v.newID()))
	must(err)
	return c
}

// resume connects with a lasting session.
func (v *visit) resume(id string) *client {
	if !slices.Contains(v.sessions, id) {
		v.sessions = append(v.sessions, id)
	}
	c, err := v.try(probe.Persistent(v.Version, id))
	must(err)
	return c
}

// subscribe returns the granted QoS.
func (c *client) subscribe(qos packet.QoS, filter string) packet.QoS {
	codes, err := c.Subscribe(qos, filter)
	must(err)
	if codes[0].Failed() {
		must(fmt.Errorf("the subscription to %s was refused; see --topic-prefix", filter))
	}
	return packet.QoS(codes[0])
}

func (c *client) publish(topic string, qos packet.QoS, payload string) {
	must(c.Publish(probe.Message(topic, qos, payload)))
}

// window is the most unacknowledged publishes, up to want, that the broker allows.
func (c *client) window(want int) int {
	if allowed, ok := c.connack.Properties.Uint(packet.ReceiveMaximum); ok {
		return max(1, min(want, int(allowed)))
	}
	return want
}

// declaresUnavailable reports whether the CONNACK says that something is unavailable.
func (c *client) declaresUnavailable(available packet.PropertyID) bool {
	value, ok := c.connack.Properties.Uint(available)
	return ok && value == 0
}

// retainedMessage returns one for the visit's topic, which cleanUp will clear.
func (v *visit) retainedMessage() packet.Publish {
	message := probe.Message(v.topic, min(v.limits.MaxQoS, 1), "retained")
	message.Retain, v.retained = true, true
	return message
}

// hangUp ends all of the visit's connections so far.
func (v *visit) hangUp() {
	var all sync.WaitGroup
	for _, c := range v.open {
		all.Go(c.Disconnect)
	}
	all.Wait()
	v.open = nil
}

// cleanUp removes the visit's sessions and retained message, even after an interrupt.
func (v *visit) cleanUp() {
	v.ctx = context.WithoutCancel(v.ctx)
	v.hangUp()
	for _, id := range v.sessions {
		if _, err := v.try(probe.Clean(v.Version, id)); err != nil {
			v.leftOver = append(v.leftOver, "the session "+id)
		}
		v.hangUp()
	}
	if v.retained {
		c, err := v.try(probe.Clean(v.Version, v.newID()))
		if err != nil || c.Publish(packet.Publish{Topic: []byte(v.topic), QoS: min(v.limits.MaxQoS, 1), Retain: true}) != nil {
			v.leftOver = append(v.leftOver, "the retained message on "+v.topic)
		}
		v.hangUp()
	}
}

// isRefusal tells a broker's no from a broker that does not answer.
func isRefusal(err error) bool {
	_, refused := errors.AsType[*probe.RefusedError](err)
	return refused || errors.Is(err, probe.ErrClosed)
}
