package outbox

import (
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	// maxUncommitted is how many bytes a machine takes in before it waits for the store.
	maxUncommitted = 1 << 20
	// frugalBytes takes the place of each limit on a machine's memory while the node is short of it.
	frugalBytes = 8 << 10
)

// Outbox collects the next Ready. The zero value is ready to use.
type Outbox struct {
	ready    Ready
	size     int // of all that was stored or charged
	lastConn ConnID
	// Frugal says that the node is short of memory.
	Frugal bool
}

// Allowance returns how many bytes may be kept in memory where the limit is usual otherwise.
func (o *Outbox) Allowance(usual int) int {
	if o.Frugal {
		return frugalBytes
	}
	return usual
}

// MayKeep reports whether a message from the broker may go on to the device straight from memory.
// If not, it goes by way of the store, so that slow devices cannot use up the links' memory.
func (o *Outbox) MayKeep(size int) bool { return !o.Frugal || size <= frugalBytes }

// Size returns the bytes that wait for the next Ready.
func (o *Outbox) Size() int { return o.size }

// Put stores a row. A nil value deletes it.
func (o *Outbox) Put(table store.Table, key uint64, value []byte) {
	const overhead = 48
	o.size += len(value) + overhead
	o.ready.Changes = append(o.ready.Changes, store.Change{Table: table, Key: key, Value: value})
}

// Delete removes a row.
func (o *Outbox) Delete(table store.Table, key uint64) { o.Put(table, key, nil) }

// RemoveSession deletes all rows but the dead letters.
func (o *Outbox) RemoveSession() { o.ready.Remove = true }

// Do asks for an action.
func (o *Outbox) Do(a Action) { o.ready.Actions = append(o.ready.Actions, a) }

// Counts returns those of the next Ready, to be added to.
func (o *Outbox) Counts() *Counts { return &o.ready.Counts }

// Charge counts bytes that a peer has caused to be sent, which no window limits.
func (o *Outbox) Charge(bytes int) { o.size += bytes }

// Full reports whether no more frames may be taken in until the next Ready.
func (o *Outbox) Full() bool { return o.size >= o.Allowance(maxUncommitted) }

// NextConn returns an id for a new connection.
func (o *Outbox) NextConn() ConnID {
	o.lastConn++
	return o.lastConn
}

// Note gives notice of a cause.
func (o *Outbox) Note(cause *notice.Cause) { o.NoteTopic(cause, nil) }

// NoteTopic gives notice of what happened to one message or filter.
func (o *Outbox) NoteTopic(cause *notice.Cause, topic []byte) {
	o.NoteMany(cause, topic, 1, packet.Success)
}

// maxNoticesWithTopics bounds a Ready's notices. Further ones name no topic.
const maxNoticesWithTopics = 16

// NoteMany counts n occurrences of a cause. A Ready has one notice for each cause, code and topic.
func (o *Outbox) NoteMany(cause *notice.Cause, topic []byte, n uint64, code packet.Code) {
	notices := o.ready.Notices
	for i := range notices {
		if i == maxNoticesWithTopics-1 {
			topic = nil
		}
		if notices[i].Cause == cause && notices[i].Code == code && notices[i].Topic == string(topic) {
			notices[i].Count += n
			return
		}
	}
	o.ready.Notices = append(o.ready.Notices, notice.Notice{Cause: cause, Topic: string(topic), Count: n, Code: code})
}

// Work returns what the next Ready would hold, given whether rows and frames have yet to be added.
func (o *Outbox) Work(moreRows, moreFrames bool) Work {
	r := &o.ready
	stores := moreRows || len(r.Changes) > 0 || r.Remove
	sends := moreFrames || len(r.Actions) > 0 || len(r.Notices) > 0 || r.Counts.Any() || r.Remove || o.Full()
	switch {
	case stores && sends:
		return StoreAndSend
	case stores:
		return StoreOnly
	case sends:
		return SendOnly
	}
	return NoWork
}

// Take hands over all that was asked for since the last call.
func (o *Outbox) Take() Ready {
	ready := o.ready
	o.ready, o.size = Ready{}, 0
	return ready
}
