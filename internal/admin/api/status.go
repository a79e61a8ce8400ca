package api

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/history"
)

// BrokerWarning begins the warning of a broker that is down, and no other.
const BrokerWarning = "the broker "

// Status is one node at a glance. Its size does not grow with the fleet.
type Status struct {
	Time    time.Time `json:"time"`
	Started time.Time `json:"started"`
	Node    string    `json:"node"`
	Shared  bool      `json:"shared_store"`
	Mode    string    `json:"mode"`
	Hold    string    `json:"hold"`
	// Problem is why the node is not ready.
	Problem string `json:"problem,omitempty"`
	// Warnings say which brokers are down, and which sessions a node fails to serve, though it may be ready.
	Warnings []string `json:"warnings,omitempty"`

	Relayed   uint64         `json:"relayed_connections"`
	Held      uint64         `json:"held_connections"`
	Sessions  int            `json:"sessions"`
	Away      int            `json:"sessions_away"`
	Releasing int            `json:"sessions_releasing"`
	Links     map[string]int `json:"links"`
	// Paused counts the paused links by their reason.
	Paused    map[string]int `json:"links_paused"`
	Stranded  Stranded       `json:"stranded"`
	ToDevice  Queue          `json:"to_device"`
	ToBroker  Queue          `json:"to_broker"`
	StoreUsed int64          `json:"store_used_bytes"`
	// StoreFree is negative where the store cannot tell.
	StoreFree int64           `json:"store_free_bytes"`
	Dropped   history.Dropped `json:"dropped,omitzero"`

	Deepest      []Session           `json:"deepest"`
	Upstreams    []Address           `json:"upstreams"`
	SharedLinks  []SharedLink        `json:"shared_links,omitempty"`
	Certificates []Certificate       `json:"certificates"`
	Offenders    []history.Offender  `json:"offenders"`
	Violations   []history.Violation `json:"violations"`
	History      []history.Sample    `json:"history"`
}

// Violations is the answer to a search, latest first.
type Violations struct {
	Items []history.Violation `json:"items"`
	// More says that the limit has left some out.
	More bool `json:"more"`
}

// Address is the health of one address of an upstream.
type Address struct {
	Upstream string    `json:"upstream"`
	URL      string    `json:"url"`
	Up       bool      `json:"up"`
	Since    time.Time `json:"since,omitzero"`
	Checked  time.Time `json:"checked,omitzero"`
	Problem  string    `json:"problem,omitempty"`
	// Probing says that a probe is under way, so that Up may be about to change.
	Probing bool `json:"probing,omitempty"`
}

// SharedLink is the link that an upstream's sessions share.
type SharedLink struct {
	Upstream    string   `json:"upstream"`
	State       string   `json:"state"`
	Topics      []string `json:"topics"`
	Sessions    int      `json:"sessions"`
	Connections int      `json:"connections"`
	Problem     string   `json:"problem,omitempty"`
}

// Certificate is one that is being served.
type Certificate struct {
	Listener  string    `json:"listener"`
	Source    string    `json:"source"`
	Names     []string  `json:"names"`
	KeyType   string    `json:"key_type"`
	Issuer    string    `json:"issuer"`
	NotBefore time.Time `json:"not_before"`
	NotAfter  time.Time `json:"not_after"`
}
