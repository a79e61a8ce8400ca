package session_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// flood drives a rig's machine with more messages than a transcript could show.
type flood struct {
	*rig
	// ids are those of the PUBLISH that the machine has sent and that have not been looked at.
	ids  []packet.ID
	peak int
}

func newFlood(t *testing.T, commands ...string) *flood {
	f := &flood{rig: newRig(t, memoryDisk{})}
	for _, command := range commands {
		f.play(command)
	}
	return f
}

func publishFrame(payloadSize int) *validate.Frame {
	return &validate.Frame{
		Header: packet.Header{Type: packet.PUBLISH}, Topic: []byte("t/a"),
		Publish: packet.Publish{QoS: 1, ID: 1, Payload: make([]byte, payloadSize)},
	}
}

func (f *flood) publish(from outbox.ConnID, n int) {
	frame := publishFrame(1)
	for range n {
		f.machine.Receive(f.now, from, frame)
	}
	f.drive()
}

func (f *flood) acknowledge(from outbox.ConnID, ids []packet.ID) {
	for _, id := range ids {
		f.machine.Receive(f.now, from, &validate.Frame{Header: packet.Header{Type: packet.PUBACK}, Ack: packet.Ack{Type: packet.PUBACK, ID: id}})
	}
	f.drive()
}

func (f *flood) drive() {
	for f.machine.Advance(f.now); f.machine.Work() != outbox.NoWork; f.machine.Advance(f.now) {
		f.peak = max(f.peak, f.machine.InMemory())
		ready := f.machine.Ready()
		f.disk.commit(ready)
		for _, action := range ready.Actions {
			switch a := action.(type) {
			case outbox.Load:
				f.machine.Loaded(a.Rows.Table, f.disk.read(a.Rows))
			case outbox.Send:
				f.collect(a.Frames)
			}
		}
	}
}

func (f *flood) collect(frames []byte) {
	var p packet.Publish
	for len(frames) > 0 {
		header := must(packet.ParseHeader(frames))
		if header.Type == packet.PUBLISH && p.Parse(frames[:header.Total()], packet.V311) == nil {
			f.ids = append(f.ids, p.ID)
		}
		frames = frames[header.Total():]
	}
}

func (f *flood) takeIDs() (ids []packet.ID) {
	ids, f.ids = f.ids, nil
	return ids
}

// MQTT-2.3.1-1, MQTT-2.3.1-4: neither 0 nor an id in flight, on either side.
func TestIDsWrapAroundThoseInFlight(t *testing.T) {
	t.Parallel()
	for _, ends := range [][2]string{{"link", "device"}, {"device", "link"}} {
		f := newFlood(t, "set max_inflight=100 broker.max_inflight=100", "online")
		from, to := f.conn(ends[0]), f.conn(ends[1])
		f.publish(from, 3)
		first := f.takeIDs()
		f.acknowledge(to, first[1:2])
		stuck := map[packet.ID]bool{0: true, first[0]: true, first[2]: true}
		if ends[1] == "link" {
			f.play("device SUBSCRIBE unanswered id=2")
			stuck[f.lastRequest.ID] = true
		}
		seen := map[packet.ID]bool{}
		for sent := 0; sent < math.MaxUint16; sent += 90 {
			f.publish(from, 90)
			ids := f.takeIDs()
			for _, id := range ids {
				if seen[id] = true; stuck[id] {
					t.Fatalf("toward the %s, id %d is used while in flight", ends[1], id)
				}
			}
			f.acknowledge(to, ids)
		}
		if want := math.MaxUint16 + 1 - len(stuck); len(seen) != want {
			t.Errorf("toward the %s, %d ids were used, want %d", ends[1], len(seen), want)
		}
	}
}

func TestMemoryFollowsTheWindowAndNotTheQueue(t *testing.T) {
	t.Parallel()
	const backlog = 3000
	f := newFlood(t, fmt.Sprint("set max_messages=", backlog), "online", "cut device")
	f.publish(f.link, backlog)
	if f.peak != 0 {
		t.Errorf("%d messages are in memory while the device is away", f.peak)
	}
	f.publish(f.link, 100) // overflow reads only what it drops
	got := strings.Count(strings.Join(f.play("resume"), "\n"), "PUBLISH")
	for id := range got {
		f.ids = append(f.ids, packet.ID(id+1))
	}
	for len(f.ids) > 0 {
		f.acknowledge(f.device, f.takeIDs())
		got += len(f.ids)
	}
	if left := len(f.disk.read(wholeTable(store.ToDevice))); got != backlog || left != 0 || f.peak > 200 {
		t.Errorf("%d of %d messages arrived and %d are left, with up to %d in memory", got, backlog, left, f.peak)
	}
}

func TestASessionStopsReadingWhileTheStoreLags(t *testing.T) {
	t.Parallel()
	f := newFlood(t, "online")
	frame := publishFrame(100_000)
	for taken := 0; f.machine.Wants(f.link); taken++ {
		if taken > 20 {
			t.Fatal("it has taken 2 MB with no commit, and wants more")
		}
		f.machine.Receive(f.now, f.link, frame)
	}
	if f.drive(); !f.machine.Wants(f.link) {
		t.Error("it does not read on after the commit")
	}
}

func TestAFloodedQueueIsNeverMoreThanAWindowOver(t *testing.T) {
	t.Parallel()
	const limit, window = 1000, 16
	f := newFlood(t, fmt.Sprintf("set max_messages=%d max_inflight=%d", limit, window), "online", "cut device")
	frame, most := publishFrame(1), 0
	for taken := 0; taken < 10*limit; f.drive() {
		if !f.machine.Wants(f.link) {
			t.Fatalf("it stays stuck after %d messages", taken)
		}
		for ; f.machine.Wants(f.link); taken++ {
			f.machine.Receive(f.now, f.link, frame)
			most = max(most, f.machine.Summary().ToDevice.Messages)
		}
	}
	if left := f.machine.Summary().ToDevice.Messages; most != limit+window || left != limit {
		t.Errorf("up to %d messages were queued, and %d are left", most, left)
	}
}

func TestAFrugalSessionKeepsNothingForADeviceThatDoesNotAcknowledge(t *testing.T) {
	t.Parallel()
	const backlog, size = 40, 20 << 10
	f := newFlood(t, "online")
	for range backlog {
		f.machine.Receive(f.now, f.link, publishFrame(size))
		f.drive()
	}
	if kept := f.machine.Memory(); kept < size || kept > 16*size {
		t.Errorf("with a full window, %d bytes are in memory", kept)
	}
	f.machine.SetFrugal(true)
	if f.drive(); f.machine.Memory() != 0 {
		t.Errorf("%d bytes stay in memory", f.machine.Memory())
	}
	got := 0
	for len(f.ids) > 0 {
		got += len(f.ids)
		f.acknowledge(f.device, f.takeIDs())
	}
	if got != backlog {
		t.Errorf("%d of %d messages arrived", got, backlog)
	}
}
