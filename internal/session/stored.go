package session

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/internal/session/sharedlink"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// record is the part of a session that changes seldom. Its JSON keys are part of the stored format.
type record struct {
	// Client is the owner, as it last connected.
	Client   rules.Client   `json:"client"`
	Remote   netip.AddrPort `json:"remote,omitzero"`
	Local    netip.AddrPort `json:"local,omitzero"`
	CertName string         `json:"cert_name,omitempty"`
	TLS      bool           `json:"tls,omitempty"`
	// Expiry is in seconds, as the device asked.
	Expiry uint32 `json:"expiry"`
	Will   *will  `json:"will,omitempty"`
	// Away is zero while the device is connected.
	Away      time.Time `json:"away,omitzero"`
	Ended     time.Time `json:"ended,omitzero"`
	Releasing bool      `json:"releasing,omitempty"`
	// RenamedAt is when the owner's user name last changed. Older messages are judged again.
	RenamedAt time.Time `json:"renamed_at,omitzero"`
	// UpstreamAddresses find the upstream again after a change of its name.
	UpstreamAddresses []string `json:"upstream_addresses,omitempty"`
	// Moving says that the link has not connected since the operator moved the session.
	Moving bool `json:"moving,omitempty"`
	// RefusedAfterMove says that the new broker has refused the credentials, which are kept for another move.
	RefusedAfterMove bool `json:"refused_after_move,omitempty"`
	// FormerUpstreams are the names that the session's dead letters may have.
	FormerUpstreams []string `json:"former_upstreams,omitempty"`
}

// recordRow is the value of a row.Record.
type recordRow struct {
	record
	link.Record
	// Shared is set for a member of a shared link. AlsoOwn says that it has a link of its own too.
	Shared  *sharedlink.Record `json:"shared,omitempty"`
	AlsoOwn bool               `json:"also_own,omitempty"`
}

func (m *Machine) recordChanged() bool {
	return m.record.Changed() || m.own != nil && m.own.Record().Changed() || m.port != nil && m.port.Record().Changed()
}

func (m *Machine) saveRecord() *recordRow {
	value := &recordRow{record: m.record.Save()}
	if m.own != nil {
		value.Record = m.own.Record().Save()
	}
	if m.port != nil {
		value.Shared, value.AlsoOwn = new(m.port.Record().Save()), m.own != nil
	}
	return value
}

func (m *Machine) progressed() bool {
	return m.deadLetters.Changed() || m.toDevice.Progressed() || m.toBroker.Progressed()
}

func (m *Machine) rowsChanged() bool {
	return m.phase != removed && (m.recordChanged() || m.progressed() || m.own != nil && m.own.RowsChanged())
}

// saveRows stores the rows that are written once for each Ready, however often they changed.
func (m *Machine) saveRows() {
	if m.phase == removed {
		return
	}
	m.onOwn((*link.Own).SaveRows)
	if m.recordChanged() {
		// A record is what makes a stored session exist.
		if value := m.saveRecord(); m.phase.exists() {
			m.out.Put(store.State, row.Record.Key(0), row.JSON(value))
		}
	}
	if m.progressed() {
		m.out.Put(store.State, row.Progress.Key(0), m.saveProgress())
	}
}

func (s *Session) saveProgress() []byte {
	value := make([]byte, 0, 64+8*(len(s.toDevice.InFlight())+len(s.toBroker.InFlight())))
	value = binary.AppendUvarint(value, s.deadLetters.Save())
	return s.toDevice.SaveShared(s.toBroker.SaveProgress(s.toDevice.SaveProgress(value)))
}

func (s *Session) restoreProgress(r *row.Reader) {
	s.deadLetters = row.Restored(r.Uvarint())
	s.toDevice.RestoreProgress(r)
	s.toBroker.RestoreProgress(r)
	s.toDevice.RestoreShared(r)
}

// Decode reads a stored session. The result can be looked at; to run it, call
// Configure and then Restart. Without a sealer it has no credentials.
func Decode(clientID string, state []store.Entry, sealer Sealer, seed uint64) (*Machine, error) {
	if len(state) == 0 {
		return New(clientID, Settings{}, sealer, seed), nil
	}
	if state[0].Key != row.Record.Key(0) {
		return nil, fmt.Errorf("the stored session of client %q is damaged: it has no record", clientID)
	}
	m := newMachine(clientID, sealer, seed)
	for _, entry := range state {
		if err := m.restoreRow(entry); err != nil {
			return nil, fmt.Errorf("the stored session of client %q is damaged: row %#x: %w", clientID, entry.Key, err)
		}
	}
	return m, nil
}

func (m *Machine) restoreRow(entry store.Entry) error {
	kind, index, possible := row.SplitKey(entry.Key)
	if !possible {
		return errors.New("impossible key")
	}
	r := row.Reader{Rest: entry.Value}
	switch kind {
	case row.Record:
		return m.restoreRecord(entry.Value)
	case row.Credentials:
		m.credentials.restore(m.clientID, entry.Value)
		m.setCredentialsAside(m.record.Get().RefusedAfterMove)
	case row.Progress:
		m.restoreProgress(&r)
		if !r.CutOff && (!m.toDevice.Sound() || !m.toBroker.Sound() || m.deadLetters.Get() > queue.MaxKey) {
			return errors.New("impossible queue")
		}
	case row.Subscription:
		return m.subscriptions.Restore(index, entry.Value)
	case row.DeviceReceipt:
		m.receipts.Restore(packet.ID(index), r.Uint64())
	case row.RetainedSeen, row.LinkReceipt:
		if m.own != nil {
			m.own.RestoreRow(kind, index, &r)
		}
	default:
		return errors.New("unknown kind of row")
	}
	if r.CutOff {
		return errors.New("cut off")
	}
	return nil
}

func (m *Machine) restoreRecord(value []byte) error {
	var stored recordRow
	if err := json.Unmarshal(value, &stored); err != nil {
		return err
	}
	m.phase = storedPhase(&stored.record)
	m.record = row.Restored(stored.record)
	if stored.Shared != nil {
		m.addPort(*stored.Shared)
	}
	if stored.Shared == nil || stored.AlsoOwn {
		m.addOwn()
		m.own.RestoreRecord(stored.Record)
	}
	return nil
}
