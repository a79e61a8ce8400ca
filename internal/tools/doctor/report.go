package doctor

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/mqttwall/mqttwall/upstream"
)

// Need says whether a broker needs held sessions, or a shared link.
type Need string

// The answers, from the most to the least certain need.
const (
	NeedYes          Need = "yes"
	NeedLongAbsences Need = "for long absences"
	NeedUnknown      Need = "unknown"
	NeedNo           Need = "no"
)

// Report is the result of an examination.
type Report struct {
	URL               string     `json:"url"`
	Version           string     `json:"version"`
	Intrusive         bool       `json:"intrusive"`
	Findings          []Finding  `json:"findings"`
	NeedsHeldSessions Need       `json:"needs_held_sessions"`
	SharedLink        SharedLink `json:"shared_link"`
	Cost              Cost       `json:"link_cost"`
	Delivery          *Delivery  `json:"delivery,omitempty"`
	Upstream          string     `json:"upstream"`            // an [[upstream]] table
	LeftOver          []string   `json:"left_over,omitempty"` // what could not be cleaned up
}

func (e *examination) report() *Report {
	e.cost.PingSeconds = int(e.limits.LinkKeepAlive.Seconds())
	shared := e.sharedLink()
	return &Report{
		URL: e.URL, Version: e.Version.String(), Intrusive: e.Intrusive, Findings: e.findings,
		NeedsHeldSessions: need(e.findings), SharedLink: shared, Cost: e.cost, Delivery: e.delivery,
		Upstream: e.table(e.settings() + shared.keys(e.Username != "")), LeftOver: e.leftOver,
	}
}

func need(findings []Finding) Need {
	var statuses []Status
	for _, check := range []string{sessionPresent, subscriptions, OfflineQueue, Resend, resendPubrel, qos2Duplicates} {
		statuses = append(statuses, statusOf(findings, check))
	}
	switch {
	case slices.Contains(statuses, Fault):
		return NeedYes
	case statusOf(findings, backlog) == Fault:
		return NeedLongAbsences
	case slices.Contains(statuses, Unknown) || statusOf(findings, OfflineQueue) != OK:
		return NeedUnknown
	default:
		return NeedNo
	}
}

// settings lists the keys whose measured value is not the default.
func (e *examination) settings() string {
	var table strings.Builder
	got, usual := e.limits, upstream.DefaultLimits()
	for _, key := range []struct {
		differs bool
		line    string
	}{
		{got.Versions != upstream.AllVersions, listSetting("versions", got.Versions.Names())},
		{got.Lacks != 0, listSetting("lacks", got.Lacks.Names())},
		{got.CopyPerSubscription != 0, listSetting("copy_per_subscription", got.CopyPerSubscription.Names())},
		{got.MaxInflight != usual.MaxInflight, fmt.Sprint("max_inflight = ", got.MaxInflight)},
		{got.MaxPacketSize != 0, fmt.Sprintf(`max_packet_size = "%dB"`, got.MaxPacketSize)},
		{got.MaxFilters != 0, fmt.Sprint("max_filters = ", got.MaxFilters)},
		{got.MaxWillSize != 0, fmt.Sprintf(`max_will_size = "%dB"`, got.MaxWillSize)},
		{got.MaxQoS != usual.MaxQoS, fmt.Sprint("max_qos = ", got.MaxQoS)},
		{got.QoS2AtPublish, `qos2_delivery = "publish"`},
		{got.SkipScreening, "screening = false"},
		{got.MaxLinks != 0, fmt.Sprint("max_links = ", got.MaxLinks)},
	} {
		if key.differs {
			table.WriteString(key.line + "\n")
		}
	}
	if supplied := got.Lacks & upstream.SubscriptionOptions &^ upstream.BeyondOwnLink; supplied != 0 {
		fmt.Fprintf(&table, "# Only held clients get %s. For the others too, set hold = \"all\" under [sessions].\n", strings.Join(supplied.Names(), ", "))
	}
	return table.String()
}

func listSetting(key string, names []string) string {
	return fmt.Sprintf(`%s = ["%s"]`, key, strings.Join(names, `", "`))
}

var advice = map[Need]string{
	NeedYes:          "This broker needs held sessions: it does not keep what a persistent client is promised.",
	NeedLongAbsences: "This broker needs held sessions only for devices that may miss more messages than it queues.",
	NeedUnknown:      "Whether this broker needs held sessions is unknown: not every session check could run.",
	NeedNo:           "This broker does not need held sessions, as long as it stays up: restarts were not tried.",
}

// WriteText prints the report for a person.
func (r *Report) WriteText(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s, examined over MQTT %s\n\nRESULT\tCHECK\tOBSERVED\n", r.URL, r.Version)
	for _, f := range r.Findings {
		status, observed := string(f.Status), f.Observed
		if f.Status == Fault {
			status = "FAULT"
		}
		if len(f.Spec) > 0 {
			observed += " (" + strings.Join(f.Spec, ", ") + ")"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", status, f.Title, observed)
	}
	for _, thing := range r.LeftOver {
		fmt.Fprintf(table, "\nCould not remove %s.", thing)
	}
	fmt.Fprintf(table, "\n%s\n\n%s\n\n%s\n\n%s\n\n", advice[r.NeedsHeldSessions], r.Cost.describe(), r.describeSharedLink(), r.Delivery.describe())
	if !r.Intrusive {
		fmt.Fprintln(table, "# Size and connection limits are missing here: --intrusive looks for them.")
	}
	fmt.Fprint(table, r.Upstream)
	return table.Flush()
}

func grouped(n int) string { return humanize.Comma(int64(n)) }

func (c Cost) describe() string {
	text := fmt.Sprintf("Each held device, even asleep, costs it one open connection and a ping every %d s:\n"+
		"for 1,000 devices, 1,000 connections and %d pings a second.", c.PingSeconds, 1000/c.PingSeconds)
	if c.RateAlone > 0 {
		text += fmt.Sprintf("\nIt took %s QoS 1 messages a second from one client, and %s with %s idle connections open.",
			grouped(c.RateAlone), grouped(c.RateWithLinks), grouped(c.Links))
	}
	if c.slowed() {
		text += "\nIdle connections slow it badly: with own links, hold only the devices that need it."
	}
	return text
}
