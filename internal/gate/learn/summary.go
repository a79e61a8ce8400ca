package learn

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/logging"
)

// format is raised by a change that an older version would misread.
const format = 1

// Summary is what one node has seen. In its file and in the API it is lines of JSON: the Header, and then each client.
type Summary struct {
	Header
	Clients []Seen
}

// Header is what a Summary says of itself.
type Header struct {
	Format   int       `json:"format"`
	Node     string    `json:"node"`
	Learning bool      `json:"learning"`
	Since    time.Time `json:"since,omitzero"`
	Entries  int       `json:"entries"`
	// MissedFilters counts those that there was no room to keep until their SUBACK.
	MissedFilters uint64 `json:"missed_filters,omitempty"`
	// Damaged says that part of the file was lost.
	Damaged bool `json:"damaged,omitempty"`
	// Unsaved is why the file could not be written.
	Unsaved string `json:"unsaved,omitempty"`
}

// Who names clients as a rule does, so a star stands for any text.
type Who struct {
	ID       string `json:"client_id"`
	Username string `json:"username,omitempty"`
	Cert     string `json:"cert_name,omitempty"` // empty without a certificate
}

// Seen is what a client has done, or a crowd of clients that there was no room to tell apart.
type Seen struct {
	Who
	// Tier is 0 unless it is a crowd.
	Tier        uint8  `json:"tier,omitempty"`
	Connections uint64 `json:"connections"`
	// FreeID says that nothing in mqttwall tied the client id to the login.
	FreeID bool `json:"free_id,omitempty"`
	// UncheckedName says that mqttwall left it to the broker to check the user name.
	UncheckedName bool   `json:"unchecked_name,omitempty"`
	Publish       Topics `json:"publish,omitempty"`
	Subscribe     Topics `json:"subscribe,omitempty"`
}

// operation is what a client does with a topic. A will is published, and a subscription allows its deliveries.
type operation uint8

const (
	publishing operation = iota
	subscribing
	operations
)

func (s *Seen) topics(op operation) *Topics {
	if op == publishing {
		return &s.Publish
	}
	return &s.Subscribe
}

func writeSummary(w io.Writer, h Header, clients iter.Seq[Seen]) error {
	buffered := bufio.NewWriter(w)
	lines := json.NewEncoder(logging.Escaping(buffered))
	if err := lines.Encode(h); err != nil {
		return err
	}
	for seen := range clients {
		if err := lines.Encode(seen); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

// Read returns what came before an error too.
func Read(r io.Reader) (s Summary, err error) {
	lines := json.NewDecoder(r)
	if err := lines.Decode(&s.Header); err != nil {
		return Summary{}, fmt.Errorf("the summary cannot be read: %w", err)
	}
	if s.Format != format {
		return Summary{}, fmt.Errorf("the summary has format %d, and this version reads format %d", s.Format, format)
	}
	for range s.Entries {
		var seen Seen
		if err := lines.Decode(&seen); err != nil {
			return s, fmt.Errorf("the summary is incomplete: %w", err)
		}
		if int(seen.Tier) >= len(tiers) {
			return s, errors.New("the summary has a client of an unknown tier")
		}
		s.Clients = append(s.Clients, seen)
	}
	return s, nil
}
