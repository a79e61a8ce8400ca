package letters

import (
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/embedded"
	"github.com/mqttwall/mqttwall/internal/store/postgres"
	"github.com/mqttwall/mqttwall/internal/test/pgtest"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// size is that of every letter here.
const size = 1000

// node is a keeper on a real store, whose looks the test makes.
type node struct {
	storetest.Driver
	*Keeper
	open func() (store.Store, Locker, error)
	log  strings.Builder

	mu      sync.Mutex
	dropped map[string]uint64
}

func (n *node) restart(limit int64) {
	n.T.Helper()
	if n.Store != nil {
		testbed.Must(n.T, n.Store.Close())
	}
	s, locks, err := n.open()
	testbed.Must(n.T, err)
	log, err := audit.Open(audit.Options{Output: io.Discard})
	testbed.Must(n.T, err)
	n.T.Cleanup(func() { _, _ = s.Close(), log.Close() })
	n.dropped = map[string]uint64{}
	log.Observe(func(r audit.Record) {
		n.mu.Lock()
		defer n.mu.Unlock()
		if r.Event == audit.Dropped && r.Rule == "budget.dead_letters" {
			n.dropped[r.ClientID] += r.Count
		}
	})
	n.Store, n.Keeper = s, newKeeper(limit*size, Options{Store: s, Locks: locks, Audit: log, Logger: zerolog.New(&n.log)})
}

// life stores letters in one life of a session, and returns its id.
func (n *node) life(clientID string, letters int) store.SessionID {
	n.T.Helper()
	value := row.JSON(&session.DeadLetter{ClientID: clientID})
	value = row.JSON(&session.DeadLetter{ClientID: clientID, Cause: strings.Repeat("x", size-len(value))})
	write := store.Write{Claim: n.Acquire(clientID).Claim, Remove: true}
	for key := range uint64(letters) {
		write.Changes = append(write.Changes, store.Change{Table: store.DeadLetters, Key: key + 1, Value: value})
	}
	n.Commit(write)
	return write.Session
}

// want makes the keeper look, and checks the number of letters and those audited since the last call.
func (n *node) want(letters int64, dropped map[string]uint64) {
	n.T.Helper()
	_, err := n.look(n.T.Context())
	testbed.Must(n.T, err)
	stored, err := n.Store.DeadLetterBytes(n.T.Context())
	if err != nil || stored != letters*size || n.Used() != stored || !maps.Equal(n.dropped, dropped) {
		n.T.Fatalf("%d bytes are stored and %d known, want %d; dropped %v, want %v: %v", stored, n.Used(), letters*size, n.dropped, dropped, err)
	}
	clear(n.dropped)
}

func (n *node) remove(id store.SessionID, from, to uint64) {
	n.T.Helper()
	var ids []store.DeadLetterID
	for key := from; key <= to; key++ {
		ids = append(ids, store.DeadLetterID{Session: id, Key: key})
	}
	testbed.Must(n.T, n.Store.RemoveDeadLetters(n.T.Context(), ids))
}

func TestKeeper(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*node){
		"the largest loses its oldest":    largestLosesOldest,
		"equals lose no more than needed": equalsLoseNoMoreThanNeeded,
		"long ids are told apart":         longIDsAreToldApart,
		"an upgrade deletes nothing":      upgradeDeletesNothing,
		"a lower limit deletes nothing":   lowerLimitDeletesNothing,
		"a restart forgives nothing":      restartForgivesNothing,
		"in the background":               inTheBackground,
	}
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		for name, test := range tests {
			t.Run(name, func(t *testing.T) {
				dir := t.TempDir()
				test(&node{Driver: storetest.Driver{T: t}, open: func() (store.Store, Locker, error) {
					s, err := embedded.Open(dir, embedded.Options{})
					return s, nil, err
				}})
			})
		}
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		server, tests := pgtest.Start(t, "fsync=off"), maps.Clone(tests)
		tests["nodes share the limit"] = nodesShareTheLimit
		for name, test := range tests {
			t.Run(name, func(t *testing.T) {
				options := postgres.Options{URL: pgtest.Database(t, server), KeyFile: filepath.Join(t.TempDir(), "key"), Lease: time.Hour}
				test(&node{Driver: storetest.Driver{T: t}, open: func() (store.Store, Locker, error) {
					s, err := postgres.Open(t.Context(), options)
					if err != nil {
						return nil, nil, err
					}
					return s, s.Certificates(), nil
				}})
			})
		}
	})
}

func largestLosesOldest(n *node) {
	n.restart(3000)
	n.want(0, nil)
	// No life of the flood is as large as the bystander's.
	n.life("bystander", 700)
	first, second := n.life("flood", 300), n.life("flood", 600)
	n.life("flood", 600)
	n.life("flood", 600)
	n.life("flood", 200)
	n.want(3000, nil)
	n.life("late", 1)
	n.want(2700, map[string]uint64{"flood": 301})
	if left := n.Rows(second, store.DeadLetters); len(n.Rows(first, store.DeadLetters)) > 0 || left[0].Key != 2 {
		n.T.Errorf("the second life begins with letter %d", left[0].Key)
	}
	n.life("flood", 5000)
	n.want(2700, map[string]uint64{"flood": 5000})
	n.life("second flood", 2000)
	n.want(2700, map[string]uint64{"flood": 1000, "second flood": 1000})
}

