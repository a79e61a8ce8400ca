package postgres

import (
	"errors"
	"testing"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

const linkID = store.LinkPrefix + "main"

func wantVersion(t *testing.T, options Options, want int) {
	t.Helper()
	if got := ask[int](t, options, `SELECT version FROM mqttwall_meta`); got != want {
		t.Fatalf("the schema has version %d, want %d", got, want)
	}
}

func linkIsHandedOver(t *testing.T, options Options) {
	old, oldStore := join(t, options)
	next, nextStore := join(t, options)
	held := old.Acquire(linkID)
	old.Write(held.Claim, storetest.Put(store.State, 1, "state"))
	waiting := acquireLater(t.Context(), nextStore, linkID)
	if id := receive(t, oldStore.Wanted()); id != linkID {
		t.Fatalf("wanted %q", id)
	}
	old.Unclaim(held.Claim)
	got := receive(t, waiting)
	testbed.Must(t, got.err)
	next.WantEntries(got.session.State, storetest.Row(1, "state"))
	old.WantFenced(held.Claim)

	// Acquire also polls, so only a waiter of the test's own shows that the notification works.
	listener := connect(t, options)
	defer hangUp(listener)
	testbed.Must(t, errOf(listener.Exec(t.Context(), `LISTEN mqttwall`)))
	var own waiters
	woken, stop := own.add(linkID)
	defer stop()
	next.Unclaim(got.session.Claim)
	notice, err := listener.WaitForNotification(t.Context())
	testbed.Must(t, err)
	own.wake(notice.Payload)
	receive(t, woken)
}

// The schema begins as a version without links has left it.
func versionRisesWithALink(t *testing.T, options Options) {
	exec(t, options, firstMigration+`
		CREATE TABLE mqttwall_meta (version integer NOT NULL, key_fingerprint text NOT NULL);
		INSERT INTO mqttwall_meta VALUES (1, '')`)
	d, s := join(t, options)
	d.Acquire("device")
	expire(t, options, s)
	if _, err := s.Acquire(t.Context(), linkID); !errors.Is(err, store.ErrLeaseLost) {
		t.Fatalf("without a lease: %v", err)
	}
	wantVersion(t, options, 1)

	d, _ = join(t, options)
	d.Acquire(linkID)
	wantVersion(t, options, 2)
}

func versionAndLinkAreAtomic(t *testing.T, options Options) {
	_, s := join(t, options)
	for table, check := range map[string]string{"mqttwall_meta": "version = 1", "mqttwall_sessions": "false"} {
		exec(t, options, `ALTER TABLE `+table+` ADD CONSTRAINT fault CHECK (`+check+`)`)
		_, acquireErr := s.Acquire(t.Context(), linkID)
		if _, err := s.Peek(t.Context(), linkID); acquireErr == nil || !errors.Is(err, store.ErrNotFound) {
			t.Fatalf("with a fault in %s, Acquire gave %v and Peek %v", table, acquireErr, err)
		}
		wantVersion(t, options, 1)
		exec(t, options, `ALTER TABLE `+table+` DROP CONSTRAINT fault`)
	}
}
