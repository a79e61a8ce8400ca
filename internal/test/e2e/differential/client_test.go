package differential_test

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	online  = "online"
	offline = "offline"

	// Subscribers to a whole fleet come back first, which gives the direct run its best chance.
	applicationRetry = 10 * time.Millisecond
	deviceRetry      = 60 * time.Millisecond
	// echoRetry is for an echo that the broker acknowledged and then lost.
	echoRetry = 250 * time.Millisecond
	keepAlive = 300 * time.Second
)

func statusTopic(id string) string { return statePrefix + id + "/status" }
func echoTopic(id string) string   { return "echo/" + id }

func retainedMessage(topic string, qos packet.QoS, payload string) packet.Publish {
	m := probe.Message(topic, qos, payload)
	m.Retain = true
	return m
}

// profile is how a client's firmware is written. The zero value has a
// persistent session, and subscribes only when Session Present is 0.
type profile struct {
	filter           string
	clean            bool // mqttwall relays it
	alwaysSubscribes bool
	application      bool // it reconnects sooner than a device
	besideBroker     bool // it never goes through mqttwall, nor through the network
	// announces gives it the retained will "offline". After each CONNACK it
	// publishes "online", and its other retained QoS 0 values.
	announces bool
}

// client is a device or an application. While it is on, it reconnects by itself
// and sends again what was not acknowledged.
type client struct {
	profile
	id         string
	writtenFor packet.Version // decides how it behaves, alike in both runs
	speaks     packet.Version
	ledger     *ledger

	stop    context.CancelFunc // nil while it is off; only the script uses this
	stopped chan struct{}

	mu         sync.Mutex
	conn       *probe.Client // from CONNACK until the connection ends or is cut
	gotConnack bool
	acceptedAs packet.Version // that of its latest connection with a CONNACK
	subscribed bool
	outbox     outbox
	announced  map[string]packet.Publish
	values     map[string]string
	wills      map[string]int // by topic
	failures   int
	lastError  error
	refused    bool
	echoSent   int
	echoSentAt time.Time
	echoHeard  int
}

func newClient(id string, writtenFor, speaks packet.Version, p profile, l *ledger) *client {
	return &client{
		profile: p, id: id, writtenFor: writtenFor, speaks: speaks, ledger: l,
		announced: map[string]packet.Publish{}, values: map[string]string{}, wills: map[string]int{},
	}
}

func (c *client) connectPacket(password string) packet.Connect {
	connect := probe.Persistent(c.speaks, c.id)
	if c.clean {
		connect = probe.Clean(c.speaks, c.id)
	}
	if c.announces {
		connect.Will = &packet.Will{Topic: []byte(statusTopic(c.id)), Payload: []byte(offline), QoS: 1, Retain: true}
	}
	return probe.Login(connect, c.id, password)
}

func (c *client) isOn() bool { return c.stop != nil }

func (c *client) powerOn(addr, password string) {
	if c.isOn() {
		return
	}
	retry := deviceRetry
	if c.application {
		retry = applicationRetry
	}
	ctx, stop := context.WithCancel(context.Background())
	c.stop, c.stopped = stop, make(chan struct{})
	go func() {
		defer close(c.stopped)
		for ctx.Err() == nil {
			c.noteEnd(c.runConnection(ctx, addr, password))
			select {
			case <-ctx.Done():
			case <-time.After(retry):
			}
		}
	}()
}

// powerOff closes the connection without a DISCONNECT.
func (c *client) powerOff() {
	if c.isOn() {
		c.stop()
		<-c.stopped
		c.stop = nil
	}
}

// sleep disconnects in good order, and waits for the other side to close.
func (c *client) sleep() {
	c.mu.Lock()
	conn := c.conn
	if conn != nil {
		_ = conn.Send(&packet.Disconnect{}) // A connection that has just broken is as good.
		conn.HalfClose()
	}
	c.mu.Unlock()
	poll(keepAlive, func() bool { return locked(c, func() bool { return conn == nil || c.conn != conn }) })
	c.powerOff()
}

// cut resets the connection, as a failing radio link does.
func (c *client) cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn == nil {
		return
	}
	if tcp, ok := c.conn.Conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	c.conn.Close()
	c.conn = nil
}

// abandon gives the connection up without telling the other side, as after a
// change of address. The socket stays open until the test ends.
func (c *client) abandon(t *testing.T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn == nil {
		return
	}
	if tcp, ok := c.conn.Conn.(*net.TCPConn); ok {
		// This fails only if the connection has just ended by itself.
		if duplicate, err := tcp.File(); err == nil {
			t.Cleanup(func() { _ = duplicate.Close() })
		}
	}
	c.conn.Close()
	c.conn = nil
}

// publish drops a QoS 0 message if there is no connection.
func (c *client) publish(m packet.Publish) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m.QoS > 0 {
		c.enqueue(m)
		return
	}
	if m.Retain {
		c.announced[string(m.Topic)] = m
	}
	c.write(&m)
}

func (c *client) enqueue(m packet.Publish) {
	c.outbox.add(m)
	if c.conn != nil {
		c.write(c.outbox.due()...)
	}
}

// echo reports whether the client has got its own message of this number, and sends it if need be.
func (c *client) echo(number int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.idle() {
		return false
	}
	if c.echoHeard < number && (c.echoSent < number || time.Since(c.echoSentAt) > echoRetry) {
		c.echoSent, c.echoSentAt = number, time.Now()
		c.enqueue(probe.Message(echoTopic(c.id), 1, strconv.Itoa(number)))
	}
	return c.echoHeard >= number
}

func (c *client) idle() bool { return c.conn != nil && c.subscribed && c.outbox.size() == 0 }

func locked[T bool | int | string](c *client, read func() T) T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return read()
}

func (c *client) isIdle() bool {
	return locked(c, func() bool { return c.conn != nil && c.outbox.size() == 0 })
}
func (c *client) wasRefused() bool    { return locked(c, func() bool { return c.refused }) }
func (c *client) failedAttempts() int { return locked(c, func() int { return c.failures }) }

func (c *client) gotInWith(v packet.Version) bool {
	return locked(c, func() bool { return c.acceptedAs == v })
}

func (c *client) lastValue(topic string) string {
	return locked(c, func() string { return c.values[topic] })
}

func (c *client) willsOf(other *client) int {
	return locked(c, func() int { return c.wills[statusTopic(other.id)] })
}

func (c *client) condition() string {
	return locked(c, func() string {
		return fmt.Sprintf("version: %s, connected: %t, subscribed: %t, unacknowledged: %d, last error: %v",
			c.speaks, c.conn != nil, c.subscribed, c.outbox.size(), c.lastError)
	})
}
