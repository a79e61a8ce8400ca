package store

import "context"

// HistoryBuckets is how many buckets a History has. The number is part of the stored format.
const HistoryBuckets = 64

// HistoryEntry is one event of a client.
type HistoryEntry struct {
	Bucket   int
	ClientID string
	// Event is one line of text, without its line feed.
	Event []byte
}

// Size is what the entry counts toward the history's limit.
func (e *HistoryEntry) Size() int64 {
	const overhead = 8
	return int64(len(e.ClientID) + len(e.Event) + overhead)
}

// History keeps the events of clients, of all nodes that share the store. Its buckets are small enough
// to be read whole. Nothing in it is promised to survive a power cut, and backups leave it out.
// All methods are safe for concurrent use.
type History interface {
	// Append returns how many of the entries, counted from the first, it has stored.
	Append(ctx context.Context, entries []HistoryEntry) (int, error)
	// Events returns one client's events, in the order in which they were appended.
	Events(ctx context.Context, bucket int, clientID string) ([][]byte, error)
	// ClientIDs returns each client id of a bucket once.
	ClientIDs(ctx context.Context, bucket int) ([]string, error)
	// Prune shows choose all entries of a bucket, in order, and deletes those that it marks.
	Prune(ctx context.Context, bucket int, choose func([]HistoryEntry) (unwanted []bool)) error
	// Sizes returns about how many bytes each bucket has.
	Sizes(ctx context.Context) ([HistoryBuckets]int64, error)
	// OtherNodes names the other nodes that are alive, as Claims.Node does.
	OtherNodes(ctx context.Context) ([]string, error)
}
