package protocol

import "github.com/mqttwall/mqttwall/validate/packet"

// Answer is what came of a CONNECT to the broker. Only Refused says anything against the client.
type Answer uint8

const (
	// Accepted is a CONNACK with Success.
	Accepted Answer = iota
	// Refused is a CONNACK that finds fault with the client or its CONNECT.
	Refused
	// Redirected is a CONNACK that sends the client to another server.
	Redirected
	// Busy is a CONNACK by which the broker says that it cannot serve anyone just now.
	Busy
	// HungUp is a close without a CONNACK. A broker that is full does that, as does a balancer with
	// no broker behind it, and a broker that has no other way to refuse.
	HungUp
	// Unreachable means that there was no connection, or no valid CONNACK on it.
	Unreachable
	// Silent means that the broker, or the network, left the attempt unanswered.
	Silent
	// NotAsked means that the attempt never left mqttwall's own queue of dials.
	NotAsked
	// WrongVersion means that the broker refuses the protocol level, or is known to hang up on it.
	WrongVersion
)

// ReadConnack says what the code of a CONNACK means, in any version.
func ReadConnack(code packet.Code) Answer {
	switch packet.ConnackCode(packet.V5, code) {
	case packet.Success:
		return Accepted
	case packet.UseAnotherServer, packet.ServerMoved:
		return Redirected
	case packet.UnsupportedProtocolVersion:
		return WrongVersion
	case packet.ServerUnavailable, packet.ServerBusy, packet.QuotaExceeded, packet.ConnectionRateExceeded,
		packet.UnspecifiedError, packet.ImplementationSpecificError:
		return Busy
	}
	return Refused
}

// MaybeFull reports whether a broker with no connection to spare would answer so.
func (a Answer) MaybeFull() bool { return a == HungUp || a == Busy }

// Outage reports whether the broker cannot be asked at present.
func (a Answer) Outage() bool {
	return a.MaybeFull() || a == Unreachable || a == Silent || a == WrongVersion
}

// FailedLogin reports whether a refusal with this code counts toward a ban.
func FailedLogin(code packet.Code) bool {
	reason := packet.ConnackCode(packet.V5, code)
	return reason == packet.BadUsernameOrPassword || reason == packet.NotAuthorized
}
