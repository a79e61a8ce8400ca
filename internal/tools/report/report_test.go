package report

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
)

// observed is a violation that enforcing would close for.
func observed(check, clientID string) audit.Record {
	return audit.Record{
		Event: audit.Violation, Check: check, Action: "log", WouldBe: "close", From: audit.FromClient, ClientID: clientID,
		Remote: netip.MustParseAddrPort("192.0.2.7:50000"), Listener: "edge", Upstream: "main", Version: "3.1.1",
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// logOf returns what the real audit log makes of the records.
func logOf(t *testing.T, records ...audit.Record) string {
	t.Helper()
	var text strings.Builder
	log, err := audit.Open(audit.Options{Output: &text})
	must(t, err)
	for _, r := range records {
		log.Write(r)
	}
	must(t, log.Close())
	return text.String()
}

func reportOf(t *testing.T, logs ...string) *Report {
	t.Helper()
	var reader Reader
	for _, log := range logs {
		must(t, reader.Read("log", strings.NewReader(log)))
	}
	return reader.Report()
}

func zipped(t *testing.T, text string) string {
	t.Helper()
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write([]byte(text))
	must(t, err)
	must(t, w.Close())
	return out.String()
}

func TestLogsAsTheyAreFound(t *testing.T) {
	log := logOf(t, observed("subscribe.flags", "a"), observed("subscribe.flags", `{"time":`))
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(log)
	archive := zipped(t, log)
	for name, c := range map[string]struct {
		log     string
		count   uint64
		warning string
	}{
		"empty":                 {"", 0, ""},
		"plain":                 {log, 2, ""},
		"no last newline":       {strings.TrimSpace(log), 2, ""},
		"CRLF and blank lines":  {strings.ReplaceAll(log, "\n", "\r\n\r\n"), 2, ""},
		"UTF-16":                {utf16, 2, ""},
		"gzipped":               {archive, 2, ""},
		"two archives joined":   {archive + archive, 4, ""},
		"archive cut off":       {archive[:len(archive)-4], 2, "log is cut off"},
		"archive's header only": {archive[:5], 0, "log is cut off"},
		"cut off mid-line":      {log[:len(log)-20], 1, "skipped 1 line"},
		"starts mid-line":       {log[20:], 1, "skipped 1 line"},
		"behind a cut-off line": {log[:50] + log, 2, "skipped 1 line"},
		"lines run together":    {strings.ReplaceAll(log, "\n", "\r"), 2, ""},
		"behind zeros":          {strings.Repeat("\x00", 3*maxLine-30) + log, 2, ""},
		"with journal prefixes": {"Jan 31 12:00:00 host mqttwall[7]: " + log, 2, ""},
		"with the other log":    {`{"level":"info","time":"2030-01-31T12:00:00.000Z","message":"listening"}` + "\n" + log, 2, "skipped 1 line"},
		"something else":        {"[[listener]]\n", 0, "holds no audit record"},
	} {
		r := reportOf(t, c.log)
		warnings := strings.Join(r.Warnings, "\n")
		if r.Count != c.count || !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
			t.Errorf("%s: %d records and the warnings %q, want %d and %q", name, r.Count, warnings, c.count, c.warning)
		}
	}
}

func TestRepeatsAddNoFinding(t *testing.T) {
	var logs []string
	for port := range uint16(50) {
		r := observed("subscribe.flags", "a")
		r.Remote, r.Topic, r.Count = netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, 0, byte(port)}), port), fmt.Sprint(port), 3
		logs = append(logs, logOf(t, r))
	}
	r := reportOf(t, logs...)
	if len(r.Findings) != 1 || len(r.Findings[0].Devices) != 1 || len(r.CutOff) != 1 {
		t.Fatalf("got %+v", r)
	}
	if d := r.Findings[0].Devices[0]; d.Count != 150 || len(d.Listeners) != 1 || d.LastAddress.String() != "10.0.0.49" {
		t.Errorf("got %+v", d)
	}
}

func TestOnlyEndedConnectionsCountAsCutOff(t *testing.T) {
	var records []audit.Record
	for _, id := range []string{"CONNECT deny", "CONNECT allow", "CONNECT drop", "SUBSCRIBE deny", "PUBLISH close", "PUBLISH "} {
		packet, wouldBe, _ := strings.Cut(id, " ")
		records = append(records, audit.Record{Event: audit.Denied, Rule: "r", Action: "log", WouldBe: wouldBe, Packet: packet, ClientID: id})
	}
	var got []string
	for _, c := range reportOf(t, logOf(t, records...)).CutOff {
		got = append(got, c.ClientID)
	}
	if strings.Join(got, ", ") != "CONNECT deny, PUBLISH close" {
		t.Errorf("got %q", got)
	}
}

func TestClientTextStaysTextInEveryFormat(t *testing.T) {
	const id = "a\tb\n\x1b[2J\u009b\u202e\"]\n[[rule]]"
	record := observed("subscribe.flags", id)
	record.Username = id
	r := reportOf(t, logOf(t, record))
	var table, asJSON, exceptions strings.Builder
	must(t, r.WriteTable(&table, 0))
	must(t, r.WriteJSON(&asJSON))
	must(t, r.WriteExceptions(&exceptions, false))
	for _, text := range []string{table.String(), asJSON.String(), exceptions.String()} {
		if strings.ContainsAny(text, "\t\x1b\u009b\u202e") || strings.Contains(text, "\n[[rule]]") || !strings.Contains(text, "[[rule]]") {
			t.Errorf("got %q", text)
		}
	}
	var back Report
	must(t, json.Unmarshal([]byte(asJSON.String()), &back))
	if got := back.CutOff[0].ClientID; got != id {
		t.Errorf("JSON gives back %q", got)
	}
}

func TestConnectionsAreNoFindings(t *testing.T) {
	report := reportOf(t, logOf(t,
		audit.Record{Event: audit.Connected, ClientID: "a"}, observed("subscribe.flags", "a"), audit.Record{Event: audit.Disconnected, ClientID: "a"},
	), logOf(t, audit.Record{Event: audit.Connected, ClientID: "b"}))
	if report.Count != 1 || len(report.Findings) != 1 || len(report.Warnings) > 0 {
		t.Errorf("got %+v", report)
	}
}
