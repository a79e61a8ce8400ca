package storetest

import (
	"errors"
	"fmt"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func claims(s *subject) {
	_, err := s.Store.Peek(s.T.Context(), "a")
	s.check(errors.Is(err, store.ErrNotFound), "Peek of an unknown id: %v", err)
	a, b := s.Acquire("a"), s.Acquire("b")
	s.check(a.Session != 0 && a.ClientID == "a" && a.Node == s.Store.Node() && a.Node != "" && len(a.State) == 0, "a new session is %+v", a)
	s.check(s.Acquire("a").Claim == a.Claim && s.Peek("a").Claim == a.Claim, "the node's claim changed")
	s.Write(a.Claim, Put(store.State, 1, "state"))

	s.Unclaim(a.Claim)
	s.check(s.Peek("a").Node == "", "an unclaimed session has a node")
	s.WantFenced(a.Claim)
	again := s.Acquire("a")
	s.check(again.Session == a.Session && again.Epoch > a.Epoch, "the claim went from %v to %v", a.Claim, again.Claim)
	s.WantEntries(again.State, Row(1, "state"))

	s.Unclaim(a.Claim) // Void, so it must not unclaim its successor.
	put := []store.Change{Put(store.ToDevice, 1, "mixed")}
	fenced := s.Commit(store.Write{Claim: a.Claim, Changes: put}, store.Write{Claim: b.Claim, Changes: put}, store.Write{Claim: again.Claim})
	s.check(len(fenced) == 1 && fenced[0] == a.Session, "fenced %v", fenced)
	s.WantRows(a.Session, store.ToDevice)
	s.WantRows(b.Session, store.ToDevice, Row(1, "mixed"))

	testbed.Must(s.T, s.Store.Abandon(s.T.Context()))
	s.WantFenced(b.Claim)
	_, err = s.Store.Renew(s.T.Context())
	testbed.Must(s.T, err)
	s.WantFenced(b.Claim)
	s.check(len(s.AcquireUnclaimed(9)) == 2, "abandoned sessions cannot be claimed")
}

func unclaimed(s *subject) {
	for i := range 7 {
		s.Write(s.Acquire(fmt.Sprint(i)).Claim, Put(store.State, 1, fmt.Sprint(i)))
	}
	s.check(len(s.AcquireUnclaimed(9)) == 0, "claimed sessions were claimed again")
	s.reopen()
	claimed := map[string]store.Claim{"3": s.Acquire("3").Claim}
	for range 3 {
		s.AwaitVacated()
		page := s.AcquireUnclaimed(2)
		s.check(len(page) == 2, "a page of %d", len(page))
		for _, session := range page {
			s.WantEntries(session.State, Row(1, session.ClientID))
			s.Write(session.Claim, Put(store.State, 2, "mine"))
			claimed[session.ClientID] = session.Claim
		}
	}
	s.check(len(claimed) == 7 && len(s.AcquireUnclaimed(2)) == 0, "claimed %v", claimed)

	s.Unclaim(claimed["0"])
	s.AwaitVacated()
	page := s.AcquireUnclaimed(2)
	s.check(len(page) == 1 && page[0].ClientID == "0", "after Unclaim, claimed %v", page)
}

func reopen(s *subject) {
	a := s.Acquire("a")
	s.Write(a.Claim, Put(store.State, 1, "state"), Put(store.ToDevice, 1, "sent"), Put(store.ToDevice, 2, "down"), Put(store.ToBroker, 3, "up"))
	s.Write(a.Claim, Delete(store.ToDevice, 1))
	s.reopen()
	s.check(s.Peek("a").Node == "", "a closed node still claims a session")
	s.WantFenced(a.Claim)
	again := s.Acquire("a")
	s.check(again.Session == a.Session, "the session's id went from %d to %d", a.Session, again.Session)
	s.WantEntries(again.State, Row(1, "state"))
	s.WantRows(a.Session, store.ToDevice, Row(2, "down"))
	s.WantRows(a.Session, store.ToBroker, Row(3, "up"))
}
