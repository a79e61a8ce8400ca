package session_test

import (
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// rig drives a machine for a transcript. Unless told otherwise it answers the
// link's pings and lets a waiting link proceed, and says nothing of either.
type rig struct {
	t        testing.TB
	machine  *session.Machine
	settings session.Settings
	host     *host
	key      keyring
	disk     disk
	now      time.Time

	taps                          map[outbox.ConnID]*tap
	candidate, device, dial, link outbox.ConnID
	// lastConnect is repeated by "resume", and lastRequest answered by "grant".
	lastConnect words
	lastRequest packet.Subscribe
	manual      words
	pings       []outbox.ConnID
	stamp       string
	said        []string
}

func newRig(t testing.TB, d disk) *rig {
	r := &rig{t: t, settings: defaultSettings(), host: newHost(), disk: d, now: epoch, taps: map[outbox.ConnID]*tap{}}
	r.settings.Host = r.host
	return r
}

// play runs commands that are joined by "; " as one batch of events, and returns what came of them.
func (r *rig) play(text string) []string {
	r.said = nil
	defer func() {
		if cause := recover(); cause != nil {
			r.t.Fatalf("%q: panic: %v\n%s", text, cause, debug.Stack())
		}
	}()
	for _, command := range strings.Split(text, "; ") {
		r.run(strings.Fields(command))
	}
	r.settle()
	return r.said
}

func (r *rig) say(format string, args ...any) {
	if r.stamp != "" {
		r.said, r.stamp = append(r.said, r.stamp), ""
	}
	r.said = append(r.said, "    "+fmt.Sprintf(format, args...))
}

func (r *rig) settle() {
	for r.machine != nil {
		if !r.manual.has("proceed") {
			r.machine.Proceed()
		}
		r.machine.Advance(r.now)
		if r.machine.Work() == outbox.NoWork && (r.machine.LinkState() != link.Waiting || r.manual.has("proceed")) {
			return
		}
		work, ready := r.machine.Work(), r.machine.Ready()
		if work == outbox.SendOnly {
			ready.Changes = nil
		}
		r.carryOut(ready)
		for _, conn := range r.pings {
			r.feed(conn, words{"PINGRESP"})
		}
		r.pings = nil
	}
}

func (r *rig) carryOut(ready outbox.Ready) {
	r.disk.commit(ready)
	tables := map[store.Table]string{store.ToDevice: "to_device", store.ToBroker: "to_broker", store.DeadLetters: "dead_letter"}
	var changes line
	for _, c := range ready.Changes {
		changes.flag(fmt.Sprintf("+%s:%d", tables[c.Table], c.Key), c.Table != store.State && c.Value != nil)
		changes.flag(fmt.Sprintf("-%s:%d", tables[c.Table], c.Key), c.Table != store.State && c.Value == nil)
	}
	if changes.flag("-session", ready.Remove); len(changes) > 0 {
		r.say("store %s", strings.Join(changes, " "))
	}
	for _, action := range ready.Actions {
		r.act(action)
	}
	for _, n := range ready.Notices {
		l := line{n.Name}
		l.flag(fmt.Sprintf("x%d", n.Count), n.Count > 1)
		l.code(n.Code)
		r.say("audit %s", strings.Join(l, " "))
	}
	var counts line
	counts.number("echoes", int(ready.Counts.Echoes))
	counts.number("copies", int(ready.Counts.Copies))
	for _, name := range slices.Sorted(maps.Keys(propertyNames)) {
		counts.number("dropped."+name, int(ready.Counts.DroppedProperties[propertyNames[name]]))
	}
	if len(counts) > 0 {
		r.say("count %s", strings.Join(counts, " "))
	}
	if ready.Remove {
		r.machine = nil
	}
}

func (r *rig) name(conn outbox.ConnID) string {
	switch conn {
	case r.device:
		return "device"
	case r.candidate:
		return "candidate"
	case r.link:
		return "link"
	}
	return "dial"
}

func (r *rig) act(action outbox.Action) {
	switch a := action.(type) {
	case outbox.Send:
		r.send(a.Conn, a.Frames)
	case outbox.Close:
		r.say("close %s", r.name(a.Conn))
	case outbox.Dial:
		if r.manual.has("dials") {
			r.say("dial: extra %t, for a client %t", a.Extra, a.ForClient)
		}
		if r.manual.has("levels") {
			r.say("dial: %v, as a bridge %t", a.Connect.Version, a.Connect.Bridge)
		}
		r.dial, r.taps[a.Conn] = a.Conn, newTap(validate.FromClient, a.Connect.Version)
		r.send(a.Conn, a.Connect.Append(nil))
	case outbox.Accept:
		r.device = a.Conn
	case outbox.Relay:
		r.say("relay candidate")
	case outbox.Refusal:
		r.send(a.Conn, r.taps[a.Conn].refusal(a))
		if a.Cause != nil {
			r.say("audit %s", a.Cause.Name)
		}
	case outbox.Load:
		r.machine.Loaded(a.Rows.Table, r.disk.read(a.Rows))
	}
}

func (r *rig) send(conn outbox.ConnID, data []byte) {
	frames, err := r.taps[conn].sent(data)
	if err != nil {
		r.t.Error(err)
	}
	for _, f := range frames {
		switch f.Type {
		case packet.PINGREQ:
			r.link = conn // a link starts with a ping
			if !r.manual.has("pings") {
				r.pings = append(r.pings, conn)
				continue
			}
		case packet.SUBSCRIBE:
			r.lastRequest = f.Subscribe
		}
		r.say("%s <- %s", r.name(conn), describe(f))
	}
}

func (r *rig) feed(conn outbox.ConnID, w words) {
	if r.taps[conn] == nil {
		r.t.Fatalf("there is no connection for %v", w)
	}
	frame := w.frame(r.taps[conn].version)
	judged := r.taps[conn].received(frame)
	if judged.Verdict != validate.Forward {
		r.t.Errorf("the validator would not pass %v", w)
	}
	if r.machine == nil {
		return
	}
	if !r.machine.Wants(conn) && w[0] != "PINGRESP" {
		r.say("not read")
		return
	}
	r.machine.Receive(r.now, conn, judged)
	// The driver reuses its buffer.
	copy(frame, slices.Repeat([]byte{0xff}, len(frame)))
}

// wait lets time pass, and marks what happens with the time since the wait began.
func (r *rig) wait(d time.Duration) {
	r.settle()
	start, end := r.now, r.now.Add(d)
	for rounds := 0; r.machine != nil; rounds++ {
		next := r.machine.Deadline()
		if next.IsZero() || next.After(end) {
			break
		}
		if next.After(r.now) {
			r.now, rounds = next, 0
		} else if rounds > 3 {
			r.t.Fatal("the deadline stays in the past")
		}
		r.stamp = fmt.Sprintf("  after %v:", r.now.Sub(start).Round(100*time.Millisecond))
		r.settle()
	}
	r.now, r.stamp = end, ""
}
