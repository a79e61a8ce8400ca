// Package report sums up audit logs: which checks and rules fired for which devices, who
// would be cut off by enforcing, and which exceptions would prevent that.
package report

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
)

// Report is the sum of some audit logs.
type Report struct {
	Tally
	// Findings has the most frequent first.
	Findings []*Finding `json:"findings"`
	// CutOff lists who was only observed doing what enforcing closes a connection for.
	CutOff []*CutOff `json:"cut_off"`
	// Warnings say what could not be read.
	Warnings []string `json:"warnings,omitempty"`
}

// Tally says how often and when.
type Tally struct {
	Count uint64    `json:"count"`
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
}

func (t *Tally) add(other Tally) {
	if t.Count == 0 || other.First.Before(t.First) {
		t.First = other.First
	}
	if other.Last.After(t.Last) {
		t.Last = other.Last
	}
	t.Count += other.Count
}

// Kind is what fired, and with what result.
type Kind struct {
	Event   audit.Event `json:"event"`
	Check   string      `json:"check,omitempty"`
	Rule    string      `json:"rule,omitempty"`
	From    string      `json:"from,omitempty"`
	Action  string      `json:"action,omitempty"`
	WouldBe string      `json:"would_be,omitempty"`
}

func (k Kind) name() string { return cmp.Or(k.Check, k.Rule, string(k.Event)) }

func (k Kind) sortKey() string {
	return strings.Join([]string{k.name(), k.Rule, string(k.Event), k.From, k.Action, k.WouldBe}, "\x00")
}

// Finding is one Kind with the devices that caused it, the most frequent first.
type Finding struct {
	Kind
	Tally
	Specs   []string  `json:"specs,omitempty"`
	Devices []*Device `json:"devices"`
}

// Who is a device, or the upstream whose broker is at fault. It is empty for records that
// a flood made the audit log sum up without naming anyone.
type Who struct {
	ClientID string `json:"client_id,omitempty"`
	Username string `json:"username,omitempty"`
	// Address stands in for a client id that is empty or that the log could not keep as sent.
	Address  netip.Addr `json:"address,omitzero"`
	Upstream string     `json:"upstream,omitempty"`
}

func whoOf(line *audit.Line, address netip.Addr) Who {
	if line.Event == audit.Violation && line.From == audit.FromBroker {
		return Who{Upstream: line.Upstream}
	}
	if !line.NamesClient() {
		return Who{}
	}
	who := Who{ClientID: line.ClientID, Username: line.Username}
	if who.ClientID == "" || !audit.Verbatim(who.ClientID) || !audit.Verbatim(who.Username) {
		who.Address = address
	}
	return who
}

func (w Who) compare(other Who) int {
	return cmp.Or(cmp.Compare(w.ClientID, other.ClientID), cmp.Compare(w.Username, other.Username),
		w.Address.Compare(other.Address), cmp.Compare(w.Upstream, other.Upstream))
}

// Device is one device's share of a Finding.
type Device struct {
	Who
	Tally
	LastAddress netip.Addr `json:"last_address,omitzero"`
	Listeners   []string   `json:"listeners,omitempty"`
	Versions    []string   `json:"versions,omitempty"`

	versionUnknown bool  // in some record, so that Versions would not match it
	cutOff         Tally // the part that enforcing would close a connection for
}

// CutOff is a device that enforcing would cut off, with the checks and rules that would do it.
type CutOff struct {
	Who
	Tally
	Reasons []string `json:"reasons"`
}

// Reader sums up logs in any order, in memory that grows with the distinct pairs of a Kind
// and a device, and not with the records. Its zero value is ready to use.
type Reader struct {
	// Since leaves out what happened before it.
	Since time.Time

	findings         map[Kind]*Finding
	devices          map[*Finding]map[Who]*Device
	records, skipped uint64
	warnings         []string
}

// FoundNoRecord reports whether the logs had lines, but not one audit record.
func (r *Reader) FoundNoRecord() bool { return r.records == 0 && r.skipped > 0 }

func (r *Reader) add(line *audit.Line) {
	r.records++
	tally := Tally{Count: max(line.Count, 1), First: line.Time.UTC(), Last: cmp.Or(line.LastTime, line.Time).UTC()}
	if line.Event.Routine() || tally.Last.Before(r.Since) {
		return
	}
	f := r.finding(Kind{line.Event, line.Check, line.Rule, line.From, line.Action, line.WouldBe})
	f.add(tally)
	f.Specs = including(f.Specs, line.Spec)

	remote, _ := netip.ParseAddrPort(line.Remote) // not every record has one
	address := remote.Addr().Unmap().WithZone("")
	who := whoOf(line, address)
	d := r.devices[f][who]
	if d == nil {
		d = &Device{Who: who}
		r.devices[f][who] = d
	}
	if who.Upstream == "" && !tally.Last.Before(d.Last) {
		d.LastAddress = address
	}
	d.add(tally)
	d.Listeners, d.Versions = including(d.Listeners, line.Listener), including(d.Versions, line.Version)
	d.versionUnknown = d.versionUnknown || !slices.Contains([]string{"3.1", "3.1.1", "5.0"}, line.Version)
	if line.WouldBe == "close" || line.WouldBe == "deny" && line.Packet == "CONNECT" {
		d.cutOff.add(tally)
	}
}

func (r *Reader) finding(kind Kind) *Finding {
	if r.findings == nil {
		r.findings, r.devices = map[Kind]*Finding{}, map[*Finding]map[Who]*Device{}
	}
	f := r.findings[kind]
	if f == nil {
		f = &Finding{Kind: kind}
		r.findings[kind], r.devices[f] = f, map[Who]*Device{}
	}
	return f
}

// including adds a name that is not empty to a sorted set.
func including(set []string, name string) []string {
	i, found := slices.BinarySearch(set, name)
	if found || name == "" {
		return set
	}
	return slices.Insert(set, i, name)
}

// Report returns the sum of what has been read.
func (r *Reader) Report() *Report {
	report := &Report{Findings: []*Finding{}, CutOff: []*CutOff{}, Warnings: r.warnings}
	cutOff := map[Who]*CutOff{}
	for _, f := range r.findings {
		report.add(f.Tally)
		report.Findings = append(report.Findings, f)
		f.Devices = slices.SortedFunc(maps.Values(r.devices[f]), func(a, b *Device) int {
			return cmp.Or(cmp.Compare(b.Count, a.Count), a.compare(b.Who))
		})
		for _, d := range f.Devices {
			if d.cutOff.Count == 0 {
				continue
			}
			c := cutOff[d.Who]
			if c == nil {
				c = &CutOff{Who: d.Who}
				cutOff[d.Who], report.CutOff = c, append(report.CutOff, c)
			}
			c.add(d.cutOff)
			c.Reasons = including(c.Reasons, f.name())
		}
	}
	slices.SortFunc(report.Findings, func(a, b *Finding) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.sortKey(), b.sortKey()))
	})
	slices.SortFunc(report.CutOff, func(a, b *CutOff) int { return cmp.Or(cmp.Compare(b.Count, a.Count), a.compare(b.Who)) })
	return report
}
