package storetest

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/mqttwall/mqttwall/internal/store"
)

// Queues imitates the proxy's use of a store.
type Queues struct {
	Driver
	claims     []store.Claim
	head, tail uint64
	size       int
	random     *rand.ChaCha8
}

// NewQueues claims sessions whose messages will have size bytes that do not compress.
func NewQueues(d Driver, sessions, size int) *Queues {
	q := &Queues{Driver: d, claims: make([]store.Claim, sessions), size: size, random: rand.NewChaCha8([32]byte{})}
	q.Reclaim()
	return q
}

// Reclaim claims the sessions again, for when Driver has a new store.
func (q *Queues) Reclaim() {
	for i := range q.claims {
		q.claims[i] = q.Acquire(fmt.Sprint("device-", i)).Claim
	}
}

// Len returns the length of each queue.
func (q *Queues) Len() int { return int(q.tail - q.head) }

// Step is one commit that adds to each queue's tail, takes from its head, and rewrites its state.
func (q *Queues) Step(add, take int) error {
	writes := make([]store.Write, len(q.claims))
	for i, claim := range q.claims {
		changes := []store.Change{Put(store.State, 0, fmt.Sprint(q.head+uint64(take), q.tail+uint64(add)))}
		for n := range uint64(add) {
			value := make([]byte, q.size)
			_, _ = q.random.Read(value)
			changes = append(changes, store.Change{Table: store.ToDevice, Key: q.tail + n, Value: value})
		}
		for n := range uint64(take) {
			changes = append(changes, Delete(store.ToDevice, q.head+n))
		}
		writes[i] = store.Write{Claim: claim, Changes: changes}
	}
	fenced, err := q.Store.Commit(q.T.Context(), writes)
	if len(fenced) > 0 {
		return fmt.Errorf("fenced %v", fenced)
	}
	if err == nil {
		q.head, q.tail = q.head+uint64(take), q.tail+uint64(add)
	}
	return err
}

// Benchmark measures messages that are stored by one commit and deleted by the next, and Peek.
func Benchmark(b *testing.B, open func(b *testing.B) store.Store) {
	for _, shape := range []struct{ sessions, window int }{{1, 1}, {4, 100}, {400, 1}} {
		b.Run(fmt.Sprintf("sessions=%d/window=%d", shape.sessions, shape.window), func(b *testing.B) {
			q := NewQueues(Driver{b, open(b)}, shape.sessions, 100)
			for b.Loop() {
				if err := q.Step(shape.window, q.Len()); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.N*shape.sessions*shape.window)/b.Elapsed().Seconds(), "messages/s")
		})
	}
	b.Run("peek", func(b *testing.B) {
		q := NewQueues(Driver{b, open(b)}, 100, 0)
		for b.Loop() {
			q.Peek("device-7")
		}
	})
}
