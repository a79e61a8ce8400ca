package session

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/sharedlink"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
)

// Settings are the operator's choices for one session.
type Settings struct {
	// MaxMessages and MaxBytes limit each of the two queues.
	MaxMessages int
	MaxBytes    int64
	// MaxAge limits how long a message waits for the device; 0 means for ever.
	MaxAge time.Duration
	// DropNewest makes a full queue toward the device keep what it has.
	DropNewest bool
	// MaxInflight is the window toward a 3.x device.
	MaxInflight int
	// ResendAfter is when a 3.x device gets an unacknowledged packet again; 0 means on reconnect only.
	ResendAfter time.Duration
	// Expiry is how long a 3.x session outlasts its connection, and the cap for 5.0.
	Expiry time.Duration
	// OfflineResume is for how long into an outage the stored credentials resume the session.
	OfflineResume time.Duration
	// WillGrace is the time a device has to return after mqttwall itself has cut it off.
	WillGrace time.Duration
	// AfterOutage chooses whether the device is disconnected when an outage is over, and
	// ReconnectGrace is the time that it then has to return.
	AfterOutage    AfterOutage
	ReconnectGrace time.Duration
	// SubscribeWait is how long a SUBSCRIBE waits for the broker before it fails.
	SubscribeWait    time.Duration
	MaxSubscriptions int
	// MaxDeadLetters is how many refused messages are kept.
	MaxDeadLetters int
	// ReplaceOwner lets another identity end the session and start its own.
	ReplaceOwner bool
	// NoLongerHeld says that policy would not hold this client today, so its session is released.
	NoLongerHeld bool
	// MaxPacketSize is the largest packet that mqttwall reads from either side.
	MaxPacketSize int
	Broker        upstream.Limits
	// NoUpstream says that the session's upstream is not in the config.
	NoUpstream bool
	// UpstreamLogin says that the upstream has a login of its own.
	UpstreamLogin bool
	// Shared says that the upstream's sessions are to share a link.
	Shared bool
	// Hub is that link, or the one that the session has yet to leave. It is nil for a session that is only looked at.
	Hub sharedlink.Host
	// Host is nil for a session that is only looked at.
	Host Host
}

// Host is what a session asks of its driver without waiting for a Ready.
type Host interface {
	link.Window
	// MayPublish judges a stored message by the rules for owner, and audits a refusal.
	MayPublish(owner rules.Client, m rules.Message) bool
	// Withholds reports whether the rules surely keep a message from owner, and audits that.
	Withholds(owner rules.Client, m rules.Message) bool
}
