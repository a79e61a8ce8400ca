package trace

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// LineKind is what a line is about.
type LineKind string

// The kinds of line.
const (
	LineStarted   LineKind = "started"
	LineAlive     LineKind = "alive"
	LineLost      LineKind = "lost"
	LinePacket    LineKind = "packet"
	LineConnected LineKind = "connected"
	LineEnded     LineKind = "ended"
	LineAudit     LineKind = "audit"
)

// Line is one line of a trace, with the keys of the admin API. It never has a password.
type Line struct {
	Time time.Time `json:"time"`
	Kind LineKind  `json:"event"`
	// Summary words the fields below To for a person. It quotes what a client chose.
	Summary    string         `json:"summary,omitempty"`
	ClientID   string         `json:"client_id,omitempty"`
	Remote     netip.AddrPort `json:"remote,omitzero"`
	SharedLink bool           `json:"shared_link,omitempty"`
	From       string         `json:"from,omitempty"`
	To         string         `json:"to,omitempty"`

	Packet  string  `json:"packet,omitempty"`
	Verdict Verdict `json:"verdict,omitempty"`
	Size    int     `json:"size,omitempty"`
	Fields

	Cause string `json:"cause,omitempty"`
	By    string `json:"by,omitempty"`
	Count uint64 `json:"count,omitempty"`
}

// Fields are what a packet has beside its type. Those of a message are a CONNECT's will.
type Fields struct {
	ID          packet.ID   `json:"packet_id,omitempty"`
	Topic       string      `json:"topic,omitempty"`
	QoS         *packet.QoS `json:"qos,omitempty"`
	Retain      bool        `json:"retain,omitempty"`
	Dup         bool        `json:"dup,omitempty"`
	PayloadSize *int        `json:"payload_size,omitempty"`
	// Payload is at most the first maxPayload bytes.
	Payload []byte `json:"payload_base64,omitempty"`

	Version        string  `json:"version,omitempty"`
	Username       string  `json:"username,omitempty"`
	HasUsername    bool    `json:"has_username,omitempty"`
	HasPassword    bool    `json:"has_password,omitempty"`
	CleanStart     bool    `json:"clean_start,omitempty"`
	KeepAlive      *uint16 `json:"keep_alive,omitempty"`
	SessionPresent bool    `json:"session_present,omitempty"`

	// Each list has at most maxListed entries, and Omitted counts the rest.
	Filters    []Subscription `json:"filters,omitempty"`
	Reasons    []string       `json:"reasons,omitempty"`
	Properties []Property     `json:"properties,omitempty"`
	Omitted    int            `json:"omitted,omitempty"`
}

// Subscription is a filter of a SUBSCRIBE or, without a QoS, of an UNSUBSCRIBE.
type Subscription struct {
	Filter string      `json:"filter"`
	QoS    *packet.QoS `json:"qos,omitempty"`
}

// Property is a 5.0 property. It has no Value if that could be a secret.
type Property struct {
	Name  string `json:"name"`
	Value string `json:"value,omitempty"`
}

// words is a summary in the making.
type words []string

func (w *words) addIf(condition bool, format string, args ...any) {
	if condition {
		*w = append(*w, fmt.Sprintf(format, args...))
	}
}

func (l *Line) packetSummary() string {
	w := words{l.Packet}
	w.addIf(l.Version != "", "MQTT %s", l.Version)
	w.addIf(l.Username != "", "user=%q", l.Username)
	w.addIf(l.Username == "" && l.HasUsername, "with-user")
	w.addIf(l.HasPassword, "with-password")
	w.addIf(l.CleanStart, "clean-start")
	if l.KeepAlive != nil {
		w.addIf(true, "keep-alive=%d", *l.KeepAlive)
		w.addIf(l.QoS != nil, "will:")
	}
	w.addIf(l.ID != 0, "id=%d", l.ID)
	if l.QoS != nil {
		w.addIf(true, "%q qos=%d", l.Topic, *l.QoS)
		w.addIf(l.Retain, "retain")
		w.addIf(l.Dup, "dup")
		w.addIf(true, "bytes=%d", *l.PayloadSize)
		w.addIf(len(l.Payload) > 0, "payload=%q", l.Payload)
		w.addIf(len(l.Payload) > 0 && len(l.Payload) < *l.PayloadSize, "…")
	}
	for _, s := range l.Filters {
		if w.addIf(true, "%q", s.Filter); s.QoS != nil {
			w.addIf(true, "qos=%d", *s.QoS)
		}
	}
	w.addIf(len(l.Reasons) > 0, "%s", strings.Join(l.Reasons, ", "))
	w.addIf(l.SessionPresent, "session-present")
	for _, p := range l.Properties {
		w.addIf(p.Value == "", "[%s]", p.Name)
		w.addIf(p.Value != "", "[%s %q]", p.Name, p.Value)
	}
	w.addIf(l.Omitted > 0, "and %d more", l.Omitted)
	return strings.Join(w, " ")
}
