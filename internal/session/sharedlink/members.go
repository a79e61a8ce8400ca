package sharedlink

import (
	"bytes"
	"iter"
	"slices"

	"github.com/mqttwall/mqttwall/internal/session/subscription"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Member is a session as its hub knows it. There is one for each sleeping device, so it is small.
type Member struct {
	// Mailbox is the driver's way from a Parcel to the session.
	Mailbox Mailbox
	Session store.SessionID

	// index is nil unless it has joined. It is not the router's while the member catches up.
	index *filterIndex
	seats []seat
	// asks are its filters whose retained messages are coming.
	asks *[]*ask
	// lastMessage numbers the last message that it was found to match.
	lastMessage uint64
	// parcel is its place in the next Delivery, from 1.
	parcel    int32
	connected bool
}

// Mailbox takes a session's mail to its Port.
type Mailbox interface {
	// atomic is that of the Delivery.
	Post(to *Member, mail []Mail, atomic bool)
}

// filter is a topic filter with all members that have it.
type filter struct {
	text    []byte
	members []*Member
	// turn is where the search for a member of a shared subscription begins.
	turn int32
	// exact says that it is neither shared nor has a wildcard.
	exact, shared bool
}

// seat is a member's place in a filter, so that it can leave one with 100,000 members at once.
type seat struct {
	filter *filter
	place  int32
}

// TopicFilter implements subscription.Indexed.
func (f *filter) TopicFilter() []byte { return f.text }

// filterIndex finds the members for a topic. The zero value is empty.
type filterIndex struct {
	byText  map[string]*filter
	inexact subscription.Index[*filter]
}

func (m *Member) seatIn(f *filter) int {
	return slices.IndexFunc(m.seats, func(s seat) bool { return s.filter == f })
}

func (x *filterIndex) add(m *Member, text []byte) {
	f := x.byText[string(text)]
	if f == nil {
		_, _, shared := packet.SplitShared(text)
		f = &filter{text: bytes.Clone(text), shared: shared, exact: !shared && !bytes.ContainsAny(text, "+#")}
		if x.byText == nil {
			x.byText = map[string]*filter{}
		}
		if x.byText[string(text)] = f; !f.exact {
			x.inexact.Add(f)
		}
	} else if m.seatIn(f) >= 0 {
		return
	}
	m.seats, f.members = append(m.seats, seat{f, int32(len(f.members))}), append(f.members, m)
}

func (x *filterIndex) remove(m *Member, text []byte) {
	if i := m.seatIn(x.byText[string(text)]); i >= 0 {
		x.vacate(m.seats[i])
		m.seats = slices.Delete(m.seats, i, i+1)
	}
}

func (x *filterIndex) vacate(s seat) {
	f, last := s.filter, len(s.filter.members)-1
	if moved := f.members[last]; int(s.place) != last {
		f.members[s.place], moved.seats[moved.seatIn(f)].place = moved, s.place
	}
	if f.members[last], f.members = nil, f.members[:last]; last > 0 {
		return
	}
	if delete(x.byText, string(f.text)); !f.exact {
		x.inexact.Remove(f)
	}
}

// moveTo takes a member with its filters to another index, or with nil out of all.
func (m *Member) moveTo(index *filterIndex) {
	seats, from := m.seats, m.index
	for _, s := range seats {
		from.vacate(s)
	}
	if m.seats, m.index = nil, index; index == nil {
		return
	}
	for _, s := range seats {
		index.add(m, s.filter.text)
	}
}

func (x *filterIndex) matching(topic []byte) iter.Seq[*filter] {
	return func(yield func(*filter) bool) {
		if f := x.byText[string(topic)]; f == nil || !f.exact || yield(f) {
			x.inexact.Matching(topic)(yield)
		}
	}
}

// next chooses the member of a shared subscription that gets a message: in turn among those that
// are connected, and otherwise among those that are away.
func (f *filter) next() *Member {
	count := len(f.members)
	chosen := int(f.turn) % count
	for i := range count {
		if candidate := (int(f.turn) + i) % count; f.members[candidate].connected {
			chosen = candidate
			break
		}
	}
	f.turn = int32(chosen + 1)
	return f.members[chosen]
}
