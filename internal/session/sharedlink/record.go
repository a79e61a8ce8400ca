package sharedlink

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// ClientIDPrefix begins the client ids of a shared link at the broker.
const ClientIDPrefix = "mqttwallink"

// maxEarlierRuns is for how many a link remembers where they ended.
const maxEarlierRuns = 8

// hubRecord is what changes seldom of a shared link. Its JSON keys are part of the stored format.
type hubRecord struct {
	Upstream  string   `json:"upstream"`
	Addresses []string `json:"addresses,omitempty"`
	// ClientID is the receiver's, under which the broker keeps a session.
	ClientID string   `json:"client_id"`
	Topics   []string `json:"topics,omitempty"`
	// Asked are the topics that the broker may have.
	Asked            []string          `json:"asked,omitempty"`
	BrokerProperties packet.Properties `json:"broker_properties,omitempty"`
	OutageSince      time.Time         `json:"outage_since,omitzero"`
	Run              uint64            `json:"run"`
	// Earlier has the last position of the runs before this one.
	Earlier map[uint64]Position `json:"earlier,omitempty"`
	// Retired is when the broker's session was ended.
	Retired time.Time `json:"retired,omitzero"`
}

// hubProgress is what changes with the messages. Its JSON keys are part of the stored format.
type hubProgress struct {
	LastBody  uint64        `json:"last_body,omitempty"`
	BodyBytes int64         `json:"body_bytes,omitempty"`
	Position  Position      `json:"position,omitzero"`
	Backlog   backlogRecord `json:"backlog,omitzero"`
}

// Stored is a shared link as the store has it.
type Stored struct {
	record   hubRecord
	progress hubProgress
	others   []store.Entry
}

// Decode reads the State table of a shared link, which is empty for a new one.
func Decode(state []store.Entry) (*Stored, error) {
	s := new(Stored)
	for _, entry := range state {
		var err error
		switch kind, _, possible := row.SplitKey(entry.Key); {
		case kind == row.Record && possible:
			err = json.Unmarshal(entry.Value, &s.record)
		case kind == row.Progress && possible:
			err = json.Unmarshal(entry.Value, &s.progress)
		case (kind == row.RetainedSeen || kind == row.LinkReceipt) && possible:
			s.others = append(s.others, entry)
		default:
			err = errors.New("impossible key")
		}
		if err != nil {
			return nil, fmt.Errorf("a stored shared link is damaged: row %#x: %w", entry.Key, err)
		}
	}
	return s, nil
}

// Upstream returns the name and the addresses that the link last had.
func (s *Stored) Upstream() (name string, addresses []string) {
	return s.record.Upstream, s.record.Addresses
}

// Usable reports whether the link can serve sessions again.
func (s *Stored) Usable() bool { return s.record.ClientID != "" && s.record.Retired.IsZero() }

// LastBody returns the key up to which its bodies are stored.
func (s *Stored) LastBody() uint64 { return s.progress.LastBody }

// Alive returns until when the link has had all messages, in a cluster.
func (s *Stored) Alive() time.Time { return s.progress.Position.Alive }

// PositionOf returns how far a run has come, or nil if that is no longer known.
func (s *Stored) PositionOf(run uint64) *Position {
	if run == s.record.Run {
		return &s.progress.Position
	}
	if position, known := s.record.Earlier[run]; known {
		return &position
	}
	return nil
}

// Activate gives the hub its place in the store, and lets it connect. Sessions that were stored must have joined by then.
func (h *Hub) Activate(now time.Time, id store.SessionID, stored *Stored) {
	h.clock.Set(now)
	h.record, h.progress = row.Restored(stored.record), row.Restored(stored.progress)
	h.sealed, h.lastBody, h.bodyBytes = stored.progress, stored.progress.LastBody, stored.progress.BodyBytes
	r := h.record.Edit()
	if r.ClientID == "" {
		r.ClientID = h.newClientID()
	}
	if h.settings.Recent > 0 && r.Run > 0 {
		if r.Earlier == nil {
			r.Earlier = map[uint64]Position{}
		}
		r.Earlier[r.Run] = stored.progress.Position
		delete(r.Earlier, r.Run-maxEarlierRuns)
		if r.Retired.IsZero() {
			h.backlog.open(r.Run)
		}
	}
	r.Run++
	h.lastBody = max(h.lastBody, r.Run*keysPerRun)
	h.progress.Edit()
	h.run, h.phase = Run{Link: id, Number: r.Run}, serving
	if !r.Retired.IsZero() {
		h.phase = retired
	}
	h.recent.resume(stored.progress.Position)
	for _, entry := range stored.others {
		if kind, index, _ := row.SplitKey(entry.Key); kind == row.LinkReceipt {
			h.receiver.receipts.Restore(packet.ID(index), new(row.Reader{Rest: entry.Value}).Uint64())
		} else {
			h.retained.known.restore(entry.Value, &h.durable)
		}
	}
	h.Configure(h.settings)
}

// newClientID returns 23 letters and digits, which every broker must accept (MQTT-3.1.3-5).
func (h *Hub) newClientID() string {
	return fmt.Sprintf("%s%012x", ClientIDPrefix, h.random.Uint64()>>16)
}

func (h *Hub) saveRows() {
	if h.record.Changed() {
		h.durable.Put(store.State, row.Record.Key(0), row.JSON(new(h.record.Save())))
	}
}

// rememberBroker keeps the limits of a 5.0 broker, to tell devices even in an outage.
func (h *Hub) rememberBroker(connack *packet.Connack) {
	var kept packet.Properties
	for p := range connack.Properties.All() {
		if p.ID == packet.RetainAvailable || p.ID == packet.MaximumPacketSize {
			kept = append(kept, p.Raw...)
		}
	}
	if !slices.Equal(kept, h.record.Get().BrokerProperties) {
		h.record.Edit().BrokerProperties = kept
	}
}
