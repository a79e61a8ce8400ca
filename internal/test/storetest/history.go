package storetest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// History holds an empty store.History to its contract.
func History(t *testing.T, h store.History) {
	t.Helper()
	const odd, last = "a\t\"b\"\n\x00\xff", store.HistoryBuckets - 1
	want := func(bucket int, clientID, events string) {
		t.Helper()
		got, err := h.Events(t.Context(), bucket, clientID)
		if err != nil || fmt.Sprintf("%s", got) != events {
			t.Fatalf("%q has %s (error: %v), want %s", clientID, got, err, events)
		}
	}
	want(0, "a", "[]")
	for _, entries := range [][]store.HistoryEntry{
		{{ClientID: "a", Event: []byte("1")}, {ClientID: odd, Event: []byte("2")}, {Bucket: last, ClientID: "z", Event: []byte("3")}},
		{{ClientID: "a", Event: []byte("4\t4")}, {ClientID: "a", Event: []byte("5")}},
	} {
		if stored, err := h.Append(t.Context(), entries); stored != len(entries) || err != nil {
			t.Fatalf("%d of %d were stored: %v", stored, len(entries), err)
		}
	}
	want(0, "a", "[1 4\t4 5]")
	want(0, odd, "[2]")
	clientIDs, err := h.ClientIDs(t.Context(), 0)
	if slices.Sort(clientIDs); err != nil || !slices.Equal(clientIDs, []string{"a", odd}) {
		t.Fatalf("the client ids are %q (error: %v)", clientIDs, err)
	}
	before, err := h.Sizes(t.Context())
	testbed.Must(t, err)

	testbed.Must(t, h.Prune(t.Context(), 0, func(entries []store.HistoryEntry) []bool {
		if len(entries) != 4 || entries[1].ClientID != odd || string(entries[3].Event) != "5" {
			t.Fatalf("the bucket has %v", entries)
		}
		return []bool{true, false, true, false}
	}))
	want(0, "a", "[5]")
	want(0, odd, "[2]")
	want(last, "z", "[3]")
	if after, err := h.Sizes(t.Context()); err != nil || after[0] >= before[0] || after[0] == 0 || after[1] != 0 || after[last] == 0 {
		t.Fatalf("the sizes went from %v to %v (error: %v)", before, after, err)
	}
}
