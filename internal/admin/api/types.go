// Package api has the JSON forms of the admin API, and a client for it.
package api

import (
	"net/netip"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/logging"
)

// Prefix starts every path of the API.
const Prefix = "/api/v1/"

// MaxLimit is the most items in a page, and the most ids in a request.
const MaxLimit = 1000

// Page is part of a list. It may be short, or empty, and still have a successor.
type Page[T any] struct {
	Items []T `json:"items"`
	// Next is the parameter "after" for the next page, and empty on the last.
	Next string `json:"next,omitempty"`
}

// Failure is the body of every answer that is not a success.
type Failure struct {
	Message string `json:"error"`
}

// Name is a client id. JSON cannot carry one that is not UTF-8, so that comes in base64 too.
type Name struct {
	ClientID string `json:"client_id"`
	Bytes    []byte `json:"client_id_base64,omitempty"`
}

// NameOf returns the Name for a client id.
func NameOf(clientID string) Name { return Name{clientID, logging.Unspellable(clientID)} }

// Exact returns the client id as the client sent it.
func (n Name) Exact() string {
	if n.Bytes != nil {
		return string(n.Bytes)
	}
	return n.ClientID
}

// Identity is who a client is.
type Identity struct {
	Name
	Username    string `json:"username,omitempty"`
	Subject     string `json:"certificate_subject,omitempty"`
	Fingerprint string `json:"certificate_fingerprint,omitempty"`
	Listener    string `json:"listener"`
	Upstream    string `json:"upstream"`
	Version     string `json:"version"`
}

// Client is a live connection.
type Client struct {
	Identity
	Serial uint64         `json:"serial"`
	Remote netip.AddrPort `json:"remote"`
	Path   string         `json:"path"`
	Since  time.Time      `json:"since"`
}

// Queue is one or more queues of one direction.
type Queue struct {
	Messages int       `json:"messages"`
	InFlight int       `json:"in_flight"`
	Bytes    int64     `json:"bytes"`
	Oldest   time.Time `json:"oldest,omitzero"`
}

// Session is a held session.
type Session struct {
	Identity
	Node string `json:"node,omitempty"`
	// Device is "connected", "away", "ended" if only debts to the broker remain, or "damaged".
	Device    string    `json:"device"`
	AwaySince time.Time `json:"away_since,omitzero"`
	// Link is empty for a session of another node.
	Link          string `json:"link,omitempty"`
	Paused        string `json:"paused,omitempty"`
	SharedLink    bool   `json:"shared_link,omitempty"`
	HasWill       bool   `json:"has_will"`
	Subscriptions int    `json:"subscriptions"`
	ToDevice      Queue  `json:"to_device"`
	ToBroker      Queue  `json:"to_broker"`
	Releasing     bool   `json:"releasing"`
	// WaitsFor is what a release still needs.
	WaitsFor string `json:"waits_for,omitempty"`
}

// SessionDetail is a session with its subscriptions.
type SessionDetail struct {
	Session
	Filters []Filter `json:"filters"`
}

// Filter is a subscription.
type Filter struct {
	Filter string `json:"filter"`
	QoS    uint8  `json:"qos"`
}

// Release is the outcome of releasing one page of sessions.
type Release struct {
	// Page has those that have not drained yet.
	Page[Session]
	Matched int `json:"matched"`
	// HeldAgain counts the matched clients that the config would hold at their next CONNECT.
	HeldAgain int `json:"held_again"`
	// Shared counts, by upstream, the matched sessions that stay because it has a shared link.
	Shared map[string]int `json:"refused_for_shared_link,omitempty"`
}

// Move is the outcome of moving one page of sessions.
type Move struct {
	Moved        int `json:"moved"`
	AlreadyThere int `json:"already_there"`
	// RoutedElsewhere counts the moved clients whose next session the routes would begin on another upstream.
	RoutedElsewhere int `json:"routed_elsewhere"`
	// UnknownFrom says that the config has no upstream with the name in the parameter from.
	UnknownFrom bool `json:"unknown_from,omitempty"`
	// Damaged are the matched sessions that cannot be moved.
	Damaged []Name `json:"damaged"`
	// Next is as in a Page.
	Next string `json:"next,omitempty"`
}

// Envelope is a stored message without its content.
type Envelope struct {
	Name
	Stored     time.Time `json:"stored"`
	Topic      string    `json:"topic"`
	TopicBytes []byte    `json:"topic_base64,omitempty"`
	QoS        uint8     `json:"qos"`
	Retain     bool      `json:"retain"`
	Size       int       `json:"size"`
}

// Content is what only exports have.
type Content struct {
	Payload []byte `json:"payload_base64"`
	// Properties is the 5.0 property list as on the wire, without its length.
	Properties []byte `json:"properties_base64,omitempty"`
}

// Message is a line of a session's export.
type Message struct {
	Queue string `json:"queue"`
	Envelope
	Content
}

// DeadLetter is a message that the broker would not take.
type DeadLetter struct {
	ID string `json:"id"`
	Envelope
	Username string    `json:"username,omitempty"`
	Upstream string    `json:"upstream"`
	Time     time.Time `json:"time"`
	Cause    string    `json:"cause"`
	Code     uint8     `json:"reason_code,omitempty"`
}

// ExportedLetter is a line of an export of dead letters.
type ExportedLetter struct {
	DeadLetter
	Content
}

// Done says how many things a change applied to.
type Done struct {
	Count int `json:"count"`
}

// Blocked says what a new block has ended on the node that was asked.
type Blocked struct {
	Connections int `json:"connections"`
	Sessions    int `json:"sessions"`
}

// Reloaded names the changed keys that keep their values until a restart.
type Reloaded struct {
	NeedRestart []string `json:"need_restart"`
	// Stranded counts the node's sessions whose upstream the config lacks.
	Stranded int `json:"stranded"`
}
