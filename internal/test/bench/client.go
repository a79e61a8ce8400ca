package bench

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/rig"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// client is a load generator's connection. Unlike a probe.Client it allocates nothing per message,
// and sends the acknowledgements for one read in one write: it shares the cores with what it measures.
type client struct {
	t       *trial
	id      string
	conn    net.Conn
	resumed bool

	// These belong to the one goroutine that publishes.
	out, payload []byte
	published    uint32
	unsent       int64

	acknowledged atomic.Uint32
	leaving      atomic.Bool // the end of the connection is no fault
	asleep       atomic.Bool // it does not close when the server does
	answers      chan []byte
	ended        chan struct{}
	role
}

// role is what sets a client apart.
type role struct {
	// direct goes round the proxy, with a clean session.
	direct bool
	// progress, if set, is signalled after each read.
	progress chan struct{}
	// onMessage, if set, takes the payloads in place of the ledger.
	onMessage func(payload []byte)
	// tickets, if set, keeps the client's TLS session.
	tickets tls.ClientSessionCache
}

// properties are those of a typical 5.0 PUBLISH.
var properties = packet.Properties(nil).
	WithUint(packet.MessageExpiryInterval, 3600).
	WithBytes(packet.ContentType, []byte("application/octet-stream")).
	WithBytes(packet.ResponseTopic, []byte("replies/meters")).
	WithBytes(packet.CorrelationData, []byte("0123456789abcdef"))

