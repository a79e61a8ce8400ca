package passwd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/gate/auth/verdict"
)

// removalDelay is how long a user must be missing to count as removed. mosquitto_passwd empties the
// file before it writes it anew, and a reading in between must cut nobody off.
const removalDelay = time.Second

var (
	errUnknownUser   = errors.New("there is no such user")
	errWrongPassword = errors.New("the password is wrong")
	errBadLine       = errors.New("the user's line in the file has no usable hash")
	errChanging      = errors.New("the file is empty or has just lost the user, so it may be half written")
)

// File follows a password file. It is safe for concurrent use.
type File struct {
	path    string
	log     zerolog.Logger
	watched *pki.Watched[Users]
	// cores are those that hashing may take. The others are left to the connected clients.
	cores   int64
	hashing *semaphore.Weighted

	// Only those who can wait for the disk take the lock.
	state    atomic.Pointer[state]
	reading  sync.Mutex
	wasBlank bool // at the last Poll
}

// state never changes.
type state struct {
	*Users
	missing map[string]time.Time // since when
}

// Open reads the file at path.
func Open(path string, log zerolog.Logger) (*File, error) {
	watched, err := pki.Watch(func() (*Users, error) { return Read(path) }, path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the password file: %w", err)
	}
	cores := int64(max(1, runtime.GOMAXPROCS(0)/2))
	f := &File{path: path, log: log, watched: watched, cores: cores, hashing: semaphore.NewWeighted(cores), wasBlank: watched.Value().blank}
	f.state.Store(&state{Users: watched.Value()})
	return f, nil
}

// Check takes as long for an unknown user as for a wrong password.
func (f *File) Check(ctx context.Context, a *verdict.Attempt) (verdict.Identity, error) {
	name := string(a.Username)
	f.reading.Lock()
	users := f.refresh(time.Now())
	f.reading.Unlock()
	if _, justLeft := users.missing[name]; justLeft || users.blank {
		return verdict.Identity{}, verdict.Unavailable(errChanging)
	}
	own, known := users.hashes[name]
	tried := own
	if own == nil {
		tried = users.decoy(name)
	}
	switch matches, err := f.compare(ctx, tried, a.Password); {
	case err != nil:
		return verdict.Identity{}, verdict.Unavailable(fmt.Errorf("too many passwords wait to be checked: %w", err))
	case !known:
		return verdict.Identity{}, errUnknownUser
	case own == nil:
		return verdict.Identity{}, errBadLine
	case !matches || a.Password == nil:
		return verdict.Identity{}, errWrongPassword
	}
	return verdict.Identity{Username: name}, nil
}

func (f *File) compare(ctx context.Context, h *hash, password []byte) (bool, error) {
	if h == nil {
		return false, nil
	}
	weight := int64(1)
	if h.needsMemory {
		weight = f.cores/2 + 1 // one at a time, for the sake of the memory budget
	}
	if err := f.hashing.Acquire(ctx, weight); err != nil {
		return false, err
	}
	defer f.hashing.Release(weight)
	return h.matches(password), nil
}

// Has reports whether a user is in the file, or has left it only just now. It never waits.
func (f *File) Has(name string) bool {
	s := f.state.Load()
	_, listed := s.hashes[name]
	_, justLeft := s.missing[name]
	return listed || justLeft
}

// Blank reports whether the file has no byte. It never waits.
func (f *File) Blank() bool { return f.state.Load().blank }

// Poll looks at the file, and reports whether Has has turned false for any user, or Blank has.
func (f *File) Poll(now time.Time) (changed bool) {
	f.reading.Lock()
	defer f.reading.Unlock()
	s := f.refresh(now)
	changed, f.wasBlank = f.wasBlank && !s.blank, s.blank
	missing := maps.Clone(s.missing)
	maps.DeleteFunc(missing, func(_ string, since time.Time) bool { return now.Sub(since) >= removalDelay })
	f.state.Store(&state{s.Users, missing})
	return changed || len(missing) < len(s.missing)
}

func (f *File) refresh(now time.Time) *state {
	before := f.state.Load()
	changed, err := f.watched.Refresh()
	if err != nil {
		f.log.Error().Err(err).Msg("cannot read the password file; the users that it had stay")
	}
	if !changed {
		return before
	}
	next := &state{f.watched.Value(), map[string]time.Time{}}
	maps.Copy(next.missing, before.missing)
	for name := range before.hashes {
		next.missing[name] = now
	}
	maps.DeleteFunc(next.missing, func(name string, _ time.Time) bool { _, listed := next.hashes[name]; return listed })
	f.state.Store(next)
	f.log.Info().Str("file", f.path).Int("users", next.Len()).Msg("read the password file")
	for _, warning := range next.Warnings {
		f.log.Warn().Str("file", f.path).Str("warning", warning).Msg("the password file has a faulty line")
	}
	return next
}
