// Package logging makes the operational log, and keeps text from clients harmless in it.
package logging

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/rs/zerolog"
)

// TimeFormat is RFC 3339 with milliseconds, the form of every time in a log.
const TimeFormat = "2006-01-02T15:04:05.000Z07:00"

// Options shape a log. The zero value is level info in the format that suits the output.
type Options struct {
	Level  string // "debug", "info", "warn" or "error"
	Format string // "text", "json", or else text on a terminal and JSON elsewhere
	// Threshold, if given, is set to Level, and changes the log's level later on.
	Threshold *Threshold
}

// New returns a log on out. Logging never waits for out; stop does, while out
// keeps taking lines, and must be called before the process exits.
func New(out io.Writer, o Options) (log zerolog.Logger, stop func()) {
	threshold := cmp.Or(o.Threshold, new(Threshold))
	threshold.Set(o.Level)
	terminal := isTerminal(out)
	out = Escaping(out)
	if o.Format == "text" || o.Format != "json" && terminal {
		out = console(out, terminal)
	}
	q := newQueue(out)
	return stamped(q).Sample(threshold), q.stop
}

// stamped adds the time by a hook, as zerolog's own format is a global that an embedding program may set.
func stamped(out io.Writer) zerolog.Logger {
	return zerolog.New(out).Hook(zerolog.HookFunc(func(e *zerolog.Event, _ zerolog.Level, _ string) {
		e.Str("time", time.Now().UTC().Format(TimeFormat))
	}))
}

func console(out io.Writer, terminal bool) io.Writer {
	return zerolog.ConsoleWriter{
		Out:        out,
		NoColor:    !terminal || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" || os.PathSeparator != '/',
		TimeFormat: "15:04:05.000",
		// The console writer quotes values, but prints messages and keys raw.
		FormatPrepare: func(event map[string]any) error {
			if message, ok := event[zerolog.MessageFieldName]; ok {
				event[zerolog.MessageFieldName] = Printable(fmt.Sprint(message))
			}
			for key, value := range event {
				if safe := Printable(key); safe != key {
					delete(event, key)
					event[safe] = value
				}
			}
			return nil
		},
	}
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && (isatty.IsTerminal(file.Fd()) || isatty.IsCygwinTerminal(file.Fd()))
}
