package api

import (
	"net/netip"
	"time"

	"github.com/mqttwall/mqttwall/internal/gate/guard"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
	"github.com/mqttwall/mqttwall/internal/observe/timeline"
)

// The states of a Found.
const (
	StateConnected = "connected"
	// StateAway is that of a held session whose device is not connected.
	StateAway = "away"
	// StateGone is that of a client that only the history knows.
	StateGone = "gone"
)

// Found is a client, whether or not it is connected.
type Found struct {
	Identity
	State string `json:"state"`
	// Path is empty if the client was never accepted.
	Path string `json:"path,omitempty"`
	// Node is where it is connected, or was last. It is empty unless the store is shared.
	Node     string         `json:"node,omitempty"`
	Remote   netip.AddrPort `json:"remote,omitzero"`
	LastSeen time.Time      `json:"last_seen,omitzero"`
	Blocked  bool           `json:"blocked"`
}

// Search is the first clients that match, by client id.
type Search struct {
	Items []Found `json:"items"`
	// More says that others may match too.
	More bool `json:"more"`
}

// Block is a block with its exact value, if JSON cannot carry that.
type Block struct {
	guard.Block
	ValueBytes []byte `json:"value_base64,omitempty"`
}

// BlockOf returns the Block for a block.
func BlockOf(b *guard.Block) Block { return Block{*b, logging.Unspellable(b.Value)} }

// ClientDetail is all that is known of a client at present.
type ClientDetail struct {
	Found
	// Here says that it is connected to the node that answers.
	Here          bool           `json:"here"`
	Session       *SessionDetail `json:"session,omitempty"`
	Subscriptions []Filter       `json:"subscriptions"`
	Blocks        []Block        `json:"blocks"`
}

// History is a client's timeline.
type History struct {
	Name
	Events []timeline.Event `json:"events"`
}

// Access says what the caller's token is good for.
type Access struct {
	ReadOnly bool `json:"read_only"`
}
