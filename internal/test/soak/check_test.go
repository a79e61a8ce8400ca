package soak

import (
	"strconv"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// transcript reads events such as "open ack:2 fwd:2". Each "open" begins a link,
// and a number after a slash is a packet id. Messages 2 and 4 have QoS 1; 1 and 3, QoS 2.
// After "@b", events are those of the receiver b and of its latest link.
func transcript(t *testing.T, text string) (events []event) {
	names := map[string]kind{
		"ack": upAcked, "resend": upResent, "fwd": upForwarded, "accept": upAccepted, "service": upReceived,
		"send": downSent, "taken": downAccepted, "bring": downForwarded, "store": downAcked, "device": downReceived,
		"open": linkOpened, "sub": linkSubscribed, "close": linkClosed, "restart": brokerRestarted, "restore": brokerRestored,
		"cut": linkCut, "retire": linkRetired, "outage": networkFailed,
	}
	opened, receiver, links := 0, "a", map[string]int{}
	for word := range strings.FieldsSeq(text) {
		word, at, switches := strings.Cut(word, "@")
		if switches {
			receiver = at
		}
		name, argument, _ := strings.Cut(word, ":")
		k, known := names[name]
		if !known {
			t.Fatalf("no event %q", name)
		} else if k == linkOpened {
			opened++
			links[receiver] = opened
		}
		numberText, idText, _ := strings.Cut(argument, "/")
		number, _ := strconv.Atoi(numberText)
		id, _ := strconv.Atoi(idText)
		events = append(events, event{kind: k, link: links[receiver], receiver: receiver, number: number, id: packet.ID(id)})
	}
	return events
}

func TestChecker(t *testing.T) {
	for _, c := range []struct {
		name, events string
		queueless    bool
		violation    string
	}{
		{name: "up delivered", events: "ack:1 fwd:1 accept:1 service:1"},
		{name: "up never forwarded", events: "ack:2 close restart", violation: "up 2 was lost"},
		{name: "up forwarded and not accepted", events: "ack:1 fwd:1 close restart", violation: "never accepted"},
		{name: "up in the broker when it stops", events: "ack:2 fwd:2 accept:2 close restart"},
		{name: "up swallowed by a running broker", events: "ack:1 fwd:1 accept:1", violation: "no restart explains"},
		{name: "up swallowed long before a restart", events: "ack:2 fwd:2 accept:2 fwd:4 service:4 close restart", violation: "no restart explains"},
		{name: "up swallowed under a reused id after a restart", events: "fwd:1/7 close restart open ack:3 fwd:3/7 accept:3", violation: "no restart explains"},
		{name: "up QoS 1 again as the device resent it", events: "fwd:2 resend:2 close open fwd:4 fwd:2"},
		{name: "up QoS 1 resent out of order", events: "fwd:2 close open fwd:4 fwd:2", violation: "sent again after 4"},
		{name: "up reordered", events: "fwd:2 fwd:1", violation: "up 1 was reordered"},
		{name: "up resent out of order", events: "fwd:1 fwd:3 close open fwd:3 fwd:1", violation: "sent again after 3"},
		{name: "up QoS 2 again on a new link", events: "fwd:1 close open fwd:1"},
		{name: "up QoS 2 twice on one link", events: "fwd:1 accept:1 fwd:1", violation: "published twice"},
		{name: "up QoS 1 twice on one link", events: "fwd:2 fwd:4 fwd:2"},

		{name: "down delivered", events: "sub send:1 taken:1 bring:1 store:1 device:1"},
		{name: "down stored and lost", events: "send:1 bring:1 store:1 close restart", queueless: true, violation: "mqttwall acknowledged it"},
		{name: "down in the broker when it stops", events: "sub send:2 taken:2 close restart"},
		{name: "down in a broker that saved it", events: "sub send:2 taken:2 close restore", violation: "no break explains"},
		{name: "down to a saved subscription", events: "sub close restore send:2 taken:2", violation: "no break explains"},
		{name: "up to a service whose session is not saved", events: "ack:2 fwd:2 accept:2 close restore"},
		{name: "down before the link is back", events: "sub close restart send:2 taken:2"},
		{name: "down to a queue while the link is away", events: "sub close send:2 taken:2", violation: "no break explains"},
		{name: "down to no queue while the link is away", events: "sub close send:2 taken:2", queueless: true},
		{name: "down on a link that breaks", events: "sub send:2 taken:2 bring:2 close", queueless: true},
		{name: "down on a link that stays", events: "sub send:2 taken:2 bring:2", queueless: true, violation: "no break explains"},
		{
			name: "down skipped before a break", events: "sub send:2 taken:2 send:4 bring:4 store:4 device:4 close",
			queueless: true, violation: "no break explains",
		},
		{name: "down reordered by mqttwall", events: "bring:1 bring:2 device:2 device:1", violation: "down 1 was reordered"},
		{name: "down reordered by the broker", events: "bring:2 bring:1 device:2 device:1"},
		{name: "down QoS 2 twice by mqttwall", events: "bring:1/7 bring:1/7 device:1 device:1", violation: "delivered 2 times"},
		{name: "down QoS 2 twice across a break", events: "bring:1/7 close open bring:1/7 device:1 device:1"},
		{name: "down QoS 1 twice", events: "bring:2 device:2 device:2"},
		{name: "down from nowhere", events: "device:1", violation: "no link brought it"},

		{name: "two nodes, one delivery", events: "sub open@b sub send:1 bring:1 store:1 device:1 bring:1@a store:1"},
		{name: "two nodes deliver QoS 2", events: "bring:1 device:1 open@b bring:1 device:1", violation: "delivered 2 times"},
		{name: "two nodes with different orders", events: "bring:1 bring:2 open@b bring:2 bring:1 device:2 device:1"},
		{name: "a node that lags excuses no order", events: "bring:1 bring:2 device:2 open@b bring:1 bring:2 device:1", violation: "reordered"},
		{name: "lost with a node", events: "sub open@b sub close send:2 bring:2@a store:2", violation: "mqttwall acknowledged it"},
		{
			name: "lost with a node on no queue", events: "sub open@b sub close send:2 bring:2@a store:2",
			queueless: true, violation: "mqttwall acknowledged it",
		},
		{
			name: "lost on the way to a node that dies", events: "sub open@b sub send:2 close bring:2@a store:2",
			queueless: true, violation: "mqttwall acknowledged it",
		},
		{
			name: "lost with a node after an outage", events: "sub open@b outage close open sub close send:2 bring:2@a store:2",
			queueless: true, violation: "mqttwall acknowledged it",
		},
		{name: "thrown away with a link's session", events: "sub close send:2 taken:2 retire open@b sub restart", violation: "no receiver collected"},
		{name: "sent between two links", events: "sub close retire send:2 taken:2 open@b sub", violation: "no receiver collected"},
		{name: "a retired link excuses nothing", events: "sub close restart retire open@b sub send:2 bring:2 store:2", violation: "acknowledged it"},
		{name: "one node's link is cut", events: "sub open@b sub send:2 cut close bring:2@a store:2", queueless: true},
		{name: "one node is back before the other", events: "sub close open@b sub close restart open sub send:2 bring:2 store:2"},
		{name: "the broker dies between two nodes", events: "sub open@b sub send:2 bring:2 store:2 restart"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := check(transcript(t, "open "+c.events), 1, Traits{Queueless: c.queueless}).Violations
			if (len(got) > 0) != (c.violation != "") || !strings.Contains(strings.Join(got, "\n"), c.violation) {
				t.Errorf("got %q, want %q", got, c.violation)
			}
		})
	}
}

func TestAlteredMessageIsAViolation(t *testing.T) {
	var j journal
	message := numbered(0, up, 7)
	message.Payload = message.Payload[:len(message.Payload)-1]
	if _, ok := j.read(0, up, message); ok || len(check(j.all(), 1, Traits{}).Violations) != 1 {
		t.Error("a shortened payload passed")
	}
}
