package config

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Duration is a length of time with a unit, such as "250ms", "1h30m" or "90d".
type Duration time.Duration

const day = 24 * time.Hour

var (
	spaceAtUnit = regexp.MustCompile(`(\pL) +| +(\pL)`)
	leadingDays = regexp.MustCompile(`^(\d+(?:\.\d+)?)d(\d.*)?$`)
	spelledUnit = regexp.MustCompile(`^(\d+(?:\.\d+)?)(ms|s|m|h|d)(?:ecs?|econds?|ins?|inutes?|rs?|ours?|ays?)?$`)
)

// Std returns d as the standard library's type.
func (d Duration) Std() time.Duration { return time.Duration(d) }

func (d Duration) String() string {
	if d != 0 && d.Std()%day == 0 {
		return fmt.Sprintf("%dd", d.Std()/day)
	}
	return d.Std().String()
}

// UnmarshalText reads what time.ParseDuration does, and days.
func (d *Duration) UnmarshalText(data []byte) error {
	text := spaceAtUnit.ReplaceAllString(strings.TrimSpace(string(data)), "$1$2")
	if strings.HasPrefix(text, "-") {
		return errors.New("must not be negative")
	}
	var days float64
	rest := text
	if m := leadingDays.FindStringSubmatch(text); m != nil {
		days, _ = strconv.ParseFloat(m[1], 64) // out of range is +Inf, refused below
		rest = "0s" + m[2]
	}
	parsed, err := time.ParseDuration(rest)
	if err != nil {
		return durationError(string(data), text)
	}
	if days*float64(day)+float64(parsed) >= math.MaxInt64 {
		return fmt.Errorf("%q is too long; the most is 106751d", data)
	}
	*d = Duration(time.Duration(days*float64(day)) + parsed)
	return nil
}

func durationError(written, text string) error {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		return fmt.Errorf("%s needs a unit (ms, s, m, h or d); did you mean %q?", text, text+"s")
	}
	if m := spelledUnit.FindStringSubmatch(strings.ToLower(text)); m != nil && !strings.HasSuffix(text, "M") { // M may mean months
		return fmt.Errorf("%q is not a duration; did you mean %q?", written, m[1]+m[2])
	}
	return fmt.Errorf(`%q is not a duration such as "250ms", "30s", "1h30m" or "90d"`, written)
}
