package soak

import (
	"strings"

	"github.com/mqttwall/mqttwall/internal/session/sharedlink"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// purpose is what a connection between mqttwall and the broker is for. The zero value is a login check.
type purpose struct {
	devices   []int  // whose messages it may carry
	receiver  string // its client id, if the broker keeps the devices' subscriptions under that
	publishes bool
}

// purposeOf need not tell a shared link's publisher from its side connection, as both publish.
func (r *run) purposeOf(connect *packet.Connect) (p purpose) {
	id := string(connect.ClientID)
	for device := range r.Devices {
		if r.Shared && strings.HasPrefix(id, sharedlink.ClientIDPrefix) || !r.Shared && id == deviceID(device) {
			p.devices = append(p.devices, device)
		}
	}
	switch {
	case len(p.devices) == 0:
	case !r.Shared:
		p.receiver, p.publishes = id, true
	case connect.CleanStart:
		p.publishes = true
	default:
		p.receiver = id
	}
	return p
}

// deviceOf returns whose message this is. If it is none of theirs, it will be found misrouted for the last.
func (p purpose) deviceOf(name []byte, d direction) (device int) {
	for _, device = range p.devices {
		if string(name) == topic(device, d) {
			break
		}
	}
	return device
}
