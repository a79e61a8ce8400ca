package history

import "time"

// Report is the past up to one moment. The JSON keys of its parts are those of the admin API.
type Report struct {
	Started    time.Time
	Samples    []Sample    // oldest first
	Offenders  []Offender  // worst first
	Violations []Violation // latest first
	Dropped    Dropped
}

// Dropped counts the messages that were dropped, expired or became dead letters in the last hour.
type Dropped struct {
	Messages uint64    `json:"messages"`
	Last     time.Time `json:"last"`
}

// Sample has the totals since the start, at one time.
type Sample struct {
	Time            time.Time `json:"time"`
	ClientPublishes uint64    `json:"client_publishes"`
	BrokerPublishes uint64    `json:"broker_publishes"`
	Violations      uint64    `json:"violations"`
	Refusals        uint64    `json:"refusals"`
}

// Offender is a client id, or an address without one, with its faults of the last hour.
type Offender struct {
	ClientID string    `json:"client_id"`
	IDBytes  []byte    `json:"client_id_base64,omitempty"`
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
	IDBytes  []byte    `json:"client_id_base64,omitempty"`
	Address  string    `json:"address"`
	From     string    `json:"from"`
	Check    string    `json:"check"`
	Spec     string    `json:"spec,omitempty"`
	Action   string    `json:"action"`
	WouldBe  string    `json:"would_be,omitempty"`
	Packet   string    `json:"packet,omitempty"`
	Topic    string    `json:"topic,omitempty"`
	Detail   string    `json:"detail"`
	Evidence string    `json:"evidence"`
	Offset   int       `json:"offset"`
}
