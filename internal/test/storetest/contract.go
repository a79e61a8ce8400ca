package storetest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// Backend prepares empty storage, and returns a function that opens a store on it, again and again.
type Backend func(t *testing.T) (open func() (store.Store, error))

// subject is a store under test.
type subject struct {
	Driver
	open func() (store.Store, error)
}

func (s *subject) reopen() {
	s.T.Helper()
	if s.Store != nil {
		testbed.Must(s.T, s.Store.Close())
	}
	opened, err := s.open()
	testbed.Must(s.T, err)
	s.T.Cleanup(func() { testbed.Must(s.T, opened.Close()) })
	s.Store = opened
}

func (s *subject) check(ok bool, format string, args ...any) {
	s.T.Helper()
	if !ok {
		s.T.Fatalf(format, args...)
	}
}

// Run holds a store to the contract of store.Store, as far as one node can tell.
func Run(t *testing.T, backend Backend) {
	for name, test := range map[string]func(*subject){
		"changes apply in order":     changesApplyInOrder,
		"ranges":                     ranges,
		"large value":                largeValue,
		"remove":                     remove,
		"dead letters":               deadLetters,
		"sizes of dead letters":      letterSizes,
		"notes":                      notes,
		"client ids":                 clientIDs,
		"shared links":               links,
		"claims":                     claims,
		"unclaimed sessions":         unclaimed,
		"reopen":                     reopen,
		"agrees with a model":        agreesWithModel,
		"readers see whole commits":  wholeCommits,
		"cancelled and closed calls": cancelledAndClosed,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &subject{Driver: Driver{T: t}, open: backend(t)}
			s.reopen()
			test(s)
		})
	}
}

func changesApplyInOrder(s *subject) {
	a, b := s.Acquire("a"), s.Acquire("b")
	group := []store.Write{
		{Claim: b.Claim, Changes: []store.Change{Put(store.ToDevice, 1, "b")}},
		{Claim: a.Claim, Changes: []store.Change{
			Put(store.ToDevice, 1, "old"), Put(store.ToDevice, 1, "new"),
			Put(store.ToDevice, 2, "gone"), Delete(store.ToDevice, 2),
			Delete(store.ToDevice, 3), Put(store.ToDevice, 3, "back"),
			Put(store.ToDevice, 4, "first write"), Put(store.ToBroker, 1, ""),
			Put(store.State, math.MaxInt64, "last"), Put(store.State, 0, ""),
		}},
		{Claim: a.Claim, Changes: []store.Change{Put(store.ToDevice, 4, "second write")}},
	}
	for range 2 { // Repeating a commit is harmless.
		s.check(len(s.Commit(group...)) == 0, "live claims were fenced")
		s.WantRows(a.Session, store.ToDevice, Row(1, "new"), Row(3, "back"), Row(4, "second write"))
		s.WantRows(a.Session, store.ToBroker, Row(1, ""))
		s.WantRows(b.Session, store.ToDevice, Row(1, "b"))
		s.WantEntries(s.Peek("a").State, Row(0, ""), Row(math.MaxInt64, "last"))
	}
	s.check(len(s.Commit()) == 0, "an empty commit fenced something")
	s.Write(a.Claim)
	clear(s.Rows(b.Session, store.ToDevice)[0].Value)
	s.WantRows(b.Session, store.ToDevice, Row(1, "b"))
}

func ranges(s *subject) {
	a := s.Acquire("a")
	all := []store.Entry{Row(1, "aa"), Row(2, "bbb"), Row(300, "c"), Row(1<<40, "dd")}
	for _, row := range all {
		s.Write(a.Claim, Put(store.ToBroker, row.Key, string(row.Value)))
	}
	s.Write(s.Acquire("neighbour").Claim, Put(store.ToBroker, 0, "other"))
	for _, c := range []struct {
		from           uint64
		entries, bytes int
		want           []store.Entry
	}{
		{0, 9, 99, all}, {2, 2, 99, all[1:3]}, {3, 9, 99, all[2:]}, {1<<40 + 1, 9, 99, nil}, {1, 0, 99, nil},
		{1, 9, 0, all[:1]}, {1, 9, 2, all[:1]}, {1, 9, 3, all[:2]}, {1, 9, 5, all[:2]}, {1, 9, 6, all[:3]},
	} {
		s.WantEntries(s.Read(a.Session, store.Range{Table: store.ToBroker, From: c.from, MaxEntries: c.entries, MaxBytes: c.bytes}), c.want...)
	}
	s.WantRows(a.Session+1000, store.ToBroker)
}

