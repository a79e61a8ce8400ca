package syslog

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
)

// Facilities has the codes of RFC 5424, section 6.2.1, that suit a server program.
var Facilities = map[string]int{
	"user": 1, "daemon": 3, "auth": 4, "authpriv": 10, "audit": 13,
	"local0": 16, "local1": 17, "local2": 18, "local3": 19, "local4": 20, "local5": 21, "local6": 22, "local7": 23,
}

// The severities, from the same section.
const (
	warning       = 4
	notice        = 5
	informational = 6
)

const (
	maxHostname = 255
	// maxHeader is more than all that stands in front of the record.
	maxHeader = maxHostname + 128
)

func severity(event audit.Event) int {
	switch {
	case event.Routine():
		return informational
	case event == audit.Admin, event == audit.Session:
		return notice
	}
	return warning
}

// format makes the messages of RFC 5424.
type format struct {
	facility int
	origin   string // HOSTNAME, APP-NAME and PROCID
	sequence int
}

func newFormat(facility int, node string) format {
	hostname := strings.Map(func(r rune) rune {
		if r < '!' || r > '~' {
			return '_'
		}
		return r
	}, cmp.Or(node, "-"))
	return format{facility: facility, origin: fmt.Sprintf("%.*s mqttwall %d", maxHostname, hostname, os.Getpid())}
}

// next numbers the messages as section 7.3.1 says, so that a reader can find gaps and repeats. The
// line is ASCII, and so needs no byte order mark, which readers of JSON would stumble over.
func (f *format) next(at time.Time, event audit.Event, line []byte) []byte {
	f.sequence = f.sequence%math.MaxInt32 + 1
	return fmt.Appendf(nil, `<%d>1 %s %s %s [meta sequenceId="%d"] %s`,
		f.facility*8+severity(event), at.UTC().Format(logging.TimeFormat), f.origin, event, f.sequence, line)
}
