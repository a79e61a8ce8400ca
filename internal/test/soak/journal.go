package soak

import (
	"fmt"
	"sync"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// kind is what an event says happened.
type kind uint8

const (
	// A message goes up, from a device through mqttwall and the broker to a service.
	upAcked     kind = iota // the device has mqttwall's PUBACK or PUBREC
	upResent                // the device sends its PUBLISH again
	upForwarded             // mqttwall published it on a link
	upAccepted              // the broker ended that handshake on the same link
	upReceived              // the service has it

	// A message goes down, from a service to its device.
	downSent      // the service is about to publish it
	downAccepted  // the broker ended that handshake
	downForwarded // the broker published it on a link
	downAcked     // mqttwall sent PUBACK or PUBREC on that link
	downReceived  // the device has it, not counting a QoS 2 resend before PUBREL

	linkOpened
	linkSubscribed
	linkCut // by a fault that spares the other connections
	linkClosed
	linkRetired     // mqttwall asks the broker to end a receiver's session
	networkFailed   // for all links
	brokerRestarted // and may have forgotten anything
	brokerRestored  // restarted with all persistent sessions, which the services do not have
	anomaly

	kinds
)

func (k kind) concernsAll() bool {
	return k == linkRetired || k == networkFailed || k == brokerRestarted || k == brokerRestored
}

// event is one observation. Which fields count depends on its kind.
type event struct {
	kind   kind
	device int
	number int // of the message, from 1
	link   int // numbers the connections between mqttwall and the broker
	// receiver is the client id of that connection, if it subscribes for devices.
	receiver string
	id       packet.ID
	text     string
}

// qosOf spreads QoS 1 and 2 over the message numbers in runs of uneven length.
func qosOf(number int) packet.QoS { return packet.QoS(1 + uint32(number)*2654435761>>31) }

// journal is all that was seen, in one order.
type journal struct {
	mu     sync.Mutex
	events []event
	counts map[int]*[kinds]int // by device
}

func (j *journal) add(e event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.events = append(j.events, e)
	if j.counts == nil {
		j.counts = map[int]*[kinds]int{}
	}
	if j.counts[e.device] == nil {
		j.counts[e.device] = new([kinds]int)
	}
	j.counts[e.device][e.kind]++
}

func (j *journal) anomaly(device int, format string, args ...any) {
	j.add(event{kind: anomaly, device: device, text: fmt.Sprintf(format, args...)})
}

func (j *journal) count(device int, k kind) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	if counts := j.counts[device]; counts != nil {
		return counts[k]
	}
	return 0
}

// all returns the events so far, which later ones do not change.
func (j *journal) all() []event {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.events
}

var kindNames = [kinds]string{
	"up acked to the device", "up resent by the device", "up published on the link", "up accepted by the broker", "up received by the service",
	"down sent by the service", "down accepted by the broker", "down published on the link", "down acked by mqttwall", "down received by the device",
	"link opened", "link subscribed", "link cut", "link closed", "link retired", "network failed", "broker restarted", "broker restored", "anomaly",
}

func (e event) String() string {
	return fmt.Sprintf("device %d: %s: message %d, link %d, id %d %s%s", e.device, kindNames[e.kind], e.number, e.link, e.id, e.receiver, e.text)
}
