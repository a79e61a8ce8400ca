package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/mqttwall/mqttwall/internal/store"
)

// lettersAfter is the end of a query for $4 letters behind the id $2, $3.
const lettersAfter = `FROM mqttwall_messages WHERE kind = $1 AND (kind, session, key) > ($1, $2, $3) ORDER BY kind, session, key LIMIT $4`

// DeadLetters implements store.Store.
func (s *Store) DeadLetters(ctx context.Context, after store.DeadLetterID, limit int) (letters []store.DeadLetter, err error) {
	err = s.general.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		letters = nil
		return readPage(ctx, conn, lettersAfter, func(session store.SessionID, key uint64, value []byte) {
			letters = append(letters, store.DeadLetter{DeadLetterID: store.DeadLetterID{Session: session, Key: key}, Value: value})
		}, int16(store.DeadLetters), bound(uint64(after.Session)), bound(after.Key), max(limit, 0), store.MaxPageBytes)
	})
	return letters, err
}

// DeadLetterSizes implements store.Store.
func (s *Store) DeadLetterSizes(ctx context.Context, after store.DeadLetterID, limit int) ([]store.DeadLetterSize, error) {
	return query(ctx, s.general, pgx.RowToStructByPos[store.DeadLetterSize], `
		SELECT session, key, octet_length(value),
			CASE WHEN session IS DISTINCT FROM lag(session) OVER (ORDER BY kind, session, key) THEN substring(value FOR $5::integer) END
		`+lettersAfter,
		int16(store.DeadLetters), bound(uint64(after.Session)), bound(after.Key), max(limit, 0), store.HeadBytes)
}

// DeadLetterBytes implements store.Store. The server knows a large value's length without fetching it.
func (s *Store) DeadLetterBytes(ctx context.Context) (total int64, err error) {
	err = s.general.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `SELECT coalesce(sum(octet_length(value)), 0) FROM mqttwall_messages WHERE kind = $1`,
			int16(store.DeadLetters)).Scan(&total)
	})
	return total, err
}

// RemoveDeadLetters implements store.Store.
func (s *Store) RemoveDeadLetters(ctx context.Context, ids []store.DeadLetterID) error {
	return s.general.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		var batch pgx.Batch
		for _, id := range ids {
			batch.Queue(`DELETE FROM mqttwall_messages WHERE kind = $1 AND session = $2 AND key = $3`,
				int16(store.DeadLetters), int64(id.Session), int64(id.Key))
		}
		return conn.SendBatch(ctx, &batch).Close()
	})
}
