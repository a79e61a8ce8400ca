package audit

import (
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/rs/zerolog"
)

func TestEachOfAFleetsConnectsHasItsLineInOrder(t *testing.T) {
	var out disk
	l := open(t, Options{Output: &out})
	const devices = 5000
	events := []Event{Connected, Disconnected, Connected}
	for i := range devices {
		for _, event := range events {
			l.Write(Record{Event: event, ClientID: fmt.Sprint(i)})
		}
	}
	must(t, l.Close())
	lines, _ := read(out.String())
	if len(lines) != devices*len(events) {
		t.Fatalf("%d lines", len(lines))
	}
	for i, line := range lines {
		if line.Event != events[i%3] || line.ClientID != fmt.Sprint(i/3) || line.Count != 1 {
			t.Fatalf("line %d is %+v", i, line)
		}
	}
}

func TestConnectsAreBoundedAndTakeNoViolationsRoom(t *testing.T) {
	var tab table
	const extra = 5000
	for i := range maxRoutine + extra {
		tab.add(Record{Event: Connected, ClientID: fmt.Sprint(i), Listener: "edge", Count: 1}, time.Time{})
	}
	for i := range capacity[foldNothing] {
		tab.add(Record{Event: Violation, ClientID: fmt.Sprint(i), Count: 1}, time.Time{})
	}
	entries := tab.take(false)
	if sum := entries[maxRoutine]; sum.fold != foldAddress || sum.Count != extra || sum.Listener != "edge" {
		t.Errorf("the sum is %+v", sum)
	}
	if last := entries[len(entries)-1]; len(entries) != maxRoutine+1+capacity[foldNothing] || last.fold != foldNothing {
		t.Errorf("%d entries, ending in %+v", len(entries), last)
	}
	tab.add(Record{Event: Connected, ClientID: "next", Count: 1}, time.Time{})
	if kept, next := len(tab.order), tab.take(false); kept != capacity[foldNothing]+2 || len(next) != 1 || next[0].ClientID != "next" {
		t.Errorf("the table kept %d entries, and then gave %+v", kept, next)
	}
}

func TestUnwritableConnectsAreSpiltAfterViolations(t *testing.T) {
	var out, operational disk
	out.limit(true, 0)
	l := open(t, Options{Output: &out, Logger: zerolog.New(&operational)})
	l.Write(Record{Event: Connected})
	l.Write(sample)
	_ = l.Close()
	if !regexp.MustCompile(`(?s)"violation".*"connected"`).MatchString(operational.String()) {
		t.Errorf("the operational log has %s", &operational)
	}
}
