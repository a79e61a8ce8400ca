package guard

import (
	"time"

	"github.com/mqttwall/mqttwall/rules"
)

// bucket is a token bucket in one word: the instant, as time since origin, at
// which it is full again. The zero value is full. A rate.Limiter would cost
// each connection ten times the memory, and cannot owe more than its burst.
type bucket time.Duration

// origin has a monotonic reading, so that setting the system's clock neither
// stalls clients nor frees them.
var origin = time.Now()

// take spends n tokens from a bucket that holds, and regains in each period,
// limit of them. It returns how long the bucket is then in debt.
func (b *bucket) take(n, limit int64, period time.Duration, now time.Time) time.Duration {
	if limit <= 0 {
		return 0
	}
	at := now.Sub(origin)
	cost := time.Duration(float64(n) * float64(period) / float64(limit))
	full := at + cost
	if *b != 0 {
		full = max(time.Duration(*b), at) + cost
	}
	*b = bucket(full)
	return max(full-at-period, 0)
}

// The names under which a client's limits are audited.
const (
	MessageRateRule   = "policy.messages_per_second"
	ByteRateRule      = "policy.bytes_per_second"
	SubscriptionsRule = "policy.max_subscriptions"
)

// Throttle measures one client against its rates, with a burst of one second's
// worth. The zero value is ready. It is not locked.
type Throttle struct{ messages, bytes bucket }

// Take charges for what the client has sent. If that puts it over a rate, it
// returns how long the client must be left unread to be within it again, and
// the name of that rate.
func (t *Throttle) Take(l rules.Limits, messages, bytes int, now time.Time) (wait time.Duration, rule string) {
	forMessages := t.messages.take(int64(messages), l.MessagesPerSecond, time.Second, now)
	forBytes := t.bytes.take(int64(bytes), l.BytesPerSecond, time.Second, now)
	switch {
	case forBytes > forMessages:
		return forBytes, ByteRateRule
	case forMessages > 0:
		return forMessages, MessageRateRule
	}
	return 0, ""
}
