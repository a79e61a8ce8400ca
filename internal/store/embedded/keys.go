package embedded

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/mqttwall/mqttwall/internal/store"
)

// A store has firstFormat until its first shared link, so that an older mqttwall can open it until then.
const (
	firstFormat = 1
	linkFormat  = 2
	// formatVersion is the newest format. It rises with any change that an older mqttwall would misread.
	formatVersion = linkFormat
)

// The first byte of a key says what it is. Numbers are big-endian, so that they sort.
// A row's key is its table, session and key: State rows, rewritten all the time,
// thus lie together and apart from the queues.
const (
	clientPrefix  = 'c' // client id -> session id
	commitPrefix  = 'k' // number of the latest commit -> nothing
	metaPrefix    = 'm' // name -> number
	notePrefix    = 'n' // name -> value
	sessionPrefix = 's' // session id -> client id

	rowKeySize = 17
)

var (
	versionKey     = namedKey(metaPrefix, "version")
	lastSessionKey = namedKey(metaPrefix, "last session")

	errMalformed = errors.New("the store holds a malformed entry")
)

func namedKey(prefix byte, name string) []byte { return append([]byte{prefix}, name...) }

func number(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func commitKey(n uint64) []byte { return binary.BigEndian.AppendUint64([]byte{commitPrefix}, n) }

func sessionKey(id store.SessionID) []byte {
	return binary.BigEndian.AppendUint64([]byte{sessionPrefix}, uint64(id))
}

func rowKey(table store.Table, session store.SessionID, key uint64) []byte {
	b := make([]byte, rowKeySize)
	b[0] = byte(table)
	binary.BigEndian.PutUint64(b[1:], uint64(session))
	binary.BigEndian.PutUint64(b[9:], key)
	return b
}

func splitRowKey(key []byte) (store.SessionID, uint64, error) {
	if len(key) != rowKeySize {
		return 0, 0, errMalformed
	}
	return store.SessionID(binary.BigEndian.Uint64(key[1:])), binary.BigEndian.Uint64(key[9:]), nil
}

func parseNumber(b []byte) (uint64, error) {
	if len(b) != 8 {
		return 0, errMalformed
	}
	return binary.BigEndian.Uint64(b), nil
}

// span is the keys from start up to, but without, end.
type span struct{ start, end []byte }

func prefixSpan(prefix byte) span { return span{[]byte{prefix}, []byte{prefix + 1}} }

func tableSpan(table store.Table, session store.SessionID, from uint64) span {
	return span{rowKey(table, session, from), rowKey(table, session+1, 0)}
}

// after narrows a span to what follows key.
func (s span) after(key []byte) span { return span{append(key, 0), s.end} }

// errEnough ends a scan early without failing it.
var errEnough = errors.New("enough")

// scan visits a span in order. Key and value are valid only during the visit.
func scan(from pebble.Reader, keys span, visit func(key, value []byte) error) error {
	iter, err := from.NewIter(&pebble.IterOptions{LowerBound: keys.start, UpperBound: keys.end})
	if err != nil {
		return err
	}
	for more := iter.First(); more; more = err == nil && iter.Next() {
		var value []byte
		if value, err = iter.ValueAndErr(); err == nil {
			err = visit(iter.Key(), value)
		}
	}
	if failed := iter.Close(); failed != nil {
		return fmt.Errorf("cannot read the store: %w", failed)
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// getNumber returns zero for a key that is not there.
func getNumber(from pebble.Reader, key []byte) (uint64, error) {
	value, closer, err := from.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, fmt.Errorf("cannot read the store: %w", err)
	}
	n, err := parseNumber(value)
	return n, errors.Join(err, closer.Close())
}

// own copies a value. The copy is never nil, which would mean a deletion.
func own(value []byte) []byte {
	if len(value) == 0 {
		return []byte{}
	}
	return bytes.Clone(value)
}
