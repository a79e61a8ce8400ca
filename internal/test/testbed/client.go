package testbed

import (
	"encoding/hex"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// StartLenient runs the lenient broker, recording, on a port that it can restart on.
func StartLenient(t testing.TB, options lenient.Options) *lenient.Server {
	t.Helper()
	options.Record = true
	broker, err := lenient.Listen(Addr(t), options)
	Must(t, err)
	t.Cleanup(func() { broker.Stop() })
	return broker
}

// WaitRouted waits until the broker has passed on exactly these payloads on a topic.
func WaitRouted(t testing.TB, broker *lenient.Server, topic string, payloads ...string) {
	t.Helper()
	var got []string
	Eventually(t, "the messages on "+topic, func() bool {
		got = nil
		for _, m := range broker.Routed() {
			if string(m.Topic) == topic {
				got = append(got, string(m.Payload))
			}
		}
		return len(got) >= len(payloads)
	})
	if !slices.Equal(got, payloads) {
		t.Fatalf("the broker passed on %q, want %q", got, payloads)
	}
}

// Hex decodes bytes written as "c0 00".
func Hex(t testing.TB, text string) []byte {
	t.Helper()
	data, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	Must(t, err)
	return data
}

// Client is a raw client whose errors fail the test. For a step that may fail, use Raw.
type Client struct {
	Raw     *probe.Client
	Connack packet.Connack
	t       testing.TB
}

// Dial opens a TCP connection to host:port and sends nothing.
func Dial(t testing.TB, addr string) *Client {
	t.Helper()
	raw, err := probe.Dial(t.Context(), addr)
	Must(t, err)
	t.Cleanup(raw.Close)
	return &Client{Raw: raw, t: t}
}

// Connect dials and requires that the CONNECT is accepted. See probe.Clean and probe.Persistent.
func Connect(t testing.TB, addr string, connect packet.Connect) *Client {
	t.Helper()
	c := Dial(t, addr)
	var err error
	c.Connack, err = c.Raw.Connect(connect)
	Must(t, err)
	return c
}

// Resume is Connect, and requires Session Present.
func Resume(t testing.TB, addr string, connect packet.Connect) *Client {
	t.Helper()
	c := Connect(t, addr, connect)
	if !c.Connack.SessionPresent {
		t.Fatalf("the session of %q is not present", connect.ClientID)
	}
	return c
}

// Send writes packets in one write.
func (c *Client) Send(packets ...probe.Packet) {
	c.t.Helper()
	Must(c.t, c.Raw.Send(packets...))
}

// SendHex writes bytes given as "c0 00".
func (c *Client) SendHex(text string) {
	c.t.Helper()
	Must(c.t, c.Raw.SendRaw(Hex(c.t, text)))
}

// Expect requires that the next frame is of this type.
func (c *Client) Expect(t packet.Type) *probe.Frame {
	c.t.Helper()
	f, err := c.Raw.Expect(t)
	Must(c.t, err)
	return f
}

// ExpectClose waits for the other side to close, and returns the unread frames.
func (c *Client) ExpectClose() []*probe.Frame {
	c.t.Helper()
	frames, err := c.Raw.AwaitClose()
	if err != nil {
		c.t.Fatalf("waiting for the close: %v", err)
	}
	return frames
}

// Subscribe returns the SUBACK's codes.
func (c *Client) Subscribe(qos packet.QoS, filters ...string) []packet.Code {
	c.t.Helper()
	codes, err := c.Raw.Subscribe(qos, filters...)
	Must(c.t, err)
	return codes
}

// Publish sends each payload and ends its handshake.
func (c *Client) Publish(topic string, qos packet.QoS, payloads ...string) {
	c.t.Helper()
	for _, payload := range payloads {
		Must(c.t, c.Raw.Publish(probe.Message(topic, qos, payload)))
	}
}

// Peek requires that the next PUBLISH has this payload, and leaves it unacknowledged.
func (c *Client) Peek(payload string) packet.Publish {
	c.t.Helper()
	message, err := c.Raw.Peek()
	if err != nil || string(message.Payload) != payload {
		c.t.Fatalf("want the payload %q, got %.80q on %q (error: %v)", payload, message.Payload, message.Topic, err)
	}
	return message
}

// Receive requires messages with these payloads, in order, and acknowledges them.
func (c *Client) Receive(payloads ...string) {
	c.t.Helper()
	for _, payload := range payloads {
		Must(c.t, c.Raw.Acknowledge(c.Peek(payload)))
	}
}

// Ping waits for a PINGRESP.
func (c *Client) Ping() {
	c.t.Helper()
	Must(c.t, c.Raw.Ping())
}
