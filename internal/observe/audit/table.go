package audit

import (
	"bytes"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// fold says how much of a record was given up so that it could be summed with others.
type fold uint8

const (
	foldNothing fold = iota
	foldDetail       // the topic, detail and evidence
	foldClient       // and the client id, user name and certificate
	foldAddress      // and the address
	foldAll          // all but the event
)

// foldNames are the values of a line's "folded" field.
var foldNames = [...]string{"", "detail", "client", "address", "all"}

// capacity is how many entries a window has for each fold. Naming the device matters most,
// so there is room for that even when a whole fleet reconnects in one second.
var capacity = [...]int{foldNothing: 2000, foldDetail: 10000, foldClient: 1000, foldAddress: 1000}

// maxVariants is how many topics and details one client's finding may fill a window with.
const maxVariants = 16

// maxRoutine is how many connects and disconnects may wait for a line each. They are counted apart,
// so that they take no finding's room.
const maxRoutine = 20000

// key is what records must share to be summed. A source port or evidence sets none apart.
type key struct {
	fold                               fold
	event                              Event
	check, rule, spec, action, wouldBe string
	from, listener, upstream           string
	version, packet                    string
	addr                               netip.Addr
	clientID, username                 string
	topic, detail                      string
	path, by                           string
	certSubject, certFingerprint       string
}

func keyOf(r *Record, f fold) key {
	return key{
		f, r.Event, r.Check, r.Rule, r.Spec, r.Action, r.WouldBe, r.From, r.Listener, r.Upstream,
		r.Version, r.Packet, r.Remote.Addr(), r.ClientID, r.Username, r.Topic, r.Detail,
		r.Path, r.By, r.CertSubject, r.CertFingerprint,
	}
}

// folded returns r without what f gives up.
func folded(r Record, f fold) Record {
	if f >= foldDetail {
		r.Topic, r.Detail, r.Evidence, r.Offset = "", "", nil, 0
	}
	if f >= foldClient {
		r.ClientID, r.Username = "", ""
		r.CertSubject, r.CertIssuer, r.CertSerial, r.CertFingerprint = "", "", "", ""
	}
	if f >= foldAddress {
		r.Remote = netip.AddrPort{}
	}
	if f >= foldAll {
		r = Record{Event: r.Event, Count: r.Count}
	}
	return r
}

// entry is the first record of its key in a window. Count is what has not been taken yet.
type entry struct {
	Record
	fold        fold
	first, last time.Time
}

// standsAlone reports whether the entry is one that no other record is added to.
func (e *entry) standsAlone() bool { return e.Event.Routine() && e.fold == foldNothing }

// table sums the records of one window in bounded memory. Its zero value is empty.
type table struct {
	byKey    map[key]*entry
	order    []*entry
	taken    int // entries of order that have had their first line
	used     [foldAll + 1]int
	admin    int
	routine  int // entries that stand alone; they leave when they are taken
	variants map[key]int
}

// add counts r, and reports whether it made a new entry.
func (t *table) add(r Record, now time.Time) bool {
	least := foldNothing
	if r.Event.Routine() {
		if t.routine < maxRoutine {
			t.insert(&entry{Record: r, first: now, last: now})
			return true
		}
		least = foldAddress
	}
	for f := least; ; f++ {
		r = folded(r, f)
		if e := t.byKey[keyOf(&r, f)]; e != nil {
			if e.Count == 0 {
				e.first = now
			}
			e.Count += r.Count
			e.last = now
			return false
		}
		if t.hasRoom(&r, f) {
			t.insert(&entry{Record: r, fold: f, first: now, last: now})
			return true
		}
	}
}

func (t *table) hasRoom(r *Record, f fold) bool {
	switch {
	case f == foldAll:
		return true
	case r.Event.Routine(): // folded this far, they differ only in what the config names
		return true
	case r.Event == Admin: // no stranger's flood may blur what an operator did
		return t.admin < capacity[foldDetail]
	case t.used[f] >= capacity[f]:
		return false
	}
	return f != foldNothing || t.variants[findingOf(r)] < maxVariants
}

func findingOf(r *Record) key {
	finding := folded(*r, foldDetail)
	return keyOf(&finding, foldDetail)
}

func (t *table) insert(e *entry) {
	if t.byKey == nil {
		t.byKey, t.variants = map[key]*entry{}, map[key]int{}
	}
	// These may be views into a far larger packet, or into a buffer that is used again.
	e.Evidence = bytes.Clone(e.Evidence)
	for _, text := range []*string{&e.ClientID, &e.Username, &e.Topic, &e.Detail} {
		*text = strings.Clone(*text)
	}
	t.order = append(t.order, e)
	if e.standsAlone() {
		t.routine++
		return
	}
	t.byKey[keyOf(&e.Record, e.fold)] = e
	switch {
	case e.Event == Admin:
		t.admin++
	case !e.Event.Routine():
		t.used[e.fold]++
		if e.fold == foldNothing {
			t.variants[findingOf(&e.Record)]++
		}
	}
}

// take returns the entries that are new, or at the end of a window all that have a count.
func (t *table) take(endWindow bool) []entry {
	pending := t.order[t.taken:]
	if endWindow {
		pending = t.order
	}
	var entries []entry
	for _, e := range pending {
		if e.Count > 0 {
			entries = append(entries, *e)
			e.Count = 0
		}
	}
	if endWindow {
		*t = table{}
	} else {
		t.taken += len(slices.DeleteFunc(pending, (*entry).standsAlone))
		t.order, t.routine = t.order[:t.taken], 0
	}
	return entries
}
