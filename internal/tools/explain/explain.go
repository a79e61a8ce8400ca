// Package explain describes a check, a statement of the specification or a
// frame to a person, and writes the reference page of the checks.
package explain

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/tabwriter"

	"github.com/mqttwall/mqttwall/internal/spelling"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Options give the context that a frame or a statement id does not carry.
type Options struct {
	// Version is 0 for both versions of a statement, and 3.1.1 for a frame.
	Version packet.Version
	// From is nil for the client, or for the broker if only it sends that packet.
	From *validate.Direction
}

var (
	numberedVersions = []packet.Version{packet.V311, packet.V5}
	directions       = []validate.Direction{validate.FromClient, validate.FromBroker}

	statementID = regexp.MustCompile(`^\[?(?:mqtt-)?(\d+(?:\.\d+)+-\d+)\]?$`)
)

// Write explains a check's name, a statement id or frames in hex. For an empty
// subject it lists the checks.
func Write(w io.Writer, subject string, opts Options) error {
	subject = strings.ToLower(strings.TrimSpace(subject))
	if subject == "" {
		return writeList(w)
	}
	if check, ok := validate.Lookup(subject); ok {
		writeCheck(w, check)
		return nil
	}
	if m := statementID.FindStringSubmatch(subject); m != nil {
		return writeStatement(w, "MQTT-"+m[1], opts.Version)
	}
	data, err := parseHex(subject)
	if err != nil {
		return err
	}
	writeFrames(w, data, opts)
	return nil
}

func writeList(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, check := range validate.Checks() {
		fmt.Fprintf(table, "%v\t%s\n", check, check.Summary())
	}
	return table.Flush()
}

func writeCheck(w io.Writer, check *validate.Check) {
	fmt.Fprintf(w, "%v: %s\n", check, check.Summary())
	for _, from := range directions {
		if action := check.Default(from); action != 0 {
			fmt.Fprintf(w, "  from the %v: %v\n", from, action)
		}
	}
	if check.Default(validate.FromClient) == validate.ActionClose {
		fmt.Fprintf(w, "  reason code:     %v\n", check.Code())
	}
	fmt.Fprintf(w, "  exceptions:      %s\n", exceptionsFor(check))
	for _, v := range numberedVersions {
		for _, id := range check.Statements(v) {
			s, _ := findStatement(v, id)
			fmt.Fprintf(w, "  %-5v %s: %s\n", v, id, s.subject)
		}
	}
}

// exceptionsFor names the actions that an exception can ask for.
func exceptionsFor(check *validate.Check) string {
	switch {
	case check.Fixed():
		return "none"
	case check.Repairable():
		return "log, repair"
	}
	return "log"
}

func unknownSubject(subject string) error {
	var names []string
	for _, check := range validate.Checks() {
		names = append(names, check.Name())
	}
	if nearest := spelling.Nearest(subject, names); nearest != "" {
		return fmt.Errorf("there is no check %q; did you mean %q?", subject, nearest)
	}
	return fmt.Errorf("%q is not a check, a statement id or a frame in hex; `mqttwall explain` lists the checks", subject)
}
