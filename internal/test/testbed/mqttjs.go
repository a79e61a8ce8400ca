package testbed

import (
	"encoding/json"
	"errors"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"
)

// MQTTJS is a node process that runs any number of MQTT.js clients.
type MQTTJS struct{ addr string }

// StartMQTTJS runs the MQTT.js that `make tools` installs, or skips the test as Need does.
func StartMQTTJS(t testing.TB) *MQTTJS {
	t.Helper()
	program, port := Need(t, "mqttjs-client"), reservePort(t)
	StartProcess(t, []string{port.Addr()}, program, strconv.Itoa(port.Number))
	return &MQTTJS{port.Addr()}
}

// JSOptions describes an MQTT.js client.
type JSOptions struct {
	Version           uint8    `json:"version"` // the protocol level: 3, 4 or 5
	ClientID          string   `json:"clientId"`
	Username          string   `json:"username,omitempty"`
	Password          string   `json:"password,omitempty"`
	Persistent        bool     `json:"persistent"` // as in PahoOptions
	Will              *Message `json:"will,omitempty"`
	TopicAliasMaximum uint16   `json:"topicAliasMaximum"`
}

// JSSubscription is a filter with the options of 5.0.
type JSSubscription struct {
	Filter            string `json:"filter"`
	QoS               byte   `json:"qos"`
	NoLocal           bool   `json:"nl"`
	RetainAsPublished bool   `json:"rap"`
	RetainHandling    byte   `json:"rh"`
	ID                int    `json:"id"`
}

// JSDelivery is a received message with what 5.0 adds to it.
type JSDelivery struct {
	Message
	AliasOnly       bool // the PUBLISH had a topic alias in place of its topic
	SubscriptionIDs []int
}

// JSClient is one connection of MQTT.js. It does not reconnect.
type JSClient struct {
	SessionPresent    bool
	AssignedID        string
	TopicAliasMaximum uint16 // the server's

	t       testing.TB
	control net.Conn
	lines   *json.Decoder
	inbox   []JSDelivery
}

type jsRequest struct {
	Verb         string         `json:"verb"`
	URL          string         `json:"url,omitzero"`
	Login        JSOptions      `json:"login,omitzero"`
	Subscription JSSubscription `json:"subscription,omitzero"`
	Message      Message        `json:"message,omitzero"`
	TopicAlias   uint16         `json:"topicAlias,omitzero"`
}

type jsReply struct {
	Error                    string
	Code                     byte
	SessionPresent           bool
	AssignedClientIdentifier string
	TopicAliasMaximum        uint16
}

// Connect connects a new client to host:port, or to a URL such as ws://host:port/.
func (m *MQTTJS) Connect(t testing.TB, addr string, options JSOptions) *JSClient {
	t.Helper()
	client, err := m.Try(t, addr, options)
	Must(t, err)
	return client
}

// Try is Connect for a connection that may be refused, with a *RefusedError.
func (m *MQTTJS) Try(t testing.TB, addr string, options JSOptions) (*JSClient, error) {
	t.Helper()
	control, err := new(net.Dialer).DialContext(t.Context(), "tcp", m.addr)
	Must(t, err)
	t.Cleanup(func() { _ = control.Close() })
	c := &JSClient{t: t, control: control, lines: json.NewDecoder(control)}
	if !strings.Contains(addr, "://") {
		addr = "mqtt://" + addr
	}
	connack, err := c.ask(jsRequest{Verb: "connect", URL: addr, Login: options})
	if err != nil {
		return nil, err
	}
	if connack.Code != 0 {
		return nil, &RefusedError{connack.Code, errors.New("MQTT.js was refused")}
	}
	c.SessionPresent, c.AssignedID, c.TopicAliasMaximum = connack.SessionPresent, connack.AssignedClientIdentifier, connack.TopicAliasMaximum
	return c, nil
}

func (c *JSClient) ask(request jsRequest) (jsReply, error) {
	c.t.Helper()
	Must(c.t, json.NewEncoder(c.control).Encode(request))
	var reply *jsReply
	for reply == nil {
		reply = c.readLine("its " + request.Verb + " to end")
	}
	if reply.Error != "" {
		return *reply, errors.New(reply.Error)
	}
	return *reply, nil
}

// readLine returns a reply, or puts a delivery into the inbox and returns nil.
func (c *JSClient) readLine(awaited string) *jsReply {
	c.t.Helper()
	var line struct {
		Reply    *jsReply
		Delivery *JSDelivery
	}
	Must(c.t, c.control.SetReadDeadline(time.Now().Add(Patience)))
	if err := c.lines.Decode(&line); err != nil {
		c.t.Fatalf("MQTT.js waited in vain for %s: %v", awaited, err)
	}
	if line.Delivery != nil {
		c.inbox = append(c.inbox, *line.Delivery)
	}
	return line.Reply
}

// Subscribe returns the SUBACK's code for the filter.
func (c *JSClient) Subscribe(filter string, qos byte) byte {
	c.t.Helper()
	return c.SubscribeWith(JSSubscription{Filter: filter, QoS: qos})
}

// SubscribeWith is Subscribe with the options of 5.0.
func (c *JSClient) SubscribeWith(subscription JSSubscription) byte {
	c.t.Helper()
	suback, err := c.ask(jsRequest{Verb: "subscribe", Subscription: subscription})
	Must(c.t, err)
	return suback.Code
}

// Send publishes a message and waits for the end of its handshake.
func (c *JSClient) Send(m Message) error {
	c.t.Helper()
	return c.SendWithAlias(m, 0)
}

// SendWithAlias is Send with a topic alias, which stands for the topic if the message has none.
func (c *JSClient) SendWithAlias(m Message, alias uint16) error {
	c.t.Helper()
	_, err := c.ask(jsRequest{Verb: "publish", Message: m, TopicAlias: alias})
	return err
}

// Next waits for the next message.
func (c *JSClient) Next() Message {
	c.t.Helper()
	return c.NextDelivery().Message
}

// NextDelivery is Next with what 5.0 adds.
func (c *JSClient) NextDelivery() (d JSDelivery) {
	c.t.Helper()
	for len(c.inbox) == 0 {
		c.readLine("a message")
	}
	d, c.inbox = c.inbox[0], c.inbox[1:]
	return d
}

// Disconnect ends the connection with a DISCONNECT.
func (c *JSClient) Disconnect() {
	c.t.Helper()
	_, err := c.ask(jsRequest{Verb: "disconnect"})
	Must(c.t, err)
}
