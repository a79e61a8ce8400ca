package session

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// maxSeq is beyond any number that a session reaches, and well below the store's limit on keys.
const maxSeq = 1 << 62

// record is the part of a session that changes seldom. Its JSON keys are part of the stored format.
type record struct {
	// Client is the owner, as it last connected.
	Client   rules.Client   `json:"client"`
	Remote   netip.AddrPort `json:"remote,omitzero"`
	Local    netip.AddrPort `json:"local,omitzero"`
	CertName string         `json:"cert_name,omitempty"`
	// Expiry is in seconds, as the device asked.
	Expiry uint32 `json:"expiry"`
	Will   *will  `json:"will,omitempty"`
	// Away is zero while the device is connected.
	Away        time.Time `json:"away,omitzero"`
	Ended       time.Time `json:"ended,omitzero"`
	OutageSince time.Time `json:"outage_since,omitzero"`

	BrokerProperties packet.Properties `json:"broker_properties,omitempty"`
	SkipScreening    bool              `json:"skip_screening,omitempty"`
	Evicted          bool              `json:"evicted,omitempty"`
	Releasing        bool              `json:"releasing,omitempty"`
	// MaybeWiped says that a clean CONNECT may have reached the broker since the last link came up.
	MaybeWiped bool `json:"maybe_wiped,omitempty"`
}

func encodeJSON[T record | login | subscription | DeadLetter](v *T) []byte {
	row, err := json.Marshal(v)
	if err != nil {
		panic(err) // only a time beyond the year 9999 could fail
	}
	return row
}

func (s *Session) saveChangedRows() {
	o := &s.outbox
	if !s.exists && o.ready.Remove {
		return
	}
	if o.recordChanged && s.exists {
		o.put(store.State, rowRecord.key(0), encodeJSON(&s.record))
	}
	if o.progressChanged {
		row := make([]byte, 0, 64+8*(len(s.toDevice.flights)+len(s.toBroker.flights)))
		row = binary.AppendUvarint(row, s.deadLetters)
		o.put(store.State, rowProgress.key(0), s.toBroker.appendProgress(s.toDevice.appendProgress(row)))
	}
	if o.replayChanged {
		var row []byte // with no topics it is nil, which deletes
		for _, topic := range slices.Sorted(maps.Keys(s.replay.seen)) {
			row = binary.BigEndian.AppendUint64(row, topic)
		}
		o.put(store.State, rowReplay.key(0), row)
	}
}

func (q *queue) appendProgress(row []byte) []byte {
	row = binary.AppendVarint(row, q.headStored)
	for _, n := range [...]uint64{q.head, q.tail - q.head, uint64(q.bytes), uint64(q.lastID), uint64(len(q.flights))} {
		row = binary.AppendUvarint(row, n)
	}
	for _, f := range q.flights {
		row = binary.AppendUvarint(row, q.head-f.seq)
		row = binary.AppendUvarint(row, uint64(f.id))
		row = binary.AppendUvarint(row, uint64(f.size))
		row = append(row, byte(f.qos)<<4|byte(f.stage))
	}
	return row
}

func (q *queue) readProgress(r *rowReader) {
	q.headStored = r.varint()
	q.head = r.uvarint()
	q.tail = q.head + r.uvarint()
	q.bytes, q.lastID = int64(r.uvarint()), packet.ID(r.uvarint())
	for n := r.uvarint(); n > 0 && !r.failed; n-- {
		f := &flight{seq: q.head - r.uvarint(), id: packet.ID(r.uvarint()), size: int(r.uvarint())}
		both := r.byte()
		f.qos, f.stage, f.fresh = packet.QoS(both>>4), stage(both&0xf), f.id == 0
		q.flights = append(q.flights, f)
		q.flightBytes += f.size
	}
	q.disconnect()
}

// sound reports whether a queue that was read could have been written.
func (q *queue) sound() bool {
	if q.head == 0 || q.tail < q.head || q.tail > maxSeq || q.tail-q.head > math.MaxInt32 || q.bytes < 0 || len(q.flights) > maxWindow {
		return false
	}
	var last uint64
	ids := make(map[packet.ID]bool, len(q.flights))
	for _, f := range q.flights {
		staged := f.stage == published || f.qos == 2 && f.id != 0 && (f.stage == released || f.stage == doubtful && q.table == store.ToBroker)
		if f.seq <= last || f.seq >= q.head || f.qos == 0 || f.qos > 2 || !staged || f.size < 0 || f.id != 0 && ids[f.id] {
			return false
		}
		last, ids[f.id] = f.seq, true
	}
	return true
}

// Decode reads a stored session. The result can be looked at; to run it, call
// Configure and then Restart. Without a sealer it has no credentials.
func Decode(clientID string, state []store.Entry, sealer Sealer, seed uint64) (*Session, error) {
	s := New(clientID, Settings{}, sealer, seed)
	for _, row := range state {
		if err := s.readRow(row); err != nil {
			return nil, fmt.Errorf("the stored session of client %q is damaged: row %#x: %w", clientID, row.Key, err)
		}
	}
	if len(state) > 0 && !s.exists {
		return nil, fmt.Errorf("the stored session of client %q is damaged: it has no record", clientID)
	}
	return s, nil
}

func (s *Session) readRow(row store.Entry) error {
	r := rowReader{rest: row.Value}
	kind, index := splitKey(row.Key)
	if index > kind.lastIndex() {
		return errors.New("impossible key")
	}
	switch kind {
	case rowRecord:
		s.exists = true
		return json.Unmarshal(row.Value, &s.record)
	case rowLogin:
		if s.sealer != nil {
			s.login = openLogin(s.sealer, s.clientID, row.Value)
		}
		s.loginSealed = s.login == nil
	case rowProgress:
		s.deadLetters = r.uvarint()
		s.toDevice.readProgress(&r)
		s.toBroker.readProgress(&r)
		if !r.failed && (!s.toDevice.sound() || !s.toBroker.sound() || s.deadLetters > maxSeq) {
			return errors.New("impossible queue")
		}
	case rowReplay:
		for len(r.rest) > 0 && !r.failed {
			s.replay.remember(r.uint64())
		}
	case rowSubscription:
		sub := &subscription{serial: index}
		if err := json.Unmarshal(row.Value, sub); err != nil {
			return err
		}
		s.subscriptions.remember(sub)
	case rowDeviceReceipt:
		s.fromDevice.remember(packet.ID(index), receipt{digest: r.uint64()})
	case rowLinkReceipt:
		s.fromLink.remember(packet.ID(index), receipt{digest: r.uint64()})
	default:
		return errors.New("unknown kind of row")
	}
	if r.failed {
		return errors.New("cut off")
	}
	return nil
}

// Restart takes up a decoded session where a stop, a crash or another node left it.
func (s *Session) Restart(now time.Time) {
	s.now = now
	if s.loginSealed {
		s.note(causeKeyLost)
	}
	if s.exists && s.record.Away.IsZero() {
		s.record.Away = now
		s.outbox.recordChanged = true
		s.excuseWill()
	}
}
