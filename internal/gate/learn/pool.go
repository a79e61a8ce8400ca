package learn

import "sync/atomic"

// Names, and topics beyond a record's allowance, may take maxPool bytes. One kind of login gets at most maxShare of them.
const (
	maxPool  = 32 << 20
	maxShare = 16 << 20
)

// pool counts the memory that all records draw on.
type pool struct {
	bytes atomic.Int64
	// changed says that the file lacks a client or a pattern.
	changed atomic.Bool
}

// share is what the clients with one kind of login have taken, so that they cannot crowd out the others.
type share struct {
	pool   *pool
	bytes  atomic.Int64
	inTier [len(tiers)]int // under the table's lock
}

func (s *share) charge(bytes int) {
	s.bytes.Add(int64(bytes))
	s.pool.bytes.Add(int64(bytes))
}

func (s *share) affords(bytes int) bool {
	return bytes <= 0 || s.bytes.Load()+int64(bytes) <= maxShare && s.pool.bytes.Load()+int64(bytes) <= maxPool
}

// takesNewcomers keeps a quarter of a share for the clients that are known already.
func (s *share) takesNewcomers() bool { return s.affords(maxShare / 4) }
