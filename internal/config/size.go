package config

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/mqttwall/mqttwall/internal/spelling"
)

// Size is a number of bytes, such as 4096, "4KiB" (1,024 each) or "16MB" (1,000,000 each).
type Size int64

var (
	sizeUnits   = []string{"B", "KiB", "MiB", "GiB", "TiB", "kB", "MB", "GB", "TB"}
	sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) *([A-Za-z]*)$`)
)

// Int returns s, capped at what an int holds on this machine.
func (s Size) Int() int { return int(min(s, math.MaxInt)) }

func (s Size) String() string {
	unit := 0
	for s != 0 && s%1024 == 0 && unit < 4 {
		s, unit = s/1024, unit+1
	}
	return fmt.Sprintf("%d%s", int64(s), sizeUnits[unit])
}

// UnmarshalText reads a size. It refuses what could be read in two ways: "1,5MiB", "4k".
func (s *Size) UnmarshalText(data []byte) error {
	text := strings.TrimSpace(string(data))
	if strings.HasPrefix(text, "-") {
		return errors.New("must not be negative")
	}
	m := sizePattern.FindStringSubmatch(text)
	if m == nil || m[2] == "" && strings.Contains(m[1], ".") {
		return fmt.Errorf(`%q is not a size such as 4096, "4KiB" or "1.5GiB"`, text)
	}
	if unit := spelling.Nearest(m[2], sizeUnits); m[2] != "" && !strings.EqualFold(unit, m[2]) {
		if prefix := strings.ToUpper(m[2][:1]); strings.ContainsAny(prefix, "KMGT") {
			return fmt.Errorf("%q is not a size; did you mean %q?", text, m[1]+prefix+"iB")
		}
		return fmt.Errorf("%q is not a size; the units are %s", text, strings.Join(sizeUnits, ", "))
	}
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64 {
		return fmt.Errorf("%q is too large", text)
	}
	*s = Size(n)
	return nil
}
