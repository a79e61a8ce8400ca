package postgres

import (
	"context"
	"math"

	"github.com/jackc/pgx/v5"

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

// Read implements store.Store. The server fetches no large value that is beyond MaxBytes.
func (s *Store) Read(ctx context.Context, session store.SessionID, rows store.Range) ([]store.Entry, error) {
	if rows.From > math.MaxInt64 {
		return nil, nil
	}
	return query(ctx, s.general, pgx.RowToStructByPos[store.Entry], `
		SELECT key, value FROM (
			SELECT key, value, sum(octet_length(value))
				OVER (ORDER BY key ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before
			FROM mqttwall_rows WHERE kind = $1 AND session = $2 AND key >= $3 ORDER BY key LIMIT $4
		) AS page WHERE before IS NULL OR before < $5 ORDER BY key`,
		int16(rows.Table), bound(uint64(session)), int64(rows.From), max(rows.MaxEntries, 0), rows.MaxBytes)
}

// DeadLetters implements store.Store.
func (s *Store) DeadLetters(ctx context.Context, after store.DeadLetterID, limit int) ([]store.DeadLetter, error) {
	return query(ctx, s.general, pgx.RowToStructByPos[store.DeadLetter], `
		SELECT session, key, value FROM mqttwall_messages WHERE kind = $1 AND (kind, session, key) > ($1, $2, $3)
		ORDER BY kind, session, key LIMIT $4`,
		int16(store.DeadLetters), bound(uint64(after.Session)), bound(after.Key), max(limit, 0))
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
