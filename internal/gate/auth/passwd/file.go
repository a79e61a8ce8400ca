package passwd

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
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
	errChanging      = errors.New("the user has just left the file, which may be half written")
)

// File follows a password file. It is safe for concurrent use.
type File struct {
	path    string
	log     zerolog.Logger
	watched *pki.Watched[Users]
	// cores are those that hashing may take. The others are left to the connected clients.
	cores   int64
	hashing *semaphore.Weighted

	mu      sync.Mutex
	users   *Users
	missing map[string]time.Time // since when
}

// Open reads the file at path.
func Open(path string, log zerolog.Logger) (*File, error) {
	watched, err := pki.Watch(func() (*Users, error) { return Read(path) }, path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the password file: %w", err)
	}
	cores := int64(max(1, runtime.GOMAXPROCS(0)/2))
	return &File{
		path: path, log: log, watched: watched, cores: cores, hashing: semaphore.NewWeighted(cores),
		users: watched.Value(), missing: map[string]time.Time{},
	}, nil
}

// Check takes as long for an unknown user as for a wrong password.
func (f *File) Check(ctx context.Context, a *verdict.Attempt) (verdict.Identity, error) {
	name := string(a.Username)
	f.mu.Lock()
	f.refresh(time.Now())
	users := f.users
	_, justLeft := f.missing[name]
	f.mu.Unlock()
	if justLeft {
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

// Has reports whether a user is in the file, or has left it only just now.
func (f *File) Has(name string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, listed := f.users.hashes[name]
	_, justLeft := f.missing[name]
	return listed || justLeft
}

// Poll looks at the file, and reports whether Has has turned false for any user.
func (f *File) Poll(now time.Time) (removed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.refresh(now)
	for name, since := range f.missing {
		if now.Sub(since) >= removalDelay {
			delete(f.missing, name)
			removed = true
		}
	}
	return removed
}

func (f *File) refresh(now time.Time) {
	changed, err := f.watched.Refresh()
	if err != nil {
		f.log.Error().Err(err).Msg("cannot read the password file; the users that it had stay")
	}
	if !changed {
		return
	}
	before := f.users
	f.users = f.watched.Value()
	for name := range before.hashes {
		if _, stays := f.users.hashes[name]; !stays {
			f.missing[name] = now
		}
	}
	for name := range f.missing {
		if _, back := f.users.hashes[name]; back {
			delete(f.missing, name)
		}
	}
	f.log.Info().Str("file", f.path).Int("users", f.users.Len()).Msg("read the password file")
	for _, warning := range f.users.Warnings {
		f.log.Warn().Str("file", f.path).Str("warning", warning).Msg("the password file has a faulty line")
	}
}
