package bench

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/wsconn"
)

const cpuPerReconnect figure = "CPU per reconnect, µs"

func edgeRows() []row {
	const node, devices = string(mqttwall), 5000
	besideHAProxy := func(work func(*trial) error) []side {
		return []side{wall(node, work), {string(haproxy), haproxy, mosquitto, work}}
	}
	nearHAProxy := overHAProxy(goal{figure: cpuPerReconnect, atMost: 1.2})
	return []row{{
		"idle-ws", "5,000 idle connections over WebSocket", 1,
		[]side{wall(node, idle{clients: devices, setup: setup{webSocket: true}}.run)},
		[]goal{{figure: memoryPerClient, of: node, atMost: 8}},
	}, {
		"idle-wss", "the same over TLS, after 15 KB in each direction", 1,
		[]side{wall(node, idle{clients: devices, setup: setup{webSocket: true, tls: true, payload: 15000}}.run)}, nil,
	}, {
		"reconnect-tls", "5,000 devices reconnect, each with a full TLS handshake", 5,
		besideHAProxy(reconnect{devices: devices}.run), nearHAProxy,
	}, {
		"reconnect-resumed", "the same, each resuming its TLS session", 5,
		besideHAProxy(reconnect{devices: devices, resumes: true}.run), nearHAProxy,
	}}
}

// scheme is that of the proxy's listener.
func (s setup) scheme() string {
	if s.webSocket {
		return "ws" + onlyIf(s.tls, "s")
	}
	return "mqtt" + onlyIf(s.tls, "s")
}

// layersOn puts on a client's socket what the proxy's listener has below MQTT.
func (t *trial) layersOn(conn net.Conn, tickets tls.ClientSessionCache) (net.Conn, error) {
	if t.tls {
		config := t.clientTLS.Clone()
		config.ClientSessionCache = tickets
		conn = tls.Client(conn, config)
	}
	if t.webSocket {
		return wsconn.Dial(t.ctx, conn, &url.URL{Scheme: t.scheme(), Host: t.addr})
	}
	return conn, nil
}

// reconnect is relayed devices that each leave and come back once, over TLS.
type reconnect struct {
	devices int
	resumes bool
}

func (w reconnect) run(t *trial) error {
	devices := make([]*client, t.scaled(w.devices))
	if err := t.start(setup{tls: true}); err != nil {
		return err
	}
	err := t.each(len(devices), func(i int) (err error) {
		devices[i], err = t.connectTLS(publisherID(i), tls.NewLRUClientSessionCache(1), false)
		return err
	})
	if err != nil {
		return err
	}
	spent, err := t.meter(func() error {
		return t.each(len(devices), func(i int) (err error) {
			if err := devices[i].leave(); err != nil {
				return err
			}
			tickets := devices[i].tickets
			if !w.resumes {
				// Without any cache a device would ask for no ticket, which spares only some proxies the work.
				tickets = tls.NewLRUClientSessionCache(1)
			}
			devices[i], err = t.connectTLS(publisherID(i), tickets, w.resumes)
			return err
		})
	})
	if err != nil {
		return err
	}
	t.record(cpuPerReconnect, micros(spent.cpu)/float64(len(devices)))
	return t.hearFrom(devices)
}

// hearFrom shows that each device is served, by a message to a subscriber at the broker.
func (t *trial) hearFrom(devices []*client) error {
	t.ledger.open(len(devices), t.payload)
	if _, err := t.subscriber(subscriberID(0), allTopics, 1, role{direct: true}); err != nil {
		return err
	}
	err := t.each(len(devices), func(i int) error {
		s := t.ledger.streams[i]
		if err := devices[i].send(s); err != nil {
			return err
		}
		return t.await("deliveries", time.Millisecond, func() int64 { return int64(s.sent - s.delivered.Load()) })
	})
	return cmp.Or(err, t.settle())
}

// connectTLS fails unless the handshake was of the kind wanted. A client counts one as resumed only
// if the server has taken its ticket, so this speaks for both.
func (t *trial) connectTLS(id string, tickets tls.ClientSessionCache, wantResumed bool) (*client, error) {
	c, err := t.connect(id, role{tickets: tickets})
	if err != nil {
		return nil, err
	}
	if resumed := c.conn.(*tls.Conn).ConnectionState().DidResume; resumed != wantResumed {
		return nil, fmt.Errorf("the TLS session of %s was %sresumed", id, onlyIf(!resumed, "not "))
	}
	return c, nil
}
