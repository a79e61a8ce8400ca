package postgres

import (
	"context"
	"fmt"
	"math"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/mqttwall/mqttwall/internal/store"
)

// selectSessions may be followed by a WHERE clause on s.
const selectSessions = `
	SELECT s.id, s.epoch, s.client_id,
		coalesce((SELECT node FROM mqttwall_leases WHERE id = s.owner AND expires > clock_timestamp()), ''),
		ARRAY(SELECT key FROM mqttwall_state WHERE kind = 1 AND session = s.id ORDER BY key),
		ARRAY(SELECT value FROM mqttwall_state WHERE kind = 1 AND session = s.id ORDER BY key)
	FROM mqttwall_sessions s `

func scanSession(row pgx.CollectableRow) (store.Session, error) {
	var (
		session  store.Session
		clientID []byte
		keys     []int64
		values   [][]byte
	)
	if err := row.Scan(&session.Session, &session.Epoch, &clientID, &session.Node, &keys, &values); err != nil {
		return store.Session{}, err
	}
	session.ClientID = string(clientID)
	for i, key := range keys {
		session.State = append(session.State, store.Entry{Key: uint64(key), Value: values[i]})
	}
	return session, nil
}

// bound makes any position a bigint. No key or id is beyond the largest.
func bound(position uint64) int64 { return int64(min(position, math.MaxInt64)) }

// Peek implements store.Store in one round trip.
func (s *Store) Peek(ctx context.Context, clientID string) (store.Session, error) {
	found, err := query(ctx, s.general, scanSession, selectSessions+`WHERE digest = sha256($1)`, []byte(clientID))
	if err != nil {
		return store.Session{}, err
	}
	if len(found) == 0 {
		return store.Session{}, store.ErrNotFound
	}
	return found[0], nil
}

// Sessions implements store.Store.
func (s *Store) Sessions(ctx context.Context, after string, limit int) ([]store.Session, error) {
	return query(ctx, s.general, scanSession, selectSessions+`
		WHERE substr(client_id, 1, 512) >= substr($1::bytea, 1, 512) AND client_id > $1
		ORDER BY substr(client_id, 1, 512), client_id LIMIT $2`, []byte(after), max(limit, 0))
}

// Read implements store.Store.
func (s *Store) Read(ctx context.Context, session store.SessionID, rows store.Range) (entries []store.Entry, err error) {
	if rows.From > math.MaxInt64 {
		return nil, nil
	}
	const inRange = `FROM mqttwall_rows WHERE kind = $1 AND session = $2 AND key >= $3 ORDER BY key LIMIT $4`
	err = s.general.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		entries = nil
		return readPage(ctx, conn, inRange, func(_ store.SessionID, key uint64, value []byte) {
			entries = append(entries, store.Entry{Key: key, Value: value})
		}, int16(rows.Table), bound(uint64(session)), int64(rows.From), max(rows.MaxEntries, 0), rows.MaxBytes)
	})
	return entries, err
}

// selectPieces takes the rows of a query up to the one that brings their values to $5 bytes, and
// fetches no large value beyond. It sends each value in pieces, because pgx reads a row into a buffer
// of up to twice its size, which the connection may then keep. The concatenation, which OFFSET
// keeps apart, unpacks a compressed value once rather than for each piece.
const selectPieces = `
	SELECT session, key, octet_length(whole), substring(whole FROM generate_series(1, greatest(octet_length(whole), 1), 250000) FOR 250000)
	FROM (
		SELECT session, key, value || ''::bytea AS whole FROM (
			SELECT kind, session, key, value, sum(octet_length(value))
				OVER (ORDER BY kind, session, key ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before
			%s
		) AS page WHERE before IS NULL OR before < $5 ORDER BY kind, session, key OFFSET 0
	) AS unpacked`

func readPage(ctx context.Context, conn *pgx.Conn, from string, visit func(store.SessionID, uint64, []byte), args ...any) error {
	var (
		session, key int64
		size         int
		piece        pgtype.DriverBytes
		value        []byte
	)
	rows, _ := conn.Query(ctx, fmt.Sprintf(selectPieces, from), args...) // The rows carry the error.
	_, err := pgx.ForEachRow(rows, []any{&session, &key, &size, &piece}, func() error {
		if value == nil {
			value = make([]byte, 0, size)
		}
		if value = append(value, piece...); len(value) == size {
			visit(store.SessionID(session), uint64(key), value)
			value = nil
		}
		return nil
	})
	return err
}

// Notes implements store.Store.
func (s *Store) Notes(ctx context.Context) (map[string][]byte, error) {
	type note struct{ Name, Value []byte }
	found, err := query(ctx, s.general, pgx.RowToStructByPos[note], `SELECT name, value FROM mqttwall_notes`)
	notes := make(map[string][]byte, len(found))
	for _, n := range found {
		notes[string(n.Name)] = n.Value
	}
	return notes, err
}