func (t *trial) connect(id string, r role) (*client, error) {
	addr, hello := t.addr, probe.Clean(t.version, id)
	if r.direct {
		addr = t.brokerAddr
	} else if t.persistent {
		hello = probe.Persistent(t.version, id)
	}
	if t.login && !r.direct {
		hello = probe.Login(hello, "fleet", loginPassword)
	}
	conn, err := new(net.Dialer).DialContext(t.ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	t.atEnd(func() { _ = conn.Close() })
	context.AfterFunc(t.ctx, func() { _ = conn.SetDeadline(time.Now()) })
	c := &client{t: t, id: id, conn: conn, role: r, answers: make(chan []byte, 1), ended: make(chan struct{})}
	if !r.direct {
		if c.conn, err = t.layersOn(conn, r.tickets); err != nil {
			return nil, fmt.Errorf("%s: %w", id, err)
		}
	}
	go c.run()
	answer, err := c.ask(hello.Append(nil))
	if err != nil {
		return nil, err
	}
	var connack packet.Connack
	if connack.Parse(answer, t.version) != nil || connack.Code != packet.Success {
		return nil, fmt.Errorf("%s was refused: % x", id, answer)
	}
	c.resumed = connack.SessionPresent
	return c, nil
}

func (t *trial) subscriber(id, filter string, qos packet.QoS, r role) (*client, error) {
	c, err := t.connect(id, r)
	if err != nil {
		return nil, err
	}
	request := packet.Subscribe{ID: 1, Subscriptions: []packet.Subscription{{Filter: []byte(filter), QoS: qos}}}
	answer, err := c.ask(request.Append(nil, t.version))
	if err != nil {
		return nil, err
	}
	var suback packet.Suback
	if suback.Parse(answer, t.version) != nil || !slices.Equal(suback.Codes, []packet.Code{packet.Code(qos)}) {
		return nil, fmt.Errorf("%s was not granted %s: % x", id, filter, answer)
	}
	return c, nil
}

func (c *client) ask(request []byte) ([]byte, error) {
	if _, err := c.conn.Write(request); err != nil {
		return nil, fmt.Errorf("%s: %w", c.id, err)
	}
	select {
	case answer := <-c.answers:
		return answer, nil
	case <-c.t.ctx.Done():
		return nil, context.Cause(c.t.ctx)
	case <-time.After(rig.Patience):
		return nil, fmt.Errorf("%s got no answer to % .8x", c.id, request)
	}
}

func (c *client) ping() error {
	_, err := c.ask(packet.AppendPingreq(nil))
	return err
}

// leave says goodbye, and waits for the server to close.
func (c *client) leave() error {
	c.leaving.Store(true)
	if _, err := c.conn.Write(new(packet.Disconnect).Append(nil, c.t.version)); err != nil {
		return err
	}
	select {
	case <-c.ended:
		return nil
	case <-time.After(rig.Patience):
		return fmt.Errorf("%s was not closed after its DISCONNECT", c.id)
	}
}

func packetID(number uint32) packet.ID { return packet.ID(number%math.MaxUint16 + 1) }

// add queues the next message of s for flush.
func (c *client) add(s *stream, qos packet.QoS) {
	if c.payload == nil {
		c.payload = make([]byte, c.t.payload)
	}
	c.t.ledger.stamp(c.payload, s)
	message := packet.Publish{QoS: qos, Topic: s.topic, ID: packetID(c.published), Properties: properties, Payload: c.payload}
	c.out = message.Append(c.out, c.t.version)
	c.unsent++
	if qos > 0 {
		c.published++
		c.t.ledger.unacknowledged.Add(1)
	}
}

func (c *client) flush() error {
	c.t.ledger.sent.Add(c.unsent)
	_, err := c.conn.Write(c.out)
	c.out, c.unsent = c.out[:0], 0
	return err
}

// send publishes one QoS 1 message.
func (c *client) send(s *stream) error {
	c.add(s, 1)
	return c.flush()
}

func (c *client) inFlight() int { return int(c.published - c.acknowledged.Load()) }

func (c *client) run() {
	defer close(c.ended)
	if err := c.read(); !c.leaving.Load() {
		c.t.fail(fmt.Errorf("%s: %w", c.id, err))
	} else if !c.asleep.Load() {
		_ = c.conn.Close()
	}
}

func (c *client) read() error {
	const firstBuffer, largestBuffer = 256, 64 << 10
	in := make([]byte, 0, firstBuffer)
	var acks []byte
	for {
		n, err := c.conn.Read(in[len(in):cap(in)])
		if err != nil {
			return err
		}
		in = in[:len(in)+n]
		var rest []byte
		if rest, acks, err = c.consume(in, acks[:0]); err != nil {
			c.t.fail(fmt.Errorf("%s: %w", c.id, err))
			return err
		}
		if len(acks) > 0 {
			_, _ = c.conn.Write(acks) // a failure shows in the next read
		}
		// Only a frame that does not fit takes the buffer beyond largestBuffer.
		if len(in) == cap(in) && cap(in) < largestBuffer || len(rest) == cap(in) {
			in = make([]byte, 0, 4*cap(in))
		}
		in = append(in[:0], rest...)
		select {
		case c.progress <- struct{}{}:
		default:
		}
	}
}

// consume handles the whole frames in data, and appends their acknowledgements to acks.
func (c *client) consume(data, acks []byte) (rest, _ []byte, err error) {
	var delivered int64
	for err == nil {
		header, headerErr := packet.ParseHeader(data)
		if headerErr != nil && !errors.Is(headerErr, packet.ErrShort) {
			return nil, nil, headerErr
		}
		if headerErr != nil || len(data) < header.Total() {
			break
		}
		frame := data[:header.Total()]
		data = data[len(frame):]
		switch header.Type {
		case packet.PUBLISH:
			acks, err = c.takeMessage(frame, acks)
			delivered++
		case packet.PUBACK:
			err = c.takeAck(frame)
		default:
			err = c.takeAnswer(frame)
		}
	}
	if c.onMessage == nil {
		c.t.ledger.delivered.Add(delivered)
	}
	return data, acks, err
}

func (c *client) takeMessage(frame, acks []byte) ([]byte, error) {
	var message packet.Publish
	if err := message.Parse(frame, c.t.version); err != nil {
		return acks, err
	}
	if message.QoS > 0 {
		acks = (&packet.Ack{Type: packet.PUBACK, ID: message.ID}).Append(acks, c.t.version)
	}
	if c.onMessage != nil {
		c.onMessage(message.Payload)
		return acks, nil
	}
	return acks, c.t.ledger.check(message.Payload)
}

func (c *client) takeAck(frame []byte) error {
	var ack packet.Ack
	if due := packetID(c.acknowledged.Add(1) - 1); ack.Parse(frame, c.t.version) != nil || ack.Code.Failed() || ack.ID != due {
		return fmt.Errorf("got % x when the PUBACK for %d was due", frame, due)
	}
	c.t.ledger.unacknowledged.Add(-1)
	return nil
}

func (c *client) takeAnswer(frame []byte) error {
	select {
	case c.answers <- slices.Clone(frame):
		return nil
	default:
		return fmt.Errorf("got % .16x unasked", frame)
	}
}
