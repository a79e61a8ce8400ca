package link

import (
	"math"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Login is how mqttwall logs in to the broker. It never changes.
type Login struct {
	Version        packet.Version
	Bridge         bool
	HasUsername    bool
	HasPassword    bool
	Username       []byte
	Password       []byte
	UserProperties packet.Properties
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

// connect returns mqttwall's own CONNECT, which has no will.
func (l *Login) connect(clientID string, purpose purpose, settings *Settings) packet.Connect {
	c := packet.Connect{
		Version: l.Version, Bridge: l.Bridge, ClientID: []byte(clientID), CleanStart: purpose != forLink,
		KeepAlive:   uint16(min(settings.Broker.LinkKeepAlive/time.Second, math.MaxUint16)),
		HasUsername: l.HasUsername, HasPassword: l.HasPassword, Username: l.Username, Password: l.Password,
	}
	if l.Version != packet.V5 {
		return c
	}
	c.Properties = l.UserProperties.WithUint(packet.RequestResponseInformation, 1)
	if limit := protocol.Tighter(settings.MaxPacketSize, settings.Broker.MaxPacketSize); limit > 0 {
		c.Properties = c.Properties.WithUint(packet.MaximumPacketSize, uint32(limit))
	}
	if purpose == forLink {
		// A broker that queues then covers mqttwall's downtime.
		c.Properties = c.Properties.WithUint(packet.SessionExpiryInterval, protocol.Seconds(settings.SessionExpiry))
	}
	return c
}

// Answer is what the broker made of a CONNECT.
type Answer uint8

// The answers.
const (
	Accepted Answer = iota
	Refused
	// HungUp is a close without a CONNACK: a refusal, or a balancer with no broker behind it.
	HungUp
	// Unreachable says nothing about the login.
	Unreachable
)

// ReadConnack says what the code of a CONNACK means, in any version.
func ReadConnack(code packet.Code) Answer {
	switch packet.ConnackCode(packet.V5, code) {
	case packet.Success:
		return Accepted
	case packet.ServerUnavailable, packet.ServerBusy, packet.QuotaExceeded, packet.ConnectionRateExceeded,
		packet.UseAnotherServer, packet.ServerMoved, packet.UnspecifiedError, packet.ImplementationSpecificError:
		return Unreachable
	}
	return Refused
}
