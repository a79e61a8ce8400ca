package api

import "time"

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

	Relayed   uint64         `json:"relayed_connections"`
	Held      uint64         `json:"held_connections"`
	Sessions  int            `json:"sessions"`
	Away      int            `json:"sessions_away"`
	Releasing int            `json:"sessions_releasing"`
	Links     map[string]int `json:"links"`
	ToDevice  Queue          `json:"to_device"`
	ToBroker  Queue          `json:"to_broker"`
	StoreUsed int64          `json:"store_used_bytes"`
	// StoreFree is negative where the store cannot tell.
	StoreFree int64 `json:"store_free_bytes"`

	Deepest      []Session     `json:"deepest"`
	Upstreams    []Address     `json:"upstreams"`
	Certificates []Certificate `json:"certificates"`
	Offenders    []Offender    `json:"offenders"`
	Violations   []Violation   `json:"violations"`
	History      []Sample      `json:"history"`
}

// Sample has the totals since the start, at one time.
type Sample struct {
	Time            time.Time `json:"time"`
	ClientPublishes uint64    `json:"client_publishes"`
	BrokerPublishes uint64    `json:"broker_publishes"`
	Violations      uint64    `json:"violations"`
	Refusals        uint64    `json:"refusals"`
}

// Address is the health of one address of an upstream.
type Address struct {
	Upstream string    `json:"upstream"`
	URL      string    `json:"url"`
	Up       bool      `json:"up"`
	Since    time.Time `json:"since,omitzero"`
	Checked  time.Time `json:"checked,omitzero"`
	Problem  string    `json:"problem,omitempty"`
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

// Offender is a client id, or an address without one, with its faults of the last hour.
type Offender struct {
	ClientID string    `json:"client_id"`
	Address  string    `json:"address"`
	Count    uint64    `json:"count"`
	Finding  string    `json:"last_finding"`
	Last     time.Time `json:"last"`
}

// Violation is the latest time that one client, or its broker, broke one check.
type Violation struct {
	Time     time.Time `json:"time"`
	Count    uint64    `json:"count"`
	ClientID string    `json:"client_id"`
	Address  string    `json:"address"`
	From     string    `json:"from"`
	Check    string    `json:"check"`
	Spec     string    `json:"spec,omitempty"`
	Action   string    `json:"action"`
	WouldBe  string    `json:"would_be,omitempty"`
	Detail   string    `json:"detail"`
	Evidence string    `json:"evidence"`
	Offset   int       `json:"offset"`
}
