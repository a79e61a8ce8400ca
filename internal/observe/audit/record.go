package audit

import (
	"net/netip"

	"github.com/mqttwall/mqttwall/rules"
)

// Event is the kind of a record.
type Event string

// The events. docs/reference/audit.md says when each is written.
const (
	Violation  Event = "violation"
	Denied     Event = "denied"
	Dropped    Event = "dropped"
	Expired    Event = "expired"
	DeadLetter Event = "dead_letter"
	Handshake  Event = "handshake"
	Banned     Event = "banned"
	Admin      Event = "admin"
	Session    Event = "session"

	Connected    Event = "connected"
	Disconnected Event = "disconnected"
)

// Routine reports whether the event is a client's coming or going, which is no finding.
func (e Event) Routine() bool { return e == Connected || e == Disconnected }

// Values of Record.From.
const (
	FromClient = "client"
	FromBroker = "broker"
)

// Record is one entry of the audit log. Empty fields are left out. No field may hold a
// password, authentication data or a payload.
type Record struct {
	Event Event
	Check string // a check's stable name, such as "subscribe.flags"
	Rule  string // the name of the rule or limit that applied
	Spec  string // the statement that was broken, such as "MQTT-3.8.1-1"
	// Action is what was done: "close", "repair", "log", "drop", "deny", ...
	Action string
	// WouldBe is what enforcing would have done, where observing did something else.
	WouldBe string
	From    string // FromClient or FromBroker

	ClientID string
	Username string
	Remote   netip.AddrPort
	Listener string
	Upstream string
	Version  string // "3.1", "3.1.1" or "5.0"
	Path     string // "relayed" or "held"; for routine events only
	By       string // who ended the connection

	CertSubject, CertIssuer, CertSerial, CertFingerprint string

	Packet   string // such as "SUBSCRIBE"
	Offset   int    // of the faulty byte in the frame; written for violations only
	Evidence []byte // bytes of the frame; written as hex
	Topic    string
	Detail   string // a sentence for a person

	// Count is how many occurrences the record stands for; 0 means 1.
	Count uint64
}

// WithCert returns r with the client's certificate named, if it has one.
func (r Record) WithCert(cert *rules.Certificate) Record {
	if cert != nil {
		r.CertSubject, r.CertIssuer, r.CertSerial, r.CertFingerprint = cert.Subject, cert.Issuer, cert.Serial, cert.Fingerprint
	}
	return r
}
