package logging

import (
	"sync/atomic"

	"github.com/rs/zerolog"
)

// Threshold is the level of a log and of all loggers derived from it. It is a zerolog.Sampler,
// because zerolog copies its own level into each of those.
type Threshold struct{ least atomic.Int32 }

// Set takes the name of a level. Any other text stands for "info".
func (t *Threshold) Set(name string) {
	level, err := zerolog.ParseLevel(name)
	if err != nil || level == zerolog.NoLevel {
		level = zerolog.InfoLevel
	}
	t.least.Store(int32(level))
}

// Sample reports whether a message of this level is written.
func (t *Threshold) Sample(level zerolog.Level) bool { return int32(level) >= t.least.Load() }
