package learn

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/durable"
)

// KeepIn takes up the summary in a file, and saves it there at each interval in which it has
// grown. stop saves it a last time. Call KeepIn before clients are served.
func (l *Learner) KeepIn(path string, interval time.Duration, log zerolog.Logger) (stop func()) {
	l.path = path
	if err := l.load(); err != nil {
		log.Warn().Err(err).Str("file", path).Msg("some of the learned traffic is lost")
	}
	saveAndLog := func(evenCounts bool) {
		if err := l.save(evenCounts); err != nil {
			log.Error().Err(err).Msg("cannot save the learned traffic")
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var saver sync.WaitGroup
	saver.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				saveAndLog(false)
			case <-ctx.Done():
				saveAndLog(true)
				return
			}
		}
	})
	return func() { cancel(); saver.Wait() }
}

func (l *Learner) load() error {
	file, err := os.Open(l.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var stored Summary
	if err == nil {
		defer file.Close()
		stored, err = Read(file)
	}
	t := l.current()
	for i := range stored.Clients {
		t.restore(&stored.Clients[i])
	}
	t.missedFilters.Store(stored.MissedFilters)
	t.pool.changed.Store(false)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.damaged = stored.Damaged || err != nil; !stored.Since.IsZero() {
		l.since = stored.Since
	}
	return err
}

// save leaves the file alone if only counts have changed, unless evenCounts is set.
func (l *Learner) save(evenCounts bool) error {
	l.saving.Lock()
	defer l.saving.Unlock()
	t := l.table.Load()
	if t == nil {
		return nil
	}
	l.mu.Lock()
	counting := l.settings.On
	l.mu.Unlock()
	if due := t.pool.changed.Swap(false) || evenCounts && counting; !due {
		return nil
	}
	err := durable.Stream(l.path, l.Write)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unsaved = ""; err != nil {
		l.unsaved = err.Error()
		t.pool.changed.Store(true)
	}
	return err
}

func (l *Learner) removeFile() error {
	if l.path == "" {
		return nil
	}
	if err := os.Remove(l.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the summary cannot be removed: %w", err)
	}
	return nil
}
