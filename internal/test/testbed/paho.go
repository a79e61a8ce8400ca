package testbed

import (
	"context"
	"crypto/tls"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	mqtt "github.com/eclipse/paho.mqtt.golang"
)

// lastReturnCode is the highest code of a 3.x CONNACK.
const lastReturnCode = 5

// PahoOptions describes a Paho client.
type PahoOptions struct {
	Version            uint8 // the protocol level: 3, 4 (the default) or 5
	ClientID           string
	Username, Password string
	Persistent         bool // clean session 0; on 5.0, no clean start and an hour's expiry
	Will               *Message
	TLS                *tls.Config
}

// Paho is one connection of Eclipse Paho's 3.x or 5.0 client. It does not reconnect.
type Paho struct {
	SessionPresent bool
	V3             mqtt.Client  // nil on 5.0
	V5             *paho.Client // nil on 3.x

	t     testing.TB
	mu    sync.Mutex
	inbox []Message
}

// ConnectPaho connects to host:port, or on 3.x also to a URL such as ws://host:port/.
func ConnectPaho(t testing.TB, addr string, options PahoOptions) *Paho {
	t.Helper()
	client, err := TryPaho(t, addr, options)
	Must(t, err)
	return client
}

// TryPaho is ConnectPaho for a connection that may be refused, with a *RefusedError.
func TryPaho(t testing.TB, addr string, options PahoOptions) (*Paho, error) {
	t.Helper()
	p := &Paho{t: t}
	connect := p.connect3
	if options.Version == 5 {
		connect = p.connect5
	}
	if err := connect(addr, options); err != nil {
		return nil, err
	}
	t.Cleanup(p.Disconnect)
	return p, nil
}

func (p *Paho) connect3(addr string, options PahoOptions) error {
	if options.TLS != nil && !strings.Contains(addr, "://") {
		addr = "mqtts://" + addr
	}
	if options.Version == 0 {
		options.Version = 4
	}
	settings := mqtt.NewClientOptions().AddBroker(addr).SetTLSConfig(options.TLS).
		SetProtocolVersion(uint(options.Version)).SetClientID(options.ClientID).
		SetUsername(options.Username).SetPassword(options.Password).
		SetCleanSession(!options.Persistent).SetAutoReconnect(false).SetConnectTimeout(Patience).
		SetDefaultPublishHandler(func(_ mqtt.Client, m mqtt.Message) {
			p.receive(Message{m.Topic(), string(m.Payload()), m.Qos(), m.Retained(), m.Duplicate()})
		})
	if will := options.Will; will != nil {
		settings.SetWill(will.Topic, will.Payload, will.QoS, will.Retain)
	}
	p.V3 = mqtt.NewClient(settings)
	token := p.V3.Connect()
	err := await(token)
	if connack, ok := token.(*mqtt.ConnectToken); ok {
		// Paho gives errors of its own the codes above those of MQTT.
		if code := connack.ReturnCode(); code > 0 && code <= lastReturnCode {
			return &RefusedError{code, err}
		}
		p.SessionPresent = connack.SessionPresent()
	}
	return err
}

func (p *Paho) connect5(addr string, options PahoOptions) error {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	dial := new(net.Dialer).DialContext
	if options.TLS != nil {
		dial = (&tls.Dialer{Config: options.TLS}).DialContext
	}
	conn, err := dial(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	p.V5 = paho.NewClient(paho.ClientConfig{
		Conn:          packets.NewThreadSafeConn(conn),
		PacketTimeout: Patience,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			m := r.Packet
			p.receive(Message{m.Topic, string(m.Payload), m.QoS, m.Retain, m.Duplicate()})
			return true, nil
		}},
	})
	connect := &paho.Connect{
		ClientID: options.ClientID, CleanStart: !options.Persistent, KeepAlive: 60,
		Username: options.Username, UsernameFlag: options.Username != "",
		Password: []byte(options.Password), PasswordFlag: options.Password != "",
	}
	if options.Persistent {
		connect.Properties = &paho.ConnectProperties{SessionExpiryInterval: new(uint32(3600)), RequestProblemInfo: true}
	}
	if will := options.Will; will != nil {
		connect.WillMessage = &paho.WillMessage{Topic: will.Topic, Payload: []byte(will.Payload), QoS: will.QoS, Retain: will.Retain}
	}
	connack, err := p.V5.Connect(ctx, connect)
	if connack != nil {
		if connack.ReasonCode != 0 {
			return &RefusedError{connack.ReasonCode, err}
		}
		p.SessionPresent = connack.SessionPresent
	}
	return err
}

func await(token mqtt.Token) error {
	if !token.WaitTimeout(Patience) {
		return context.DeadlineExceeded
	}
	return token.Error()
}

func (p *Paho) receive(m Message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inbox = append(p.inbox, m)
}

// Subscribe returns the SUBACK's code for the filter.
func (p *Paho) Subscribe(filter string, qos byte) byte {
	p.t.Helper()
	if p.V5 != nil {
		suback, err := p.V5.Subscribe(p.t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: qos}}})
		if suback == nil || len(suback.Reasons) != 1 {
			p.t.Fatalf("subscribe to %q: %v", filter, err)
			return 0
		}
		return suback.Reasons[0]
	}
	token := p.V3.Subscribe(filter, qos, nil)
	Must(p.t, await(token))
	if subscribed, ok := token.(*mqtt.SubscribeToken); ok {
		for _, code := range subscribed.Result() {
			return code
		}
	}
	p.t.Fatalf("subscribe to %q: no code", filter)
	return 0
}

// Publish sends a message and waits for the end of its handshake.
func (p *Paho) Publish(topic string, qos byte, payload string) {
	p.t.Helper()
	Must(p.t, p.Send(Message{Topic: topic, QoS: qos, Payload: payload}))
}

// Send is Publish for a retained message, or one that may be refused.
func (p *Paho) Send(m Message) error {
	if p.V5 != nil {
		_, err := p.V5.Publish(p.t.Context(), &paho.Publish{Topic: m.Topic, QoS: m.QoS, Retain: m.Retain, Payload: []byte(m.Payload)})
		return err
	}
	return await(p.V3.Publish(m.Topic, m.QoS, m.Retain, m.Payload))
}

// Next waits for the next message.
func (p *Paho) Next() (m Message) {
	p.t.Helper()
	Eventually(p.t, "a message", func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		if len(p.inbox) == 0 {
			return false
		}
		m, p.inbox = p.inbox[0], p.inbox[1:]
		return true
	})
	return m
}

// Expect requires that the next messages have these payloads, in this order.
func (p *Paho) Expect(payloads ...string) {
	p.t.Helper()
	for _, want := range payloads {
		if got := p.Next(); got.Payload != want {
			p.t.Fatalf("received %+v, want the payload %q", got, want)
		}
	}
}

// Connected reports whether the connection is still open.
func (p *Paho) Connected() bool {
	if p.V5 == nil {
		return p.V3.IsConnectionOpen()
	}
	select {
	case <-p.V5.Done():
		return false
	default:
		return true
	}
}

// Disconnect ends the connection with a DISCONNECT, if it is still open.
func (p *Paho) Disconnect() {
	switch {
	case !p.Connected():
	case p.V5 != nil:
		_ = p.V5.Disconnect(&paho.Disconnect{})
	default:
		p.V3.Disconnect(uint(Patience.Milliseconds()))
	}
}
