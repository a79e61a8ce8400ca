package embedded

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

// logger takes Pebble's log, and keeps lasting faults from flooding ours.
type logger struct {
	out zerolog.Logger

	mu   sync.Mutex
	said map[string]time.Time
}

// seldom logs each message, which must be a constant, at most once a minute.
func (l *logger) seldom(message string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if last, said := l.said[message]; said && time.Since(last) < time.Minute {
		return
	}
	if l.said == nil {
		l.said = map[string]time.Time{}
	}
	l.said[message] = time.Now()
	l.out.Error().Err(err).Msg(message)
}

func (l *logger) Infof(format string, args ...any) {
	l.out.Debug().Str("detail", fmt.Sprintf(format, args...)).Msg("pebble")
}

func (l *logger) Errorf(format string, args ...any) {
	l.seldom("the store reports an error", fmt.Errorf(format, args...))
}

// Fatalf must not return: Pebble no longer knows what is on the disk.
func (l *logger) Fatalf(format string, args ...any) {
	// Our log is queued, and would not be written before the exit. Nobody may be reading standard error.
	time.AfterFunc(time.Second, func() { os.Exit(1) })
	fmt.Fprintf(os.Stderr, "mqttwall: the store cannot go on: %q\n", fmt.Sprintf(format, args...))
	os.Exit(1)
}
