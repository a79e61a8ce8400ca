// Package lenient is an in-memory MQTT 3.1, 3.1.1 and 5.0 broker that shows the
// faults of real brokers, each by a switch. It serves the demo and the tests.
//
// Core is the broker, with no I/O, goroutine, clock or chance in it. Server puts
// it on a socket.
package lenient

import (
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// Options sets a broker up. The zero value is a well-behaved one, open to all.
type Options struct {
	Faults
	// Users holds passwords by name. If set, no one else gets in.
	Users map[string]string
	// Tokens holds passwords by client id. If set, no other id gets in.
	Tokens map[string]string
	// Refusal answers every CONNECT, unless its code, a 5.0 reason, is Success.
	Refusal packet.Connack
	// ConnackProperties are added to each 5.0 CONNACK. They are not enforced.
	ConnackProperties packet.Properties
	// Record keeps, without limit, all that was received and routed.
	Record bool
}

// Faults are the ways in which the broker departs from the specification or is
// limited. A zero number means no limit.
type Faults struct {
	// Frames.
	AcceptBadFlags   bool // wrong reserved bits in a fixed header pass
	AcceptBadPublish bool // QoS 3, id 0 and bad UTF-8 pass; a topic ends at a NUL

	// Sessions.
	NoSessionPresent   bool // Session Present is always 0
	NoOfflineQueue     bool // nothing is kept for a client that is away
	MaxQueued          int  // messages waiting per session; more are dropped silently
	EvictBeforeLogin   bool // a wrong password evicts the id's client and deletes its subscriptions
	NoWillOnTakeover   bool // a takeover sends the will only if the session was clean
	UsernameAsClientID bool // a user's second connection evicts the first

	// Deliveries.
	NoResend             bool          // what was in flight is forgotten with its connection
	ResendWithoutDup     bool          // a resend has DUP 0
	ResendAfter          time.Duration // resends on a live connection
	GlobalIDs            bool          // one counter for the packet ids of all clients
	WrapIDsAt            packet.ID     // ids start again after this one, even if still in use
	Window               int           // unacknowledged deliveries per client
	IgnoreReceiveMaximum bool
	CopyPerSubscription  bool // overlapping subscriptions get a copy each
	FirstSubscriptionQoS bool // the one copy has the first match's QoS, not the highest
	OversizeLeaksWindow  bool // a message over the client's Maximum Packet Size keeps its place in the window
	ShareAmongConnected  bool // a shared subscription's connected members take turns; else its oldest gets all

	// QoS 2 from clients.
	QoS2AtPublish     bool // delivered at PUBLISH, not at PUBREL
	QoS2Twice         bool // a PUBLISH repeated before PUBREL is delivered again
	MaxUnreleased     int  // further ones are acknowledged and never delivered
	CloseAtUnreleased int  // the connection is closed at this many
	CloseOnQoS2       bool

	// Retained messages.
	RetainedBeforeSuback bool
	RetainedAtQoS0       bool
	IgnoreRetainHandling bool

	// Sizes.
	MaxFilters    int // a SUBSCRIBE with more gets no reply
	MaxPacketSize int // a larger PUBLISH is acknowledged, and cut short on its way out
	MaxWillSize   int // a longer will is refused as "server unavailable"
	MaxClients    int // further connections are closed

	// Versions.
	No31                 bool // closes
	No311                bool // refuses
	HangUpOn311          bool // closes instead
	No5                  bool // refuses in the 3.x form
	HangUpOn5            bool // closes instead
	Misreads5            bool // accepts it instead, and goes on in 3.1.1
	NoBridges            bool // closes on a bridge's protocol level
	MaximumQoS2InConnack bool // an illegal value

	// Parts of 5.0 that are accepted all the same.
	DeadShares              bool // a shared subscription gets nothing
	HangUpOnShares          bool
	IgnoreSubscriptionIDs   bool
	IgnoreNoLocal           bool
	IgnoreRetainAsPublished bool
	NoAssignedID            bool // a client without an id is not told one
	HangUpOnWillContentType bool
	StripWillUserProperties bool

	// Answers. The lists hold topic filters.
	PingOvertakes   bool     // PINGRESP passes a SUBACK that is due from the same read
	IgnorePublishes bool     // neither acknowledged nor delivered
	HangUpOn        []string // a publish there closes the connection
	RefusePublish   []string // 5.0 says Not Authorized; 3.x acknowledges and drops
	RefuseSubscribe []string // exactly these filters fail
	ForbiddenRunes  string   // in a topic they close, in a filter they fail

	// Sockets: only Server has these.
	Latency          time.Duration // before each read is handled
	ConnectOvertakes time.Duration // an accepted client's frames wait this long, so a new CONNECT passes them
	StallOnSlowRead  time.Duration // a full socket stops the whole broker this long, then is dropped
	DieOnBrokenPipe  bool          // a write to a closed socket stops the broker
}

// WolfMQTT returns the faults of wolfMQTT 2.0's broker, but for those of its sockets.
func WolfMQTT() Faults {
	return Faults{
		AcceptBadFlags: true, AcceptBadPublish: true,
		NoSessionPresent: true, NoOfflineQueue: true, EvictBeforeLogin: true,
		NoResend: true, GlobalIDs: true, WrapIDsAt: 65535, IgnoreReceiveMaximum: true, CopyPerSubscription: true,
		QoS2AtPublish: true, QoS2Twice: true,
		RetainedBeforeSuback: true, RetainedAtQoS0: true, IgnoreRetainHandling: true,
		MaxFilters: 12, MaxPacketSize: 4096, MaxWillSize: 256, MaxClients: 1020,
		No31: true, NoBridges: true, MaximumQoS2InConnack: true,
		DeadShares: true, IgnoreSubscriptionIDs: true, IgnoreNoLocal: true, IgnoreRetainAsPublished: true,
		NoAssignedID: true, HangUpOnWillContentType: true,
	}
}

// Mosquitto returns the limits of mosquitto 2.0. For its stale state after a
// kill, restart from an earlier Snapshot.
func Mosquitto() Faults {
	return Faults{
		MaxQueued: 1000, NoWillOnTakeover: true, WrapIDsAt: 65535, Window: 20,
		FirstSubscriptionQoS: true, MaxUnreleased: 20,
	}
}

func exceeds(n, limit int) bool { return limit > 0 && n > limit }
