package storetest

import (
	"errors"
	"slices"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/archive"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// links holds the client ids of shared links, which are not UTF-8, to all that others can do.
func links(s *subject) {
	ctx := s.T.Context()
	devices := []string{"link/a", "\U0010ffff"}
	shared := []string{store.LinkPrefix + "a", store.LinkPrefix + "a\x00\xff", store.LinkPrefix + "é"}
	all := slices.Concat(devices, shared)
	for _, id := range all {
		session := s.Acquire(id)
		s.check(session.ClientID == id && s.Acquire(id).Claim == session.Claim && s.Peek(id).Claim == session.Claim, "%q is %+v", id, session)
		s.Write(session.Claim, Put(store.State, 1, id), Put(store.ToDevice, 1, "down"), Put(store.ToBroker, 1, "up"))
	}
	wantSessions := func(got []store.Session, want []string) {
		s.T.Helper()
		var ids []string
		for _, session := range got {
			s.WantEntries(session.State, Row(1, session.ClientID))
			ids = append(ids, session.ClientID)
		}
		s.check(slices.Equal(slices.Sorted(slices.Values(ids)), want), "got %q, want %q", ids, want)
	}
	for after, want := range map[string][]string{"": all, store.LinkPrefix: shared, shared[0]: shared[1:], shared[2]: nil} {
		page, err := s.Store.Sessions(ctx, after, 9)
		testbed.Must(s.T, err)
		wantSessions(page, want)
	}
	if source, ok := s.Store.(archive.Source); ok {
		linksAreDumpedFirst(s, source, shared)
	}

	s.reopen()
	wantSessions(s.AcquireUnclaimed(9), all)
	link := s.Peek(shared[0])
	s.Unclaim(link.Claim)
	s.WantFenced(link.Claim)
	again := s.Acquire(shared[0])
	s.check(again.Session == link.Session && again.Epoch > link.Epoch, "the claim went from %v to %v", link.Claim, again.Claim)
	s.WantRows(link.Session, store.ToDevice, Row(1, "down"))

	s.Commit(store.Write{Claim: again.Claim, Remove: true})
	_, err := s.Store.Peek(ctx, shared[0])
	s.check(errors.Is(err, store.ErrNotFound), "Peek of a removed link: %v", err)
	s.WantRows(link.Session, store.ToDevice)
	s.WantRows(s.Peek(shared[1]).Session, store.ToDevice, Row(1, "down"))
	s.check(s.Acquire(shared[0]).Session != link.Session, "a removed link came back")
}

func linksAreDumpedFirst(s *subject, source archive.Source, shared []string) {
	var names []string
	testbed.Must(s.T, source.Dump(s.T.Context(), func(r archive.Record) error {
		names = append(names, r.Name)
		return nil
	}))
	first, rest := names[:len(shared)], names[len(shared):]
	s.check(slices.Equal(slices.Sorted(slices.Values(first)), shared) && !slices.ContainsFunc(rest, store.IsLink), "dumped %q", names)
}
