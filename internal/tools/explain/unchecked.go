package explain

import (
	"strings"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// uncheckedGroup is a set of statements about frames or their order that share a reason for having no check.
type uncheckedGroup struct {
	v311, v5 string
	reason   string
}

func (g uncheckedGroup) ids(v packet.Version) (ids []string) {
	numbers := g.v311
	if v == packet.V5 {
		numbers = g.v5
	}
	for number := range strings.FieldsSeq(numbers) {
		ids = append(ids, "MQTT-"+number)
	}
	return ids
}

var unchecked = []uncheckedGroup{
	{"1.5.3-3", "1.5.4-3", "It tells a receiver to keep a byte order mark. mqttwall passes it on and never strips it."},
	{"3.1.3-5", "3.1.3-5", "It tells a server which client ids to accept. No check refuses them, and a broker's refusal may have other causes."},
	{"3.1.4-5", "3.1.4-6", "The proxy enforces it: what follows a CONNECT, but for AUTH, waits for a CONNACK that accepts."},
	{"3.2.2-6", "", "It allows a close without CONNACK, which looks like any other close. mqttwall does the same when no return code fits."},
	{"4.8.0-1", "4.13.1-1", "It is the `close` action of every other check."},
	{
		"3.8.4-1 3.10.4-5 3.12.4-1 4.5.0-2", "3.8.4-1 3.10.4-4 3.12.4-1 4.5.0-2",
		"It demands an answer and sets no deadline, so a missing answer cannot be told from a slow one. An answer that comes is checked.",
	},
	{"", "3.3.4-10 4.9.0-3", "It forbids delaying other packets while the send quota is empty. A packet that was not sent cannot be seen."},
	{"", "3.3.2-10 3.3.2-12", "It tells a receiver to accept the aliases that it invited. mqttwall does; a peer's refusal looks like any other."},
	{"6.0.0-2", "6.0.0-2", "The WebSocket layer enforces it, by reading messages as one stream."},
	{"6.0.0-3 6.0.0-4", "6.0.0-3 6.0.0-4", "The subprotocol is settled by the WebSocket layer in the HTTP handshake, before any MQTT frame."},
}
