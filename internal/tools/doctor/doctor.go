// Package doctor finds out what a broker gets wrong, by being its client.
//
// No fault is concluded from silence alone. To show that a message did not come,
// a check sends a marker behind it and sees the marker arrive.
package doctor

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/logging"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Options say which broker to examine, and how hard.
type Options struct {
	Target
	// Version gives way to another if the broker does not speak it.
	Version            packet.Version
	Username, Password string
	// Every client id and topic starts with its prefix and a random part.
	ClientIDPrefix, TopicPrefix string
	// Timeout bounds the wait for each answer.
	Timeout time.Duration
	// Intrusive adds malformed frames, size limits, a flood and Links idle connections.
	Intrusive bool
	Links     int
	// Only names the checks to run. The default is all.
	Only []string
	// Progress, if set, is told of each check before it runs.
	Progress func(done, total int, title string)
}

// Status sums a finding up.
type Status string

// The statuses of a finding.
const (
	OK      Status = "ok"
	Fault   Status = "fault"
	Note    Status = "note" // legal, but worth knowing
	Skipped Status = "skipped"
	Unknown Status = "unknown" // the check could not finish
)

// Finding is the outcome of one check.
type Finding struct {
	Check    string   `json:"check"`
	Title    string   `json:"title"`
	Status   Status   `json:"status"`
	Observed string   `json:"observed"`
	Spec     []string `json:"spec,omitempty"` // the statements that a fault breaks
}

// examination is what the checks of one run share.
type examination struct {
	Options
	dial     dialer
	run      string // the random part of ids and topics
	clients  int
	limits   upstream.Limits // as learnt so far
	findings []Finding
	cost     Cost
	delivery *Delivery
	leftOver []string
}

// Examine runs the checks. It fails only if the broker cannot be used at all, or ctx ends.
func Examine(ctx context.Context, options Options) (*Report, error) {
	dial, free, err := options.open(options.Timeout)
	if err != nil {
		return nil, err
	}
	defer free()
	e := &examination{Options: options, dial: dial, run: strings.ToLower(rand.Text()[:8]), limits: upstream.DefaultLimits()}
	e.limits.Versions = upstream.AllVersions
	if err := e.chooseVersion(ctx); err != nil {
		return nil, err
	}
	chosen := slices.DeleteFunc(slices.Clone(checks), func(c check) bool {
		return len(e.Only) > 0 && !slices.Contains(e.Only, c.name)
	})
	for i, c := range chosen {
		if e.Progress != nil {
			e.Progress(i, len(chosen), c.title)
		}
		e.findings = append(e.findings, e.perform(ctx, c))
		if ctx.Err() != nil {
			return nil, e.interrupted()
		}
	}
	return e.report(), nil
}

func (e *examination) interrupted() error {
	if len(e.leftOver) > 0 {
		return fmt.Errorf("interrupted, and could not remove from the broker: %s", strings.Join(e.leftOver, ", "))
	}
	return fmt.Errorf("interrupted; nothing was left on %s", e.URL)
}

func (e *examination) perform(ctx context.Context, c check) Finding {
	version := e.Version
	if c.prefers != 0 {
		version = e.limits.Nearest(c.prefers)
	}
	finding := Finding{Status: Skipped, Observed: e.obstacle(c)}
	if finding.Observed == "" {
		var err error
		if finding, err = e.visit(ctx, c.name, version, c.run); err != nil {
			finding = Finding{Status: Unknown, Observed: logging.Printable(err.Error())}
		}
	}
	finding.Check, finding.Title = c.name, c.title
	if finding.Status == Fault && finding.Spec == nil {
		finding.Spec = c.spec.in(version)
	}
	return finding
}

// obstacle says why a check cannot run, if so.
func (e *examination) obstacle(c check) string {
	switch {
	case c.intrusive && !e.Intrusive:
		return "needs --intrusive"
	case c.since311 && e.Version == packet.V31:
		return "not a rule of MQTT 3.1"
	case c.needs5 && !e.limits.Speaks(packet.V5, false):
		return "needs MQTT 5.0"
	case e.limits.SkipScreening && !c.alone:
		return "needs two connections of one user"
	case c.qos > e.limits.MaxQoS:
		return fmt.Sprintf("needs QoS %d", c.qos)
	default:
		return ""
	}
}

func statusOf(findings []Finding, check string) Status {
	if i := slices.IndexFunc(findings, func(f Finding) bool { return f.Check == check }); i >= 0 {
		return findings[i].Status
	}
	return Skipped
}

func found(status Status, format string, args ...any) Finding {
	return Finding{Status: status, Observed: fmt.Sprintf(format, args...)}
}
