package doctor

import (
	"strings"

	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// The names of the checks that others refer to.
const (
	SubscribeFlags   = "subscribe-flags"
	UnsubscribeFlags = "unsubscribe-flags"
	OfflineQueue     = "offline-queue"
	Resend           = "resend"

	sessionPresent = "session-present"
	subscriptions  = "subscriptions"
	resendPubrel   = "resend-pubrel"
	qos2Duplicates = "qos2-duplicates"
	backlog        = "backlog"
	wrongPassword  = "wrong-password"
	idleLinks      = "links"
)

type check struct {
	name, title string
	run         func(*visit) Finding
	spec        spec
	qos         packet.QoS // that the broker must offer
	intrusive   bool
	since311    bool
	needs5      bool
	prefers     packet.Version // if set, it runs in this one or the nearest that the broker speaks
	alone       bool           // it uses one connection at a time
}

// spec holds the numbers of the statements in each version. 3.1 numbers none.
type spec struct{ v311, v5 string }

func (s spec) in(v packet.Version) []string {
	var ids []string
	for number := range strings.FieldsSeq(map[packet.Version]string{packet.V311: s.v311, packet.V5: s.v5}[v]) {
		ids = append(ids, "MQTT-"+number)
	}
	return ids
}

// checks are in the order of running: what later ones depend on comes first, and
// what may upset the broker last.
var checks = []check{
	{name: "second-connection", title: "Two connections of one user", run: checkSecondConnection},
	{name: "versions", title: "Protocol versions", run: checkVersions, alone: true},
	{name: "qos", title: "Highest QoS", run: checkQoS, alone: true},
	{name: sessionPresent, title: "Session Present", run: checkSessionPresent, since311: true, alone: true, spec: spec{"3.2.2-2 3.2.2-3", "3.2.2-3"}},
	{name: subscriptions, title: "Subscriptions on return", run: checkSubscriptions, spec: spec{"3.1.2-4", "3.1.2-5"}},
	{name: OfflineQueue, title: "Messages for an absent client", run: checkOfflineQueue, qos: 1, spec: spec{"3.1.2-5 4.1.0-1 4.5.0-1", "3.1.2-23 4.5.0-1"}},
	{name: Resend, title: "Unacknowledged PUBLISH", run: checkResend, qos: 1, spec: spec{"4.4.0-1 3.3.1-1", "4.4.0-1 3.3.1-1"}},
	{name: resendPubrel, title: "Unacknowledged PUBREL", run: checkResendPubrel, qos: 2, spec: spec{"4.4.0-1", "4.4.0-1"}},
	{name: qos2Duplicates, title: "Repeated QoS 2 PUBLISH", run: checkQoS2Duplicates, qos: 2, spec: spec{"4.3.3-2", "4.3.3-10"}},
	{name: "qos2-delivery", title: "When QoS 2 is delivered", run: checkQoS2Delivery, qos: 2},
	{name: "overlap", title: "Overlapping subscriptions", run: checkOverlap, qos: 1, since311: true, spec: spec{"3.3.5-1", "3.3.4-2"}},
	{name: "overlap-copies", title: "Copies for overlapping filters", run: checkCopies, alone: true},
	{name: "retained", title: "Retained message", run: checkRetained, qos: 1, spec: spec{"3.3.1-6 3.8.4-6", "3.3.1-9 3.8.4-8"}},
	{name: backlog, title: "A long backlog", run: checkBacklog, qos: 1, spec: spec{"3.1.2-5 4.5.0-1", "4.5.0-1"}},
	// A 5.0 client names its own window.
	{name: "slow-subscriber", title: "A slow subscriber", run: checkDelivery, qos: 1, prefers: packet.V311},

	feature(upstream.SharedSubscriptions, "Shared subscriptions", checkSharedSubscriptions, "5.0 section 4.8.2"),
	feature(upstream.SubscriptionIDs, "Subscription identifiers", checkSubscriptionIDs, "MQTT-3.3.4-3"),
	feature(upstream.NoLocal, "No Local", checkNoLocal, "MQTT-3.8.3-3"),
	feature(upstream.RetainAsPublished, "Retain As Published", checkRetainAsPublished, "MQTT-3.3.1-13"),
	feature(upstream.RetainHandling, "Retain Handling", checkRetainHandling, "MQTT-3.3.1-10", "MQTT-3.3.1-11"),
	feature(upstream.AssignedIDs, "Assigned client ids", checkAssignedIDs, "MQTT-3.2.2-16"),
	feature(upstream.ReceiveMaximum, "Receive Maximum", checkReceiveMaximum, "MQTT-3.3.4-9"),
	feature(upstream.WillProperties, "Will properties", checkWillProperties, "5.0 section 3.1.3.2"),

	malformed(SubscribeFlags, "SUBSCRIBE with wrong flags", badSubscribeFlags, spec{"2.2.2-2 3.8.1-1", "2.1.3-1 3.8.1-1"}),
	malformed(UnsubscribeFlags, "UNSUBSCRIBE with wrong flags", badUnsubscribeFlags, spec{"2.2.2-2 3.10.1-1", "2.1.3-1 3.10.1-1"}),
	malformed("qos3", "PUBLISH with QoS 3", badPublish(3, 1, ""), spec{"3.3.1-4", "3.3.1-4"}),
	malformed("packet-id-0", "PUBLISH with packet id 0", badPublish(1, 0, ""), spec{"2.3.1-1", "2.2.1-3"}),
	malformed("topic-utf8", "Topic that is not UTF-8", badPublish(0, 0, "/\xff"), spec{"1.5.3-1", "1.5.4-1"}),
	malformed("topic-nul", "Topic with a NUL", badPublish(0, 0, "/a\x00b"), spec{"1.5.3-2", "1.5.4-2"}),
	malformed("topic-wildcard", "Topic with a wildcard", badPublish(0, 0, "/+"), spec{"3.3.2-2", "3.3.2-2"}),

	{name: wrongPassword, title: "Wrong password under a live id", run: checkWrongPassword, intrusive: true},
	{name: "qos2-window", title: "Many unreleased QoS 2", run: checkQoS2Window, qos: 2, intrusive: true, spec: spec{"4.3.3-2 4.5.0-1", "4.3.3-8 4.5.0-1"}},
	{name: "packet-size", title: "Packet size", run: checkPacketSize, qos: 1, intrusive: true},
	{name: "filters", title: "Filters in one SUBSCRIBE", run: checkFilters, intrusive: true, alone: true, spec: spec{"3.8.4-1", "3.8.4-1"}},
	{name: "will-size", title: "Will size", run: checkWillSize, intrusive: true, alone: true},
	{name: idleLinks, title: "Idle connections", run: checkLinks, qos: 1, intrusive: true},
}
