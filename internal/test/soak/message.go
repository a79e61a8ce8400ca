package soak

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

type direction string

const (
	up   direction = "up"
	down direction = "down"
)

func deviceID(device int) string { return fmt.Sprint("device", device) }

func topic(device int, d direction) string { return fmt.Sprintf("soak/%d/%s", device, d) }

// numbered returns a message whose every byte follows from its number.
func numbered(device int, d direction, number int) packet.Publish {
	payload := fmt.Sprintf("%d %s %d %s", number, d, device, strings.Repeat(".", number%200))
	return probe.Message(topic(device, d), qosOf(number), payload)
}

// read returns a message's number, or notes that it is not what was sent.
func (j *journal) read(device int, d direction, got packet.Publish) (number int, ok bool) {
	if _, err := fmt.Sscanf(string(got.Payload), "%d", &number); err == nil && number > 0 {
		want := numbered(device, d, number)
		ok = bytes.Equal(got.Payload, want.Payload) && bytes.Equal(got.Topic, want.Topic) && got.QoS == want.QoS
	}
	if !ok {
		j.anomaly(device, "a message was altered or misrouted: %.40q on %q at QoS %d", got.Payload, got.Topic, got.QoS)
	}
	return number, ok
}
