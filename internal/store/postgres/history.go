package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/mqttwall/mqttwall/internal/store"
)

// history implements store.History.
type history struct{ store *Store }

// History returns the clients' history, which all nodes share.
func (s *Store) History() store.History { return history{s} }

func (h history) Append(ctx context.Context, entries []store.HistoryEntry) (int, error) {
	buckets, clientIDs, events := make([]int, len(entries)), make([][]byte, len(entries)), make([][]byte, len(entries))
	for i, e := range entries {
		buckets[i], clientIDs[i], events[i] = e.Bucket, []byte(e.ClientID), e.Event
	}
	err := h.store.recording.exec(ctx, `INSERT INTO mqttwall_history (bucket, client_id, event)
		SELECT * FROM unnest($1::smallint[], $2::bytea[], $3::bytea[])`, buckets, clientIDs, events)
	if err != nil {
		return 0, err
	}
	return len(entries), nil
}

func (h history) Events(ctx context.Context, bucket int, clientID string) ([][]byte, error) {
	return query(ctx, h.store.recording, pgx.RowTo[[]byte],
		`SELECT event FROM mqttwall_history WHERE bucket = $1 AND client_id = $2 ORDER BY id`, bucket, []byte(clientID))
}

func (h history) ClientIDs(ctx context.Context, bucket int) ([]string, error) {
	asText := func(row pgx.CollectableRow) (string, error) {
		clientID, err := pgx.RowTo[[]byte](row)
		return string(clientID), err
	}
	return query(ctx, h.store.recording, asText, `SELECT DISTINCT client_id FROM mqttwall_history WHERE bucket = $1`, bucket)
}

// Prune takes no lock. Two nodes that prune at once choose much the same rows.
func (h history) Prune(ctx context.Context, bucket int, choose func([]store.HistoryEntry) []bool) error {
	type row struct {
		ID              int64
		ClientID, Event []byte
	}
	rows, err := query(ctx, h.store.recording, pgx.RowToStructByPos[row],
		`SELECT id, client_id, event FROM mqttwall_history WHERE bucket = $1 ORDER BY id`, bucket)
	if err != nil {
		return err
	}
	entries := make([]store.HistoryEntry, len(rows))
	for i, r := range rows {
		entries[i] = store.HistoryEntry{Bucket: bucket, ClientID: string(r.ClientID), Event: r.Event}
	}
	var ids []int64
	for i, unwanted := range choose(entries) {
		if unwanted {
			ids = append(ids, rows[i].ID)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	return h.store.recording.exec(ctx, `DELETE FROM mqttwall_history WHERE id = ANY($1)`, ids)
}

func (h history) Sizes(ctx context.Context) (sizes [store.HistoryBuckets]int64, err error) {
	type row struct {
		Bucket int
		Size   int64
	}
	rows, err := query(ctx, h.store.recording, pgx.RowToStructByPos[row], `
		SELECT bucket, sum(octet_length(client_id) + octet_length(event) + $1)::bigint FROM mqttwall_history
		WHERE bucket BETWEEN 0 AND $2 GROUP BY bucket`, new(store.HistoryEntry).Size(), store.HistoryBuckets-1)
	for _, r := range rows {
		sizes[r.Bucket] = r.Size
	}
	return sizes, err
}

func (h history) OtherNodes(ctx context.Context) ([]string, error) {
	return query(ctx, h.store.recording, pgx.RowTo[string],
		`SELECT DISTINCT node FROM mqttwall_leases WHERE expires > clock_timestamp() AND node <> $1`, h.store.node)
}
