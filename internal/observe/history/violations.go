package history

import (
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/internal/glob"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
)

const (
	maxLines          = 1000
	maxLinesPerClient = 16
	// An address may have more than its share while there is room, as a fleet may be behind it.
	addressShare = 100
)

// sighting is the latest of some violations that are shown as one.
type sighting struct {
	Violation
	addr     netip.Addr
	evidence []byte
}

// repeat keeps no reference to r's memory.
func (s *sighting) repeat(r *audit.Record, now time.Time) {
	topic := logging.Clip(r.Topic, maxNameBytes)
	if topic != s.Topic {
		s.Topic = strings.Clone(topic)
	}
	s.addr, s.evidence = r.Remote.Addr(), append(s.evidence[:0], r.Evidence...)
	s.Violation = Violation{
		Time: now.UTC(), Count: s.Count + r.Count, ClientID: s.ClientID, IDBytes: logging.Unspellable(s.ClientID), From: r.From, Check: r.Check, Spec: r.Spec,
		Action: r.Action, WouldBe: r.WouldBe, Packet: r.Packet, Topic: s.Topic, Detail: strings.Clone(r.Detail), Offset: r.Offset,
	}
}

func (s *sighting) report() Violation {
	v := s.Violation
	v.Address, v.Evidence = spell(s.addr), hex.EncodeToString(s.evidence)
	return v
}

// violationLog is what a search looks through. It has a line for each client, address, check and
// topic, and makes room at the cost of whoever has too many.
type violationLog struct {
	lines      []*line // oldest first
	byClient   map[culprit][]*line
	perAddress map[netip.Addr]int
}

type line struct {
	sighting
	who culprit
}

func (v *violationLog) add(who culprit, r *audit.Record, now time.Time) {
	own, addr, topic := v.byClient[who], r.Remote.Addr(), logging.Clip(r.Topic, maxNameBytes)
	var l *line
	if i := slices.IndexFunc(own, func(l *line) bool {
		return l.Check == r.Check && l.From == r.From && l.addr == addr && l.Topic == topic
	}); i >= 0 {
		l = own[i]
		v.remove(l)
	} else {
		v.makeRoom(own)
		l = &line{who: who.detached()}
		l.ClientID = l.who.clientID
	}
	l.repeat(r, now)
	v.lines = append(v.lines, l)
	v.byClient[l.who] = append(v.byClient[l.who], l)
	v.perAddress[addr]++
}

func (v *violationLog) makeRoom(own []*line) {
	switch {
	case len(own) == maxLinesPerClient:
		v.remove(own[0])
	case len(v.lines) == maxLines:
		crowded := slices.IndexFunc(v.lines, func(l *line) bool { return v.perAddress[l.addr] > addressShare })
		v.remove(v.lines[max(crowded, 0)])
	}
}

func (v *violationLog) remove(l *line) {
	without := func(lines []*line) []*line {
		i := slices.Index(lines, l)
		return slices.Delete(lines, i, i+1)
	}
	v.lines = without(v.lines)
	if v.byClient[l.who] = without(v.byClient[l.who]); len(v.byClient[l.who]) == 0 {
		delete(v.byClient, l.who)
	}
	if v.perAddress[l.addr]--; v.perAddress[l.addr] == 0 {
		delete(v.perAddress, l.addr)
	}
}

// Violations returns the latest whose client id, address, check or topic matches, latest first, and
// whether there are more than limit.
func (h *History) Violations(search glob.Search, limit int) (found []Violation, more bool) {
	found = []Violation{}
	for _, v := range slices.Backward(h.allViolations()) {
		if !slices.ContainsFunc([]string{v.ClientID, v.Address, v.Check, v.Topic}, search.Matches) {
			continue
		}
		if len(found) == limit {
			return found, true
		}
		found = append(found, v)
	}
	return found, false
}

// allViolations copies them, so that a search does not hold up the connections that record more.
func (h *History) allViolations() []Violation {
	h.mu.Lock()
	defer h.mu.Unlock()
	all := make([]Violation, len(h.violations.lines))
	for i, l := range h.violations.lines {
		all[i] = l.report()
	}
	return all
}
