package timeline

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// Timeline is one client's events, oldest first.
type Timeline []Event

// latest keeps perClass events of each class, as pruning will.
func (t Timeline) latest() Timeline {
	var counts [classes]int
	for i := range t {
		counts[t[i].class()]++
	}
	return slices.DeleteFunc(t, func(e Event) bool {
		counts[e.class()]--
		return counts[e.class()] >= perClass
	})
}

// Open returns the connects that have no end.
func (t Timeline) Open() (open []Event) {
	ended := map[string]bool{}
	for _, e := range slices.Backward(t) {
		if e.Kind == Ended {
			ended[e.Connection] = true
		} else if e.Kind == Connected && !ended[e.Connection] {
			open = append(open, e)
		}
	}
	slices.Reverse(open)
	return open
}

// LastLogin returns the latest connect or, if there was none, the latest refusal. It is nil if there was neither.
func (t Timeline) LastLogin() (login *Event) {
	for i := range t {
		if e := &t[i]; e.Kind == Connected || e.class() == refusals && e.Listener != "" && (login == nil || login.Kind != Connected) {
			login = e
		}
	}
	return login
}

// LastSeen returns when the client last connected or left or, if it was never accepted, when it was last refused.
func (t Timeline) LastSeen() (seen time.Time) {
	accepted := slices.ContainsFunc(t, func(e Event) bool { return e.Connection != "" })
	for i := range t {
		if e := &t[i]; (e.Connection != "" || !accepted && e.class() == refusals) && e.latest().After(seen) {
			seen = e.latest()
		}
	}
	return seen
}

// OfAClient is false if it has only the operator's deeds, as after a trace of a mistyped client id.
func (t Timeline) OfAClient() bool {
	return slices.ContainsFunc(t, func(e Event) bool { return e.class() != operations })
}

// Subscriptions returns the filters that a relayed client has been granted since its session at the broker began.
func (t Timeline) Subscriptions() []packet.Subscription {
	granted := map[string]packet.Subscription{}
	for _, e := range t {
		switch {
		case e.Kind == Connected && !e.Resumed:
			clear(granted)
		case e.Kind == Subscribed && e.QoS != nil:
			granted[e.Topic] = packet.Subscription{Filter: []byte(e.Topic), QoS: *e.QoS}
		case e.Kind == Unsubscribed:
			delete(granted, e.Topic)
		}
	}
	return slices.SortedFunc(maps.Values(granted), func(a, b packet.Subscription) int { return slices.Compare(a.Filter, b.Filter) })
}

// endAbandoned gives an end to each connection whose node has died. Its time is not known, so it
// stands behind the last thing that the node has recorded of the client.
func (t Timeline) endAbandoned(alive func(connection, node string) bool) Timeline {
	for _, connect := range t.Open() {
		if alive(connect.Connection, connect.Node) {
			continue
		}
		last := 0
		for i := range t {
			if t[i].Connection == connect.Connection || t[i].Remote == connect.Remote && t[i].Node == connect.Node {
				last = i
			}
		}
		t = slices.Insert(t, last+1, Event{
			Time: t[last].Time, Kind: Ended, Node: connect.Node, Connection: connect.Connection, Remote: connect.Remote, By: "mqttwall",
			TimeUnknown: true, Detail: "its node crashed or was cut off",
		})
	}
	return t
}

const (
	// takeoverWindow is how far apart an end and the connect that has caused it may be.
	takeoverWindow = 10 * time.Second
	// clockSkew is how far two nodes' clocks are taken to differ.
	clockSkew = 500 * time.Millisecond
)

// nameTakeovers finds the connect behind each end that was a takeover. No node need have seen both.
func (t Timeline) nameTakeovers() {
	for i := range t {
		end := &t[i]
		if end.Kind != Ended || end.Connection == "" {
			continue
		}
		nearest := takeoverWindow
		own := slices.IndexFunc(t, func(e Event) bool { return e.Kind == Connected && e.Connection == end.Connection })
		for j := own + 1; j < len(t); j++ {
			other := &t[j]
			if gap := other.Time.Sub(end.Time).Abs(); other.Kind == Connected && gap < nearest && tookOver(other, end) {
				end.TakenOverBy, nearest = other.Remote, gap
			}
		}
	}
}

// tookOver wants a CONNECT that came before the end, since a later one is the device's own return. A 3.x
// broker gives no reason, and only closes the older connection (MQTT-3.1.4-2).
func tookOver(connect, end *Event) bool {
	said := strings.Contains(end.Detail, "took over") || strings.Contains(end.Detail, packet.SessionTakenOver.String())
	latest := end.Time
	if said && connect.Node != end.Node {
		latest = latest.Add(clockSkew)
	}
	return (said || end.By == "broker" && !strings.HasPrefix(end.Detail, "DISCONNECT")) && connect.Arrived.Before(latest)
}
