package link

import (
	"math"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Login is how mqttwall logs in to the broker. It never changes.
type Login struct {
	// Version and Bridge are the device's. The link speaks the nearest that the broker does.
	Version        packet.Version
	Bridge         bool
	HasUsername    bool
	HasPassword    bool
	Username       []byte
	Password       []byte
	UserProperties packet.Properties
	// AsUpstream stands for the upstream's user name and password, which the driver fills in.
	AsUpstream bool
}

// purpose is what a connection to the broker is for.
type purpose uint8

const (
	// forLink resumes the broker's session under the real client id, and stays.
	forLink purpose = iota
	// forCleanStart ends the broker's session under the real client id.
	forCleanStart
	// forScreening tries a login under another client id.
	forScreening
)

// Check returns a CONNECT that only asks the broker about the login, and leaves no session there.
func (l *Login) Check(clientID string, keepAlive time.Duration, broker *upstream.Limits) packet.Connect {
	return l.connect(clientID, forScreening, keepAlive, &Settings{Broker: *broker})
}

// connect returns mqttwall's own CONNECT, which has no will.
func (l *Login) connect(clientID string, purpose purpose, keepAlive time.Duration, settings *Settings) packet.Connect {
	dialect := dialectFor(l, &settings.Broker)
	c := packet.Connect{
		Version: dialect.version, Bridge: dialect.bridge, ClientID: []byte(clientID), CleanStart: purpose != forLink,
		KeepAlive:   uint16(min(keepAlive/time.Second, math.MaxUint16)),
		HasUsername: l.HasUsername, HasPassword: l.HasPassword, Username: l.Username, Password: l.Password,
	}
	if c.Version != packet.V5 {
		c.HasUsername = c.HasUsername || c.HasPassword // MQTT-3.1.2-22
		return c
	}
	c.Properties = l.UserProperties.WithUint(packet.RequestResponseInformation, 1)
	// No Maximum Packet Size is announced. The broker would drop larger messages without a word, and
	// mosquitto never gives back their places in its window.
	if purpose == forLink {
		// A link acknowledges once for each commit, and a broker drops what overflows its short queue.
		c.Properties = c.Properties.WithUint(packet.ReceiveMaximum, math.MaxUint16)
		// A broker that queues then covers mqttwall's downtime.
		c.Properties = c.Properties.WithUint(packet.SessionExpiryInterval, protocol.Seconds(settings.SessionExpiry))
	}
	return c
}
