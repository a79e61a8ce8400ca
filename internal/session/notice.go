package session

import "github.com/mqttwall/mqttwall/validate/packet"

// NoticeKind says what happened to a message or a session.
type NoticeKind uint8

// The kinds of notice.
const (
	Dropped NoticeKind = iota + 1
	Expired
	DeadLettered
	Denied
	// Changed is a turn in the session's life that an operator may need to know of.
	Changed
)

// Cause is why a notice is given. Operators see its name, which is stable.
type Cause struct {
	Kind   NoticeKind
	Name   string
	Detail string
}

// Notice is something for the audit log.
type Notice struct {
	*Cause
	// Topic is that of the first message, if the notice is about messages.
	Topic string
	Count uint64
	// Code is the broker's reason for a dead letter, if it gave one.
	Code packet.Code
}

// CannotVerify is the cause of a Refusal for which the broker could not be asked.
var CannotVerify = &Cause{Denied, "session.unverified", "the broker cannot be asked about the credentials"}

// LoginRefused is the cause of a Refusal that counts as a failed login.
var LoginRefused = &Cause{Denied, "session.login", "the broker refused the credentials"}

var (
	causeDeviceAway    = &Cause{Dropped, "qos0.device_away", "a QoS 0 message came while the device was away"}
	causeDeviceBehind  = &Cause{Dropped, "qos0.device_behind", "a QoS 0 message came while the queue toward the device was half full, or the store full"}
	causeBrokerAway    = &Cause{Dropped, "qos0.broker_away", "a QoS 0 message came while the link was down"}
	causeParkedQoS0    = &Cause{Dropped, "qos0.parked", "the device left while a QoS 0 message waited for room"}
	causeOverflow      = &Cause{Dropped, "queue.overflow", "the queue toward the device is full"}
	causeTooLarge      = &Cause{Dropped, "message.too_large", "the message is over the device's Maximum Packet Size (MQTT-3.1.2-25)"}
	causeDeviceRefused = &Cause{Dropped, "message.refused", "the device answered the message with a failure code"}
	causeUnreadable    = &Cause{Dropped, "message.unreadable", "a stored message is missing or damaged"}
	causeUnsubscribed  = &Cause{Dropped, "message.unsubscribed", "the message came for a filter that the device has left"}
	causeUnaskedReplay = &Cause{Dropped, "retained.unasked", "the broker replayed a retained message because the link subscribed again"}
	causeSessionEnded  = &Cause{Dropped, "session.ended", "the session ended before the device got the message"}
	causeNotStored     = &Cause{Dropped, "store.full", "the store is full, so the broker's message was left unacknowledged"}
	causeLetterLimit   = &Cause{Dropped, "dead_letters.limit", "the session's oldest dead letter made room for a new one"}

	causeMessageExpiry = &Cause{Expired, "message.expiry", "the Message Expiry Interval passed (MQTT-3.3.2-5)"}
	causeMaxAge        = &Cause{Expired, "message.max_age", "the message waited longer than max_age"}
	causeSessionExpiry = &Cause{Expired, "session.expiry", "the device stayed away longer than its session lasts"}

	causeBrokerRefused = &Cause{DeadLettered, "broker.refused", "the broker refused the message"}
	causeBrokerHungUp  = &Cause{DeadLettered, "broker.hung_up", "the broker hung up on the message three times"}
	causeBrokerLimit   = &Cause{DeadLettered, "broker.limit", "the message is too large for the broker, or retained where the broker retains nothing"}
	causeNoLink        = &Cause{DeadLettered, "broker.no_link", "the session ended and its link cannot log in"}

	causeOtherOwner     = &Cause{Denied, "session.owner", "the client id's session belongs to another user name or certificate"}
	causeNoRoom         = &Cause{Denied, "session.store_full", "the store is too full for a new session"}
	causeTooManyFilters = &Cause{Denied, "session.subscriptions", "the session has all the subscriptions it may, or the filter is too long for the broker"}
	causeSubscribeWait  = &Cause{Denied, "session.subscribe_wait", "the broker did not answer a SUBSCRIBE in time"}

	causeOfflineResume  = &Cause{Changed, "session.offline_resume", "resumed on the stored credentials, as the broker cannot be asked"}
	causeNoScreening    = &Cause{Changed, "session.no_screening", "the broker accepts these credentials only under the real client id, so each CONNECT now replaces the link; consider screening = false"}
	causeKeyLost        = &Cause{Changed, "session.key_lost", "the stored credentials do not open under this key file; the queues wait for the device to log in"}
	causeReleased       = &Cause{Changed, "session.released", "both queues have drained, and the session is left to the broker"}
	causeLinkRefused    = &Cause{Changed, "link.refused", "the broker refuses the stored credentials; the queues wait for the device to log in"}
	causeLinkEvicted    = &Cause{Changed, "link.evicted", "the broker keeps evicting the link, which pauses until the device returns"}
	causeLinkPoisoned   = &Cause{Changed, "link.dead_letters", "the broker hung up on, or had no room for, several messages in a row, so the link pauses"}
	causeLinkStoreFull  = &Cause{Changed, "link.store_full", "the link disconnected because the store is full"}
	causeFilterRefused  = &Cause{Changed, "link.filter_refused", "the broker no longer grants a subscription of the session"}
	causeLeaveAbandoned = &Cause{Changed, "link.unsubscribe_abandoned", "the broker keeps hanging up on an UNSUBSCRIBE, which is given up"}
)

// notify counts n occurrences of a cause, in one notice for each Ready.
func (s *Session) notify(cause *Cause, topic []byte, n uint64) {
	s.addNotice(cause, topic, n, packet.Success)
}

func (s *Session) addNotice(cause *Cause, topic []byte, n uint64, code packet.Code) {
	notices := s.outbox.ready.Notices
	for i := range notices {
		if notices[i].Cause == cause && notices[i].Code == code {
			notices[i].Count += n
			return
		}
	}
	s.outbox.ready.Notices = append(s.outbox.ready.Notices, Notice{Cause: cause, Topic: string(topic), Count: n, Code: code})
}

func (s *Session) note(cause *Cause) {
	s.notify(cause, nil, 1)
}
