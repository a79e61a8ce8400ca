package embedded

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/mqttwall/mqttwall/internal/store"
)

// readStates fills in the State of sessions, which are in order of id. They share one iterator,
// as opening one costs far more than reading a session's rows.
func readStates(from pebble.Reader, sessions []store.Session) (err error) {
	if len(sessions) == 0 {
		return nil
	}
	iter, err := from.NewIter(&pebble.IterOptions{
		LowerBound: rowKey(store.State, sessions[0].Session, 0),
		UpperBound: rowKey(store.State, sessions[len(sessions)-1].Session+1, 0),
	})
	if err != nil {
		return err
	}
	defer func() {
		if failed := iter.Close(); failed != nil {
			err = fmt.Errorf("cannot read the store: %w", failed)
		}
	}()
	var rows []store.Entry
	iter.First()
	for i := range sessions {
		if rows, err = appendState(rows[:0], iter, sessions[i].Session); err != nil {
			return err
		}
		if len(rows) > 0 {
			sessions[i].State = slices.Clone(rows)
		}
	}
	return nil
}

// appendState moves iter forward past the rows of one session. It never moves one that has
// failed, which would clear its error.
func appendState(rows []store.Entry, iter *pebble.Iterator, id store.SessionID) ([]store.Entry, error) {
	// At a start the iterator is there already. Later, many claimed sessions may lie between.
	if first := rowKey(store.State, id, 0); iter.Valid() && bytes.Compare(iter.Key(), first) < 0 {
		iter.SeekGE(first)
	}
	for ; iter.Valid(); iter.Next() {
		session, key, err := splitRowKey(iter.Key())
		if err != nil || session != id {
			return rows, err
		}
		value, err := iter.ValueAndErr()
		if err != nil {
			return rows, err
		}
		rows = append(rows, store.Entry{Key: key, Value: own(value)})
	}
	return rows, nil
}