func equalsLoseNoMoreThanNeeded(n *node) {
	n.restart(20)
	n.want(0, nil)
	for i := range 20 {
		n.life(fmt.Sprint(i), 1)
	}
	n.life("most", 3)
	n.want(18, map[string]uint64{"most": 2, "0": 1, "1": 1, "2": 1})
}

func longIDsAreToldApart(n *node) {
	n.restart(10)
	n.want(0, nil)
	const start = `"quoted" `
	long := start + strings.Repeat("x", store.HeadBytes)
	bystander := n.life(long+"a", 3)
	n.life(long+"b", 8)
	_, err := n.look(n.T.Context())
	testbed.Must(n.T, err)
	audited := slices.Collect(maps.Keys(n.dropped))
	if len(n.Rows(bystander, store.DeadLetters)) != 3 || n.Used() != 9*size || len(audited) != 1 || !strings.HasPrefix(audited[0], start) {
		n.T.Errorf("%d bytes are left, and the audit log has %v", n.Used(), n.dropped)
	}
}

func upgradeDeletesNothing(n *node) {
	n.restart(10)
	old := n.life("old", 50)
	n.want(50, nil)
	if !strings.Contains(n.log.String(), `"deleted_beyond":60000`) {
		n.T.Errorf("the log says %q", n.log.String())
	}
	n.life("new", 10)
	n.restart(10)
	n.want(60, nil)
	n.life("new", 1)
	n.want(59, map[string]uint64{"old": 2})

	// What the operator clears does not come back.
	n.remove(old, 3, 41)
	n.want(20, nil)
	if n.Ceiling() != 30*size {
		n.T.Errorf("the ceiling is %d", n.Ceiling())
	}
	n.remove(old, 42, 50)
	n.remove(old+1, 1, 1)
	n.want(10, nil)
	n.life("new", 1)
	n.want(9, map[string]uint64{"new": 2})
}

func lowerLimitDeletesNothing(n *node) {
	n.restart(0)
	n.want(0, nil)
	id := n.life("a", 50)
	n.want(50, nil)
	for _, step := range []struct{ limit, ceiling int64 }{{40, 90}, {100, 100}, {1, 51}, {1, 51}, {10, 60}, {0, 0}} {
		n.SetLimit(step.limit * size)
		if n.want(50, nil); n.Ceiling() != step.ceiling*size {
			n.T.Errorf("a limit of %d letters gave a ceiling of %d bytes", step.limit, n.Ceiling())
		}
	}
	n.remove(id, 1, 50)
	n.want(0, nil)
	if notes, err := n.Store.Notes(n.T.Context()); err != nil || len(notes) > 0 {
		n.T.Errorf("a store without letters has the notes %q: %v", notes, err)
	}
}

func restartForgivesNothing(n *node) {
	n.restart(10)
	n.life("a", 5)
	n.want(5, nil)
	n.life("a", 15)
	n.restart(10)
	n.want(9, map[string]uint64{"a": 11})
}

func inTheBackground(n *node) {
	n.restart(0)
	k := Start(10*size, n.opts)
	defer k.Stop()
	testbed.Eventually(n.T, "the first count", func() bool { return k.Ceiling() == 10*size })
	id := n.life("a", 30)
	k.Added(30 * size)
	testbed.Eventually(n.T, "the deletion", func() bool { return len(n.Rows(id, store.DeadLetters)) == 9 && k.Used() == 9*size })
	k.SetLimit(20 * size)
	testbed.Eventually(n.T, "the new limit", func() bool { return k.Ceiling() == 20*size })
}

func nodesShareTheLimit(a *node) {
	b := &node{Driver: storetest.Driver{T: a.T}, open: a.open}
	a.restart(10)
	a.life("a", 5)
	a.want(5, nil)
	b.restart(1000)
	b.want(5, nil)
	a.life("a", 95)
	a.want(100, nil) // The node that started last has set the limit.

	b.life("b", 2000)
	var both sync.WaitGroup
	for _, n := range []*node{a, b} {
		both.Go(func() {
			if _, err := n.look(n.T.Context()); err != nil {
				n.T.Error(err)
			}
		})
	}
	both.Wait()
	a.dropped["b"] += b.dropped["b"]
	a.want(900, map[string]uint64{"b": 1200})
}

func TestACensusIsBoundedAndKeepsTheLargest(t *testing.T) {
	t.Parallel()
	const clients = 10 * maxShares
	all := census{shares: map[uint64]*share{}}
	for i := range store.SessionID(clients) {
		if all.add(fmt.Sprint(i), store.DeadLetterSize{DeadLetterID: store.DeadLetterID{Session: i}, Size: 1}); i%1000 == 0 {
			all.add("flood", store.DeadLetterSize{Size: 1})
		}
	}
	const flood = clients/1000 + 1
	if len(all.shares) > maxShares || all.total != clients+flood || all.of("flood").bytes != flood {
		t.Errorf("%d shares of %d bytes, and the flood has %+v", len(all.shares), all.total, all.of("flood"))
	}
}
