// Package upstream reaches brokers. A [Router] picks the [Upstream] for a
// client; an Upstream dials one of its addresses, watches their health, and
// knows the [Limits] of the broker behind them.
package upstream

import (
	"crypto/tls"
	"net/url"
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// Config describes one upstream. Only URLs is required.
type Config struct {
	Name string
	// URLs are the broker's addresses. Each has a port, and the scheme mqtt,
	// mqtts, ws or wss.
	URLs []*url.URL
	// Spread orders the addresses by a stable hash of the client id. Without
	// it they are tried as listed.
	Spread bool
	// TLS serves mqtts and wss. Its ServerName defaults to the URL's host.
	TLS *tls.Config
	// ProxyProtocol is the version of the PROXY header to send, or 0 for none.
	ProxyProtocol byte
	// CertAsUsername says that the broker takes the user name as proof of a
	// client certificate.
	CertAsUsername bool
	// Login is nil if the broker gets each client's own.
	Login *Login
	// SharedTopics are the filters of the one link that all of its clients share. Without any, each
	// held session has a link of its own.
	SharedTopics []string
	// DialTimeout bounds the attempt on one address, handshakes included. The
	// default is 5 seconds.
	DialTimeout time.Duration
	HealthCheck HealthCheck
	// HealthInterval is the time between probes. The default is 10 seconds.
	HealthInterval time.Duration
	// Limits are DefaultLimits if left zero.
	Limits Limits
}

// Addresses names the brokers that the upstream leads to, by URL and by any TLS server name. The
// names hold no secret, and stay the same from one release to the next, so they may be stored.
func (c *Config) Addresses() (names []string) {
	for _, target := range c.URLs {
		name := target.Scheme + "://" + strings.ToLower(target.Host) + target.Path
		if c.TLS != nil && c.TLS.ServerName != "" {
			name += " as " + c.TLS.ServerName
		}
		names = append(names, name)
	}
	return names
}

const (
	defaultDialTimeout    = 5 * time.Second
	defaultHealthInterval = 10 * time.Second
)

// HealthCheck says how addresses are probed between the dials of clients.
type HealthCheck uint8

const (
	// CheckAuto is CheckTransport, and sends a CONNECT if the broker does not
	// hang up in turn. Once an upstream's only address is known to be up, it is
	// probed only for its [Witness] and for [Router.Refresh].
	CheckAuto HealthCheck = iota
	// CheckTransport connects, completes the TLS and WebSocket handshakes, and
	// leaves. A client's dial counts as a probe.
	CheckTransport
	// CheckMQTT also sends a CONNECT and waits for the CONNACK, which finds a
	// broker that accepts connections but has stopped serving them.
	CheckMQTT
)

// Limits say what a broker can take and how it behaves. Dial does not enforce
// them. For a size or a count, 0 means no limit.
type Limits struct {
	// MaxInflight is the number of unacknowledged publishes on one link.
	MaxInflight int
	// MaxPacketSize is in bytes and holds in both directions.
	MaxPacketSize int
	// MaxFilters is the number of topic filters in one SUBSCRIBE.
	MaxFilters int
	// MaxWillSize is the size of a will's payload in bytes.
	MaxWillSize int
	MaxQoS      packet.QoS
	// QoS2AtPublish says that the broker delivers QoS 2 without waiting for PUBREL.
	QoS2AtPublish bool
	// KeepsState says that the broker remembers every QoS 2 exchange across a crash.
	KeepsState bool
	// ReuseQoS2IDs says that a new QoS 2 message takes the place of an unreleased one with
	// its packet id, so that a link can clear those that the broker revives after a crash.
	ReuseQoS2IDs bool
	// SkipScreening says that credentials cannot be tried under another client id.
	SkipScreening bool
	// MaxLinks is the number of held sessions, and MaxDials the number of their
	// links that may be connecting at once.
	MaxLinks, MaxDials int
	// AckTimeout is how long a link waits for an acknowledgement.
	AckTimeout    time.Duration
	LinkKeepAlive time.Duration
	// MinLinks is the number of links that are never closed to make room at the broker.
	MinLinks int
	// PublishWindow is the number of unacknowledged publishes on all connections together.
	PublishWindow int
	// DeliveryWindow is the number of unacknowledged messages that the broker sends a 3.x client.
	DeliveryWindow int
	// ReplayRate is the number of stored messages that are sent in a second after an outage.
	ReplayRate int

	// Versions are those that the broker speaks. The empty set stands for all.
	Versions Versions
	// Lacks are the features that it accepts and then ignores, or hangs up on.
	Lacks Features
	// GrantAnyway are the features that a filter may ask for although they will not work.
	GrantAnyway Features
	// CopyPerSubscription are the versions in which it sends a copy of a message for each of a
	// client's subscriptions that match.
	CopyPerSubscription Versions
	// MaxKeepAlive is the longest keep-alive of a 5.0 client.
	MaxKeepAlive time.Duration
}

// DefaultLimits suit a broker that follows the specification.
func DefaultLimits() Limits {
	return Limits{
		MaxInflight:   16,
		MaxQoS:        2,
		MaxDials:      64,
		AckTimeout:    30 * time.Second,
		LinkKeepAlive: 30 * time.Second,
		MinLinks:      1,
		// mosquitto queues 1,000 messages behind a window of 20.
		PublishWindow:  256,
		DeliveryWindow: 20,
	}
}

// Profiles returns the limits of known brokers, by name.
func Profiles() map[string]Limits {
	wolf := DefaultLimits()
	wolf.MaxPacketSize = 4096
	wolf.MaxFilters = 12
	wolf.MaxWillSize = 256
	wolf.QoS2AtPublish = true
	// It stops at 1,020 clients; relayed clients and screening need some of them.
	wolf.MaxLinks = 900
	wolf.MaxDials = 8
	wolf.Versions, wolf.CopyPerSubscription = MQTT311|MQTT5, MQTT311|MQTT5
	wolf.Lacks = SharedSubscriptions | SubscriptionIDs | NoLocal | RetainAsPublished | RetainHandling |
		AssignedIDs | ReceiveMaximum | WillProperties

	// The default window stays under the 20 unreleased QoS 2 messages past which
	// mosquitto acknowledges and discards. KeepsState stays off: after a crash it
	// resumes from a stale snapshot, and completes exchanges it never delivered.
	mosquitto := DefaultLimits()
	mosquitto.ReuseQoS2IDs = true
	// Before 5.0, that depends on its release and on allow_duplicate_messages.
	mosquitto.CopyPerSubscription = MQTT5

	return map[string]Limits{"wolfmqtt-2.0": wolf, "mosquitto": mosquitto}
}
