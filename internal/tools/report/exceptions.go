package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/validate"
)

// scope is what the devices of one exception share.
type scope struct {
	check, from, action string
	// byAddress is for devices that their client id cannot select. They get an exception of
	// their own, because a client must match all the keys of one.
	byAddress bool
}

// WriteExceptions writes, as TOML, one exception for each check that enforcing would close
// or drop for, limited to the devices that were seen to break it. With closed it also covers
// devices that enforcing has already cut off.
func (r *Report) WriteExceptions(out io.Writer, closed bool) error {
	var notes []string
	scopes := map[scope][]*Device{}
	for _, f := range r.Findings {
		outcome := cmp.Or(f.WouldBe, f.Action)
		switch {
		case f.Event == audit.Denied && f.WouldBe != "" && f.WouldBe != "allow":
			notes = append(notes, fmt.Sprintf("The rule %q would refuse what it now observes. Exceptions are for checks; change the rule.", f.name()))
		case f.Event != audit.Violation || outcome != "close" && outcome != "drop":
		case f.WouldBe == "" && !closed && isExceptable(f.Check):
			notes = append(notes, fmt.Sprintf("%s is enforced already. --closed also covers the devices that it has cut off.", f.Check))
		default:
			notes = append(notes, addScopes(scopes, f)...)
		}
	}
	var text strings.Builder
	slices.Sort(notes)
	for _, note := range slices.Compact(notes) {
		fmt.Fprintf(&text, "\n# %s", note)
	}
	if len(scopes) == 0 {
		text.WriteString("\n# No exception to add.")
	}
	for _, s := range slices.SortedFunc(maps.Keys(scopes), func(a, b scope) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) }) {
		text.WriteString("\n")
		s.write(&text, scopes[s])
	}
	_, err := fmt.Fprintln(out, text.String())
	return err
}

func isExceptable(name string) bool {
	check, known := validate.Lookup(name)
	return known && !check.Fixed()
}

// addScopes files a finding's devices under their exceptions, and says what none can cover.
func addScopes(scopes map[scope][]*Device, f *Finding) (notes []string) {
	check, known := validate.Lookup(f.Check)
	if !known {
		return []string{fmt.Sprintf("This version of mqttwall has no check %q.", f.Check)}
	}
	if check.Fixed() {
		return []string{fmt.Sprintf("%s closes in every mode, and takes no exception.", f.Check)}
	}
	s := scope{check: f.Check, from: cmp.Or(f.From, audit.FromClient), action: "log"}
	if check.Repairable() {
		s.action = "repair"
	}
	for _, d := range f.Devices {
		if d.Who == (Who{}) {
			notes = append(notes, fmt.Sprintf("Some records of %s name no device, and are not covered.", f.Check))
			continue
		}
		s.byAddress = d.Address.IsValid()
		scopes[s] = append(scopes[s], d)
	}
	return notes
}

func (s scope) write(text *strings.Builder, devices []*Device) {
	var seen Tally
	for _, d := range devices {
		seen.add(d.Tally)
	}
	check, _ := validate.Lookup(s.check)
	fmt.Fprintf(text, "\n# %s\n# Seen %s, last at %s.\n", check.Summary(), counted(seen.Count, "time", "times"), stamp(seen.Last))
	if s.byAddress {
		text.WriteString("# These devices have no client id that can be listed, so this covers all at their addresses.\n")
	}
	fmt.Fprintf(text, "[[exception]]\nchecks = [%s]\naction = %s\nfrom = %s", quote(s.check), quote(s.action), quote(s.from))
	list := func(key string, values func(*Device) []string) { writeList(text, key, devices, values) }
	if s.from == audit.FromBroker {
		list("upstreams", func(d *Device) []string { return []string{d.Upstream} })
		return
	}
	if s.byAddress {
		list("networks", func(d *Device) []string { return []string{d.Address.String()} })
	} else {
		list("client_ids", func(d *Device) []string { return []string{d.ClientID} })
		list("usernames", func(d *Device) []string { return []string{d.Username} })
	}
	list("listeners", func(d *Device) []string { return d.Listeners })
	if !slices.ContainsFunc(devices, func(d *Device) bool { return d.versionUnknown }) {
		list("versions", func(d *Device) []string { return d.Versions })
	}
}

// literal keeps a client's text from acting as a wildcard.
var literal = strings.NewReplacer(`\`, `\\`, `*`, `\*`)

const maxListWidth = 80

// writeList writes a key with the values of all devices, unless that would shut out one that has none.
func writeList(text *strings.Builder, key string, devices []*Device, values func(*Device) []string) {
	var items []string
	for _, d := range devices {
		if len(values(d)) == 0 {
			return
		}
		for _, value := range values(d) {
			items = append(items, quote(literal.Replace(value)))
		}
	}
	slices.Sort(items)
	items = slices.Compact(items)
	if line := strings.Join(items, ", "); len(line) <= maxListWidth {
		fmt.Fprintf(text, "\n%s = [%s]", key, line)
	} else {
		fmt.Fprintf(text, "\n%s = [\n  %s,\n]", key, strings.Join(items, ",\n  "))
	}
}

// quote returns a TOML string that is also harmless on a terminal, which the TOML library's is not.
func quote(text string) string {
	var quoted strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			quoted.WriteString(`\` + string(r))
		case unicode.IsPrint(r):
			quoted.WriteRune(r)
		default:
			fmt.Fprintf(&quoted, `\U%08X`, r)
		}
	}
	return `"` + quoted.String() + `"`
}
