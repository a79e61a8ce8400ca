package probe

import (
	"fmt"
	"math"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// Versions has the versions by name.
var Versions = map[string]packet.Version{"3.1": packet.V31, "3.1.1": packet.V311, "5.0": packet.V5}

// Clean returns a CONNECT for a session that ends with its connection.
func Clean(v packet.Version, clientID string) packet.Connect {
	return packet.Connect{Version: v, ClientID: []byte(clientID), CleanStart: true, KeepAlive: 300}
}

// Persistent returns a CONNECT that resumes or starts a lasting session; on 5.0 it lasts an hour.
func Persistent(v packet.Version, clientID string) packet.Connect {
	connect := Clean(v, clientID)
	connect.CleanStart = false
	if v == packet.V5 {
		connect.Properties = connect.Properties.WithUint(packet.SessionExpiryInterval, 3600)
	}
	return connect
}

// Login returns connect with credentials. An empty one is left out, unless a
// password needs the user name's field (MQTT-3.1.2-22).
func Login(connect packet.Connect, username, password string) packet.Connect {
	connect.HasUsername, connect.Username = username != "" || password != "", []byte(username)
	connect.HasPassword, connect.Password = password != "", []byte(password)
	return connect
}

// Message returns a PUBLISH that has no id yet.
func Message(topic string, qos packet.QoS, payload string) packet.Publish {
	return packet.Publish{Topic: []byte(topic), QoS: qos, Payload: []byte(payload)}
}

// RefusedError is a CONNACK or an acknowledgement that says no.
type RefusedError struct {
	Type packet.Type
	Code packet.Code // a 5.0 reason, whatever the version
}

func (e *RefusedError) Error() string { return fmt.Sprintf("refused with %s %s", e.Type, e.Code) }

// Connect sends CONNECT and waits for the CONNACK. A refusal is a *RefusedError.
func (c *Client) Connect(connect packet.Connect) (packet.Connack, error) {
	c.Version = connect.Version
	if err := c.SendRaw(connect.Append(nil)); err != nil {
		return packet.Connack{}, err
	}
	f, err := c.Expect(packet.CONNACK)
	if err != nil {
		return packet.Connack{}, err
	}
	if code := f.Connack.Code; code != packet.Success {
		return f.Connack, &RefusedError{packet.CONNACK, packet.ConnackCode(packet.V5, code)}
	}
	return f.Connack, nil
}

// NextID returns a fresh packet id.
func (c *Client) NextID() packet.ID {
	c.lastID = c.lastID%math.MaxUint16 + 1
	return c.lastID
}

// Subscription returns a SUBSCRIBE with a fresh id.
func (c *Client) Subscription(qos packet.QoS, filters ...string) *packet.Subscribe {
	subscribe := &packet.Subscribe{ID: c.NextID()}
	for _, filter := range filters {
		subscribe.Subscriptions = append(subscribe.Subscriptions, packet.Subscription{Filter: []byte(filter), QoS: qos})
	}
	return subscribe
}

// Subscribe returns the SUBACK's codes, one for each filter.
func (c *Client) Subscribe(qos packet.QoS, filters ...string) ([]packet.Code, error) {
	return c.subscribe(c.Subscription(qos, filters...))
}

// SubscribeWith is Subscribe with the options and properties of 5.0.
func (c *Client) SubscribeWith(properties packet.Properties, subscriptions ...packet.Subscription) ([]packet.Code, error) {
	return c.subscribe(&packet.Subscribe{ID: c.NextID(), Properties: properties, Subscriptions: subscriptions})
}

func (c *Client) subscribe(request *packet.Subscribe) ([]packet.Code, error) {
	f, err := c.ask(request.Append(nil, c.Version), packet.SUBACK)
	if err != nil {
		return nil, err
	}
	if len(f.Suback.Codes) != len(request.Subscriptions) {
		return nil, fmt.Errorf("%w: %d codes for %d filters", ErrGarbled, len(f.Suback.Codes), len(request.Subscriptions))
	}
	return f.Suback.Codes, nil
}

// Unsubscribe waits for the UNSUBACK.
func (c *Client) Unsubscribe(filter string) error {
	unsubscribe := packet.Unsubscribe{ID: c.NextID(), Filters: [][]byte{[]byte(filter)}}
	_, err := c.ask(unsubscribe.Append(nil, c.Version), packet.UNSUBACK)
	return err
}

// Ping waits for a PINGRESP.
func (c *Client) Ping() error {
	_, err := c.ask(packet.AppendPingreq(nil), packet.PINGRESP)
	return err
}

func (c *Client) ask(request []byte, answer packet.Type) (*Frame, error) {
	if err := c.SendRaw(request); err != nil {
		return nil, err
	}
	f, err := c.Await(c.Timeout, OfType(answer))
	if err != nil {
		return nil, fmt.Errorf("waiting for %s: %w", answer, err)
	}
	return f, nil
}

// SendAck sends a PUBACK, PUBREC, PUBREL or PUBCOMP.
func (c *Client) SendAck(t packet.Type, id packet.ID) error {
	return c.Send(&packet.Ack{Type: t, ID: id})
}

// AwaitAck waits for one acknowledgement. A failure code is a *RefusedError.
func (c *Client) AwaitAck(t packet.Type, id packet.ID) error {
	f, err := c.Await(c.Timeout, func(f *Frame) bool { return f.Type == t && f.Ack.ID == id })
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", t, err)
	}
	if f.Ack.Code.Failed() {
		return &RefusedError{t, f.Ack.Code}
	}
	return nil
}

// Publish sends a message, under a fresh id unless it has one, and ends its handshake.
func (c *Client) Publish(message packet.Publish) error {
	if message.QoS > 0 && message.ID == 0 {
		message.ID = c.NextID()
	}
	if err := c.Send(&message); err != nil || message.QoS == 0 {
		return err
	}
	if message.QoS == 1 {
		return c.AwaitAck(packet.PUBACK, message.ID)
	}
	if err := c.AwaitAck(packet.PUBREC, message.ID); err != nil {
		return err
	}
	return c.Release(message.ID)
}

// Release sends PUBREL and waits for PUBCOMP.
func (c *Client) Release(id packet.ID) error {
	if err := c.SendAck(packet.PUBREL, id); err != nil {
		return err
	}
	return c.AwaitAck(packet.PUBCOMP, id)
}

// Peek waits for the next PUBLISH and leaves it unacknowledged.
func (c *Client) Peek() (packet.Publish, error) {
	f, err := c.Await(c.Timeout, OfType(packet.PUBLISH))
	if err != nil {
		return packet.Publish{}, fmt.Errorf("waiting for PUBLISH: %w", err)
	}
	return f.Publish, nil
}

// Receive waits for the next PUBLISH and ends its handshake.
func (c *Client) Receive() (packet.Publish, error) {
	message, err := c.Peek()
	if err != nil {
		return message, err
	}
	return message, c.Acknowledge(message)
}

// Acknowledge ends the handshake of a received message.
func (c *Client) Acknowledge(message packet.Publish) error {
	switch message.QoS {
	case 0:
		return nil
	case 1:
		return c.SendAck(packet.PUBACK, message.ID)
	}
	if err := c.SendAck(packet.PUBREC, message.ID); err != nil {
		return err
	}
	if err := c.AwaitAck(packet.PUBREL, message.ID); err != nil {
		return err
	}
	return c.SendAck(packet.PUBCOMP, message.ID)
}

// Disconnect sends DISCONNECT, if it still can, and then does as Drop.
func (c *Client) Disconnect() {
	_ = c.Send(&packet.Disconnect{})
	c.Drop()
}