func largeValue(s *subject) {
	value := make([]byte, 9<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	a := s.Acquire("a")
	before := s.Store.Space().Used
	s.Write(a.Claim, store.Change{Table: store.ToDevice, Key: 1, Value: value})
	s.reopen()
	s.WantRows(a.Session, store.ToDevice, store.Entry{Key: 1, Value: value})
	s.check(s.Store.Space().Used > before+8<<20, "Used went from %d to %d", before, s.Store.Space().Used)
}

func remove(s *subject) {
	a, b := s.Acquire("a"), s.Acquire("b")
	changes := []store.Change{Put(store.State, 1, "state"), Put(store.ToBroker, 1, "up"), Put(store.DeadLetters, 1, "dead")}
	for key := range uint64(200) {
		changes = append(changes, Put(store.ToDevice, key, "down"))
	}
	s.Commit(store.Write{Claim: a.Claim, Changes: changes}, store.Write{Claim: b.Claim, Changes: changes})
	s.Commit(store.Write{Claim: a.Claim, Remove: true, Changes: []store.Change{Put(store.ToBroker, 2, "late"), Put(store.DeadLetters, 2, "last")}})

	_, err := s.Store.Peek(s.T.Context(), "a")
	s.check(errors.Is(err, store.ErrNotFound), "Peek of a removed session: %v", err)
	for _, table := range []store.Table{store.State, store.ToDevice, store.ToBroker} {
		s.WantRows(a.Session, table)
	}
	s.WantRows(a.Session, store.DeadLetters, Row(1, "dead"), Row(2, "last"))
	s.check(len(s.Rows(b.Session, store.ToDevice)) == 200, "the neighbour lost rows")
	s.WantFenced(a.Claim)

	s.Commit(store.Write{Claim: b.Claim, Remove: true})
	s.reopen()
	s.check(len(s.AcquireUnclaimed(9)) == 0, "removed sessions can be claimed")
	again := s.Acquire("a")
	s.check(again.Session != a.Session && again.Session != b.Session && len(again.State) == 0, "a new life got %+v", again)
}

func deadLetters(s *subject) {
	var want []store.DeadLetterID
	for _, id := range []string{"a", "b"} {
		session := s.Acquire(id)
		s.Write(session.Claim, Put(store.DeadLetters, 0, "dead"), Put(store.DeadLetters, 7, "dead"), Put(store.DeadLetters, 8, "dead"), Put(store.ToBroker, 7, "alive"))
		for _, key := range []uint64{0, 7, 8} {
			want = append(want, store.DeadLetterID{Session: session.Session, Key: key})
		}
	}
	list := func() (ids []store.DeadLetterID) {
		for after := (store.DeadLetterID{}); ; after = ids[len(ids)-1] {
			page, err := s.Store.DeadLetters(s.T.Context(), after, 2)
			s.check(err == nil && len(page) <= 2, "a page of %d: %v", len(page), err)
			for _, letter := range page {
				s.check(string(letter.Value) == "dead", "a letter holds %q", letter.Value)
				ids = append(ids, letter.DeadLetterID)
			}
			if len(page) == 0 {
				return ids
			}
		}
	}
	s.check(slices.Equal(list(), want), "listed %v, want %v", list(), want)
	testbed.Must(s.T, s.Store.RemoveDeadLetters(s.T.Context(), nil))
	testbed.Must(s.T, s.Store.RemoveDeadLetters(s.T.Context(), []store.DeadLetterID{want[0], want[1], {Session: 999, Key: 1}}))
	s.check(slices.Equal(list(), want[2:]), "listed %v, want %v", list(), want[2:])
	s.WantRows(want[0].Session, store.ToBroker, Row(7, "alive"))
}

func letterSizes(s *subject) {
	ctx := s.T.Context()
	wantTotal := func(want int64) {
		s.T.Helper()
		total, err := s.Store.DeadLetterBytes(ctx)
		s.check(err == nil && total == want, "the letters have %d bytes, want %d: %v", total, want, err)
	}
	const size = store.MaxPageBytes/2 + 1
	large := strings.Repeat("x", size)
	a, b := s.Acquire("a"), s.Acquire("b")
	s.Write(a.Claim, Put(store.DeadLetters, 1, large), Put(store.DeadLetters, 2, large), Put(store.DeadLetters, 3, large), Put(store.ToBroker, 1, "alive"))
	wantTotal(3 * size)
	s.Write(b.Claim, Put(store.DeadLetters, 1, "overwritten"), Put(store.DeadLetters, 1, "b1"), Put(store.DeadLetters, 2, "b2"), Delete(store.DeadLetters, 9))
	s.Write(b.Claim, Put(store.DeadLetters, 2, "b2")) // as when a commit is repeated
	wantTotal(3*size + 4)

	page, err := s.Store.DeadLetters(ctx, store.DeadLetterID{}, 100)
	s.check(err == nil && len(page) == 2 && string(page[1].Value) == large, "a page of %d large letters: %v", len(page), err)
	sizes, err := s.Store.DeadLetterSizes(ctx, store.DeadLetterID{Session: a.Session, Key: 2}, 100)
	want := []store.DeadLetterSize{
		{DeadLetterID: store.DeadLetterID{Session: a.Session, Key: 3}, Size: size, Head: []byte(large[:store.HeadBytes])},
		{DeadLetterID: store.DeadLetterID{Session: b.Session, Key: 1}, Size: 2, Head: []byte("b1")},
		{DeadLetterID: store.DeadLetterID{Session: b.Session, Key: 2}, Size: 2},
	}
	s.check(err == nil && reflect.DeepEqual(sizes, want), "got sizes %v, want %v: %v", sizes, want, err)

	testbed.Must(s.T, s.Store.RemoveDeadLetters(ctx, []store.DeadLetterID{want[0].DeadLetterID, want[0].DeadLetterID}))
	s.Commit(store.Write{Claim: b.Claim, Remove: true, Changes: []store.Change{Delete(store.DeadLetters, 1)}})
	wantTotal(2*size + 2)
	s.reopen()
	wantTotal(2*size + 2)
}

func notes(s *subject) {
	set := func(name string, value []byte) { testbed.Must(s.T, s.Store.SetNote(s.T.Context(), name, value)) }
	set("kept", []byte("old"))
	set("kept", []byte("new"))
	set("empty\x00'", []byte{})
	set("deleted", []byte("x"))
	set("deleted", nil)
	set("never set", nil)
	s.reopen()
	got, err := s.Store.Notes(s.T.Context())
	same := maps.EqualFunc(got, map[string]string{"kept": "new", "empty\x00'": ""}, func(a []byte, b string) bool { return a != nil && string(a) == b })
	s.check(err == nil && same, "notes %q: %v", got, err)
}

func clientIDs(s *subject) {
	random := rand.New(rand.NewPCG(1, 1))
	var long strings.Builder // It must not compress into an index entry.
	for long.Len() < math.MaxUint16-1 {
		long.WriteByte(byte('!' + random.IntN(90)))
	}
	ids := []string{"a", "A", "a ", "a\x00", "a\x00b", "'; DROP TABLE x; --", `\x61`, "é", "e\u0301", "😀", "z",
		long.String(), long.String() + "a", long.String() + "b", long.String()[:512], long.String()[:600]}
	for i, id := range ids {
		s.Write(s.Acquire(id).Claim, Put(store.State, 1, fmt.Sprint(i)))
	}
	for i, id := range ids {
		s.WantEntries(s.Peek(id).State, Row(1, fmt.Sprint(i)))
	}
	var listed []string
	for after := ""; ; after = listed[len(listed)-1] {
		page, err := s.Store.Sessions(s.T.Context(), after, 2)
		s.check(err == nil && len(page) <= 2, "a page of %d: %v", len(page), err)
		if len(page) == 0 {
			break
		}
		for _, session := range page {
			s.WantEntries(session.State, Row(1, fmt.Sprint(slices.Index(ids, session.ClientID))))
			listed = append(listed, session.ClientID)
		}
	}
	s.check(slices.Equal(listed, slices.Sorted(slices.Values(ids))), "listed %.20q", listed)
}

func agreesWithModel(s *subject) {
	type place struct {
		session store.SessionID
		table   store.Table
	}
	random := rand.New(rand.NewPCG(2, 2))
	model := map[place]map[uint64]string{}
	for round := range 60 {
		var group []store.Write
		for range random.IntN(4) {
			w := store.Write{Claim: s.Acquire(fmt.Sprint(random.IntN(3))).Claim}
			for i := range random.IntN(20) {
				at, key := place{w.Session, store.Table(1 + random.IntN(4))}, random.Uint64N(8)
				if model[at] == nil {
					model[at] = map[uint64]string{}
				}
				change := Delete(at.table, key)
				if delete(model[at], key); random.IntN(2) == 0 {
					model[at][key] = fmt.Sprint(round, i)
					change = Put(at.table, key, model[at][key])
				}
				w.Changes = append(w.Changes, change)
			}
			group = append(group, w)
		}
		s.Commit(group...)
		for at, rows := range model {
			var want []store.Entry
			for _, key := range slices.Sorted(maps.Keys(rows)) {
				want = append(want, Row(key, rows[key]))
			}
			s.WantRows(at.session, at.table, want...)
		}
	}
}

func wholeCommits(s *subject) {
	ctx := s.T.Context()
	var writers sync.WaitGroup
	for _, id := range []string{"a", "b", "c"} {
		claim := s.Acquire(id).Claim
		writers.Go(func() {
			for i := range 30 {
				value := fmt.Sprint(i)
				_, err := s.Store.Commit(ctx, []store.Write{{Claim: claim, Changes: []store.Change{Put(store.State, 1, value), Put(store.State, 2, value)}}})
				if err != nil {
					s.T.Error(err)
				}
			}
		})
	}
	defer writers.Wait()
	testbed.Eventually(s.T, "the last commit", func() bool {
		state := s.Peek("a").State
		s.check(len(state) == 0 || len(state) == 2 && string(state[0].Value) == string(state[1].Value), "saw half a commit: %v", state)
		return len(state) == 2 && string(state[0].Value) == "29"
	})
}

func cancelledAndClosed(s *subject) {
	a := s.Acquire("a")
	fails := func(ctx context.Context) {
		_, commitErr := s.Store.Commit(ctx, []store.Write{{Claim: a.Claim, Changes: []store.Change{Put(store.State, 1, "x")}}})
		_, peekErr := s.Store.Peek(ctx, "a")
		_, acquireErr := s.Store.Acquire(ctx, "b")
		_, readErr := s.Store.Read(ctx, a.Session, store.Range{Table: store.State, MaxEntries: 1})
		errs := []error{commitErr, peekErr, acquireErr, readErr, s.Store.SetNote(ctx, "n", nil)}
		s.check(!slices.Contains(errs, nil) && !errors.Is(peekErr, store.ErrNotFound), "got %v", errs)
	}
	cancelled, cancel := context.WithCancel(s.T.Context())
	cancel()
	fails(cancelled)
	s.Write(a.Claim, Put(store.State, 1, "still works"))
	testbed.Must(s.T, s.Store.Close())
	fails(s.T.Context())
}
