package embedded

import (
	"context"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/mqttwall/mqttwall/internal/store"
)

func (s *Store) holds(c store.Claim) bool {
	epoch, isClaimed := s.claims[c.Session]
	return isClaimed && epoch == c.Epoch
}

func (s *Store) claim(session *store.Session) {
	if session.Node != "" {
		return
	}
	s.lastEpoch++
	session.Epoch, session.Node = s.lastEpoch, s.node
	s.claimsMu.Lock()
	defer s.claimsMu.Unlock()
	s.claims[session.Session] = s.lastEpoch
}

func (s *Store) dropClaim(id store.SessionID) {
	s.claimsMu.Lock()
	defer s.claimsMu.Unlock()
	delete(s.claims, id)
}

func (s *Store) unclaim(id store.SessionID) {
	s.dropClaim(id)
	s.claimedUpTo = min(s.claimedUpTo, id-1)
	s.vacated.Send()
}

// Node implements store.Claims.
func (s *Store) Node() string { return s.node }

// Acquire implements store.Claims. For a session that is claimed already it returns the same claim.
func (s *Store) Acquire(ctx context.Context, clientID string) (store.Session, error) {
	if err := s.takeTurn(ctx); err != nil {
		return store.Session{}, err
	}
	defer s.endTurn()
	id, err := getNumber(s.db, namedKey(clientPrefix, clientID))
	if err != nil {
		return store.Session{}, err
	}
	var session store.Session
	if id == 0 {
		session, err = s.createSession(clientID)
	} else {
		session, err = s.session(s.db, store.SessionID(id), clientID)
	}
	if err != nil {
		return store.Session{}, err
	}
	s.claim(&session)
	return session, nil
}

// createSession does not sync: the session is empty until a commit, which syncs the log up to there.
func (s *Store) createSession(clientID string) (store.Session, error) {
	id := s.lastSession + 1
	u := update{batch: s.db.NewBatch()}
	defer func() { _ = u.batch.Close() }()
	u.addSession(id, clientID)
	u.set(lastSessionKey, number(uint64(id)))
	if err := s.disk.admit(int64(u.batch.Len()), true); err != nil {
		return store.Session{}, err
	}
	s.lastSession = id
	return store.Session{Claim: store.Claim{Session: id}, ClientID: clientID}, u.batch.Commit(pebble.NoSync)
}

func (u *update) addSession(id store.SessionID, clientID string) {
	u.set(namedKey(clientPrefix, clientID), number(uint64(id)))
	u.set(sessionKey(id), []byte(clientID))
	// In the same batch, so that no crash leaves a link where an older mqttwall would find it.
	if store.IsLink(clientID) {
		u.set(versionKey, number(linkFormat))
	}
}

// AcquireUnclaimed implements store.Claims.
func (s *Store) AcquireUnclaimed(ctx context.Context, limit int) ([]store.Session, error) {
	if err := s.takeTurn(ctx); err != nil {
		return nil, err
	}
	defer s.endTurn()
	var sessions []store.Session
	reached := s.claimedUpTo
	err := scan(s.db, prefixSpan(sessionPrefix).after(sessionKey(reached)), func(key, clientID []byte) error {
		if len(sessions) >= limit {
			s.vacated.Send()
			return errEnough
		}
		id, err := parseNumber(key[1:])
		reached = store.SessionID(id)
		if _, isClaimed := s.claims[reached]; isClaimed || err != nil {
			return err
		}
		sessions = append(sessions, store.Session{Claim: store.Claim{Session: reached}, ClientID: string(clientID)})
		return nil
	})
	if err == nil {
		err = readStates(s.db, sessions)
	}
	if err != nil {
		return nil, err
	}
	s.claimedUpTo = reached
	for i := range sessions {
		s.claim(&sessions[i])
	}
	return sessions, nil
}

// Unclaim implements store.Claims.
func (s *Store) Unclaim(ctx context.Context, claims []store.Claim) error {
	if err := s.takeTurn(ctx); err != nil {
		return err
	}
	defer s.endTurn()
	for _, c := range claims {
		if s.holds(c) {
			s.unclaim(c.Session)
		}
	}
	return nil
}

// Abandon implements store.Claims.
func (s *Store) Abandon(ctx context.Context) error {
	if err := s.takeTurn(ctx); err != nil {
		return err
	}
	defer s.endTurn()
	for id := range s.claims {
		s.unclaim(id)
	}
	return nil
}

// Wanted implements store.Claims. It never yields, as there is no other node.
func (*Store) Wanted() <-chan string { return nil }

// Vacated implements store.Claims.
func (s *Store) Vacated() <-chan struct{} { return s.vacated }

// Renew implements store.Claims. The lease lasts for ever.
func (*Store) Renew(context.Context) (time.Duration, error) { return 0, nil }
