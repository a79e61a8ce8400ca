package certs

import (
	"strings"
	"time"

	"github.com/rs/zerolog"
	"go.uber.org/zap/zapcore"
)

// zapBridge passes certmagic's log on to ours.
type zapBridge struct{ log zerolog.Logger }

// Enabled leaves out the debug level, which holds whole requests to the CA.
func (zapBridge) Enabled(level zapcore.Level) bool { return level >= zapcore.InfoLevel }

func (zapBridge) Sync() error { return nil }

func (b zapBridge) With(fields []zapcore.Field) zapcore.Core {
	return zapBridge{b.log.With().Fields(encodeFields(fields).Fields).Logger()}
}

func (b zapBridge) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if b.Enabled(entry.Level) {
		return checked.AddCore(entry, b)
	}
	return checked
}

// Write puts certmagic's words in a field: they may quote the CA, and a
// terminal is given messages unescaped.
func (b zapBridge) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	level := zerolog.DebugLevel
	switch {
	case entry.Message == "tls-alpn challenge":
		// Anyone can cause this error, and the audit log has it.
	case entry.Level >= zapcore.ErrorLevel:
		level = zerolog.ErrorLevel
	case entry.Level == zapcore.WarnLevel:
		level = zerolog.WarnLevel
	case strings.HasPrefix(entry.Message, "certificate ") || strings.HasSuffix(entry.Message, "ing certificate"):
		// An order's start and end; its twenty steps are for debugging.
		level = zerolog.InfoLevel
	}
	b.log.WithLevel(level).Str("step", entry.Message).Fields(encodeFields(fields).Fields).Msg("automatic certificates")
	return nil
}

func encodeFields(fields []zapcore.Field) *zapcore.MapObjectEncoder {
	encoder := zapcore.NewMapObjectEncoder()
	for _, field := range fields {
		if field.Type == zapcore.DurationType {
			encoder.AddString(field.Key, time.Duration(field.Integer).Round(time.Millisecond).String()) // a bare number has no unit
		} else {
			field.AddTo(encoder)
		}
	}
	return encoder
}
