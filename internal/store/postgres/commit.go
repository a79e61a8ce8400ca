package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/mqttwall/mqttwall/internal/store"
)

// maxGroupBytes keeps a commit below the 1 GiB that PostgreSQL takes in one message.
const maxGroupBytes = 900 << 20

// Commit implements store.Store in one round trip.
func (s *Store) Commit(ctx context.Context, writes []store.Write) ([]store.SessionID, error) {
	if len(writes) == 0 {
		return nil, nil
	}
	g := newGroup(writes)
	if g.bytes > maxGroupBytes {
		return nil, fmt.Errorf("a commit of %d bytes is more than the database takes at once", g.bytes)
	}
	var held []bool
	err := s.commits.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		s.commitTurn++
		return conn.QueryRow(ctx, `CALL mqttwall_commit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)`,
			s.lease.Load(), s.commitTurn, g.sessions, g.epochs, g.removes,
			g.puts.claims, g.puts.kinds, g.puts.keys, g.values,
			g.cuts.claims, g.cuts.kinds, g.cuts.keys, g.cutLasts).Scan(&held)
	})
	if err != nil {
		return nil, err
	}
	var fenced []store.SessionID
	for _, w := range writes {
		if !held[g.places[w.Claim]-1] {
			fenced = append(fenced, w.Session)
		}
	}
	return fenced, nil
}

// group is a commit as the arrays that mqttwall_commit takes. Each row appears once.
type group struct {
	// places count from one, as SQL arrays do.
	places           map[store.Claim]int32
	sessions, epochs []int64
	removes          []bool

	puts, cuts rowColumns
	values     [][]byte
	cutLasts   []int64
	bytes      int64
}

type rowColumns struct {
	claims []int32
	kinds  []int16
	keys   []int64
}

func (c *rowColumns) add(place int32, change store.Change) {
	c.claims = append(c.claims, place)
	c.kinds = append(c.kinds, int16(change.Table))
	c.keys = append(c.keys, int64(change.Key))
}

// compareClaims is the order in which a node locks sessions, so that its lanes cannot deadlock.
func compareClaims(a, b store.Claim) int {
	return cmp.Or(cmp.Compare(a.Session, b.Session), cmp.Compare(a.Epoch, b.Epoch))
}

func compareRows(a, b store.Change) int {
	return cmp.Or(cmp.Compare(a.Table, b.Table), cmp.Compare(a.Key, b.Key))
}

func newGroup(writes []store.Write) *group {
	writes = slices.Clone(writes)
	slices.SortStableFunc(writes, func(a, b store.Write) int { return compareClaims(a.Claim, b.Claim) })
	g := &group{places: make(map[store.Claim]int32, len(writes))}
	var changes []store.Change
	remove := false
	for i, w := range writes {
		changes, remove = append(changes, w.Changes...), remove || w.Remove
		if i+1 == len(writes) || writes[i+1].Claim != w.Claim {
			g.add(w.Claim, changes, remove)
			changes, remove = changes[:0], false
		}
	}
	return g
}

func (g *group) add(claim store.Claim, changes []store.Change, remove bool) {
	g.sessions = append(g.sessions, int64(claim.Session))
	g.epochs = append(g.epochs, int64(claim.Epoch))
	g.removes = append(g.removes, remove)
	place := int32(len(g.sessions))
	g.places[claim] = place

	slices.SortStableFunc(changes, compareRows)
	for i, c := range changes {
		switch last := len(g.cutLasts) - 1; {
		case i+1 < len(changes) && compareRows(c, changes[i+1]) == 0:
			// A later change of the same row wins.
		case c.Value != nil:
			g.puts.add(place, c)
			g.values = append(g.values, c.Value)
			g.bytes += int64(len(c.Value))
		case last >= 0 && g.cuts.claims[last] == place && g.cuts.kinds[last] == int16(c.Table) && g.cutLasts[last]+1 == int64(c.Key):
			g.cutLasts[last]++
		default:
			g.cuts.add(place, c)
			g.cutLasts = append(g.cutLasts, int64(c.Key))
		}
	}
}

// SetNote implements store.Store.
func (s *Store) SetNote(ctx context.Context, name string, value []byte) error {
	if value == nil {
		return s.general.exec(ctx, `DELETE FROM mqttwall_notes WHERE name = $1`, []byte(name))
	}
	return s.general.exec(ctx, `INSERT INTO mqttwall_notes VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET value = excluded.value`, []byte(name), value)
}
