package letters

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"hash/maphash"
	"maps"
	"slices"

	"github.com/mqttwall/mqttwall/internal/store"
)

const (
	// maxShares bounds a census. Beyond it, the half of the client ids that have least are forgotten,
	// and so lose nothing this time.
	maxShares = 1 << 15
	pageSize  = 1024
)

// share is what one client id has, over all lives of its session.
type share struct {
	bytes int64
	// first and last are the earliest and the latest life.
	first, last store.SessionID
	// oldest is the first letter that a trim has left, or has no size.
	oldest store.DeadLetterSize
}

// census says who has most. Its keys are hashes, as a client id may have 64 KiB.
type census struct {
	total  int64
	shares map[uint64]*share
}

var seed = maphash.MakeSeed()

func (c *census) of(clientID string) *share { return c.shares[maphash.String(seed, clientID)] }

func (c *census) add(clientID string, letter store.DeadLetterSize) {
	s := c.of(clientID)
	if s == nil {
		if len(c.shares) == maxShares {
			c.forgetHalf()
		}
		s = &share{first: letter.Session}
		c.shares[maphash.String(seed, clientID)] = s
	}
	s.bytes, s.last, c.total = s.bytes+letter.Size, letter.Session, c.total+letter.Size
}

func (c *census) forgetHalf() {
	keys := slices.SortedFunc(maps.Keys(c.shares), func(a, b uint64) int { return compareShares(c.shares[a], c.shares[b]) })
	for _, key := range keys[len(keys)/2:] {
		delete(c.shares, key)
	}
}

// compareShares puts the larger first, and of equals the older.
func compareShares(a, b *share) int {
	return cmp.Or(cmp.Compare(b.bytes, a.bytes), cmp.Compare(a.first, b.first))
}

// level returns the size to which the largest shares must shrink to free excess, and those shares.
func (c *census) level(excess int64) (level int64, above []*share) {
	shares := slices.SortedFunc(maps.Values(c.shares), compareShares)
	var sum int64
	for i, s := range shares {
		sum += s.bytes
		if level = max(0, sum-excess) / int64(i+1); i+1 < len(shares) && level >= shares[i+1].bytes {
			return level, shares[:i+1]
		}
	}
	return level, shares
}

// walk visits the letters of the sessions from first to last. For each client id that is the order
// of their age, since both session ids and keys only rise.
func (k *Keeper) walk(ctx context.Context, first, last store.SessionID, visit func(clientID string, letter store.DeadLetterSize) error) error {
	after, clientID := store.DeadLetterID{}, ""
	if first > 0 {
		after = store.DeadLetterID{Session: first - 1, Key: 1<<63 - 1}
	}
	for {
		page, err := k.opts.Store.DeadLetterSizes(ctx, after, pageSize)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, letter := range page {
			if letter.Session > last {
				return nil
			}
			if letter.Session != after.Session {
				clientID, err = k.sender(ctx, letter)
			}
			if err == nil {
				err = visit(clientID, letter)
			}
			if err != nil {
				return err
			}
			after = letter.DeadLetterID
		}
	}
}

// sender returns the client id of a letter, which is empty if that is damaged.
func (k *Keeper) sender(ctx context.Context, letter store.DeadLetterSize) (string, error) {
	if clientID, whole := clientIDIn(letter.Head); whole {
		return clientID, nil
	}
	rows, err := k.opts.Store.Read(ctx, letter.Session, store.Range{Table: store.DeadLetters, From: letter.Key, MaxEntries: 1, MaxBytes: 1})
	if err != nil || len(rows) == 0 {
		return "", err
	}
	clientID, _ := clientIDIn(rows[0].Value)
	return clientID, nil
}

// clientIDIn reads the first field of a session.DeadLetter, and leaves the message undecoded.
func clientIDIn(start []byte) (clientID string, whole bool) {
	rest, found := bytes.CutPrefix(start, []byte(`{"client_id":`))
	whole = found && json.NewDecoder(bytes.NewReader(rest)).Decode(&clientID) == nil
	return clientID, whole
}
