package differential_test

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func (c *client) runConnection(ctx context.Context, addr, password string) error {
	conn, err := probe.Dial(ctx, addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	connack, err := conn.Connect(c.connectPacket(password))
	if err != nil {
		return err
	}
	c.ledger.add(fact{login, c.id, "got in with " + password})
	c.begin(conn, connack.SessionPresent)
	for {
		frame, err := conn.Await(keepAlive, probe.Any)
		if err != nil {
			return err
		}
		c.handle(frame)
	}
}

func (c *client) noteEnd(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.gotConnack {
		c.failures++
	}
	c.conn, c.gotConnack, c.lastError = nil, false, err
	c.refused = c.refused || isRefusal(err)
}

// isRefusal tells a judgement on the credentials from "try again later".
func isRefusal(err error) bool {
	refusal, ok := errors.AsType[*probe.RefusedError](err)
	return ok && (refusal.Code == packet.BadUsernameOrPassword || refusal.Code == packet.NotAuthorized || refusal.Code == packet.Banned)
}

func (c *client) begin(conn *probe.Client, sessionPresent bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conn, c.gotConnack, c.acceptedAs = conn, true, conn.Version
	// 3.1 has no Session Present. Its firmware subscribes each time, and resumes its messages on trust.
	if c.writtenFor == packet.V31 {
		c.subscribed, sessionPresent = false, !c.clean
	}
	c.subscribed = c.subscribed && sessionPresent && !c.alwaysSubscribes
	if !c.subscribed {
		subscribe := conn.Subscription(2, c.filters()...)
		subscribe.ID = subscribeID
		c.write(subscribe)
	}
	if c.announces {
		c.announced[statusTopic(c.id)] = retainedMessage(statusTopic(c.id), 0, online)
		for _, m := range c.announced {
			c.write(&m)
		}
	}
	c.write(c.outbox.again(sessionPresent)...)
	c.write(c.outbox.due()...)
}

func (c *client) filters() []string { return append(strings.Fields(c.filter), echoTopic(c.id)) }

// write leaves it to the reader to notice a broken connection.
func (c *client) write(packets ...probe.Packet) {
	if c.conn != nil && len(packets) > 0 {
		_ = c.conn.Send(packets...)
	}
}

func (c *client) handle(f *probe.Frame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn == nil {
		return // It was cut, and these are frames that had been read before.
	}
	switch f.Type {
	case packet.SUBACK:
		c.subscribed = true
	case packet.PUBLISH:
		c.receive(f.Publish)
	case packet.PUBREL:
		c.write(&packet.Ack{Type: packet.PUBCOMP, ID: f.Ack.ID})
	case packet.PUBACK, packet.PUBREC, packet.PUBCOMP:
		c.write(c.outbox.acknowledged(f.Ack)...)
	}
}

func (c *client) receive(m packet.Publish) {
	switch topic, payload := string(m.Topic), string(m.Payload); {
	case topic == echoTopic(c.id):
		number, _ := strconv.Atoi(payload) // Anything else is no echo.
		c.echoHeard = max(c.echoHeard, number)
	case strings.HasPrefix(topic, statePrefix):
		c.values[topic] = payload
		if payload == offline {
			c.wills[topic]++
		}
	default:
		c.ledger.add(got(c.receiver(), topic, payload))
	}
	switch m.QoS {
	case 1:
		c.write(&packet.Ack{Type: packet.PUBACK, ID: m.ID})
	case 2:
		c.write(&packet.Ack{Type: packet.PUBREC, ID: m.ID})
	}
}

// receiver is the client, or the group in which any member may get a message.
func (c *client) receiver() string {
	if group, _, shared := packet.SplitShared([]byte(c.filter)); shared {
		return string(group)
	}
	return c.id
}
