package session_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	clientID = "dev"
	sideID   = "side"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func defaultSettings() session.Settings {
	return session.Settings{
		MaxMessages: 1000, MaxBytes: 1 << 20, MaxInflight: 16, Expiry: 24 * time.Hour, OfflineResume: time.Hour,
		ReconnectGrace: time.Minute, Host: newHost(), SubscribeWait: 10 * time.Second, MaxSubscriptions: 100, MaxDeadLetters: 100, Broker: upstream.DefaultLimits(),
	}
}

// describeBroker sets what the doctor would find out about a broker with these faults.
func describeBroker(limits *upstream.Limits, faults lenient.Faults) {
	limits.Versions = upstream.AllVersions
	for version, missing := range map[upstream.Versions]bool{
		upstream.MQTT31: faults.No31, upstream.MQTT311: faults.No311, upstream.MQTT5: faults.No5,
		upstream.BridgeLevel: faults.NoBridges || faults.IgnoreNoLocal,
	} {
		if missing {
			limits.Versions &^= version
		}
	}
	for feature, missing := range map[upstream.Features]bool{
		upstream.SubscriptionIDs: faults.IgnoreSubscriptionIDs, upstream.NoLocal: faults.IgnoreNoLocal, upstream.SharedSubscriptions: faults.DeadShares,
		upstream.RetainHandling: faults.IgnoreRetainHandling, upstream.RetainAsPublished: faults.IgnoreRetainAsPublished,
	} {
		if missing {
			limits.Lacks |= feature
		}
	}
	if faults.CopyPerSubscription {
		limits.CopyPerSubscription = upstream.AllVersions
	}
}

func arrivalFor(connect *packet.Connect) session.Arrival {
	return session.Arrival{
		Connect: connect, Hold: true, SideClientID: sideID, Judge: judge{string(connect.Username)},
		Client: rules.Client{ID: clientID, Username: string(connect.Username), Version: connect.Version},
	}
}

// judge decides by the words in a topic.
type judge struct{ user string }

func (judge) Publish(m rules.Message) session.Ruling {
	switch string(m.Topic) {
	case "denied":
		return session.Refuse
	case "forbidden":
		return session.Expel
	}
	return session.Permit
}

func (j judge) Subscribe(sub packet.Subscription, _ int) packet.Code {
	if user, private := bytes.CutPrefix(sub.Filter, []byte("of/")); string(sub.Filter) == "denied" || private && string(user) != j.user {
		return packet.NotAuthorized
	}
	return packet.Success
}

func (judge) ReadyToReceive(rules.Message) bool { return true }

func (judge) Receive(m rules.Message) bool { return !bytes.HasSuffix(m.Topic, []byte("denied")) }

// host has a window with room for so many more messages, and denies a topic that names another user.
type host struct{ room int }

func newHost() *host { return &host{room: math.MaxInt} }

func (h *host) Take(bool) bool {
	if h.room == 0 {
		return false
	}
	h.room--
	return true
}

func (*host) Withholds(rules.Client, rules.Message) bool { return false }

func (*host) MayPublish(owner rules.Client, m rules.Message) bool {
	user, private := bytes.CutPrefix(m.Topic, []byte("of/"))
	return !private || string(user) == owner.Username
}

// keyring stands in for a key file: each value is another key.
type keyring byte

func (k keyring) Seal(plain, context []byte) []byte {
	return slices.Concat([]byte{byte(k)}, context, plain)
}

func (k keyring) Open(sealed, context []byte) ([]byte, error) {
	if plain, ok := bytes.CutPrefix(sealed, k.Seal(nil, context)); ok {
		return plain, nil
	}
	return nil, errors.New("sealed under another key")
}

// disk keeps one client id's session.
type disk interface {
	commit(ready outbox.Ready)
	read(rows store.Range) []store.Entry
	// powerCut loses what was not synced, and returns the State table.
	powerCut() []store.Entry
}

func wholeTable(table store.Table) store.Range {
	return store.Range{Table: table, MaxEntries: 1 << 20, MaxBytes: 1 << 30}
}

type memoryDisk map[store.Table]map[uint64][]byte

func (d memoryDisk) commit(ready outbox.Ready) {
	for _, c := range ready.Changes {
		if d[c.Table] == nil {
			d[c.Table] = map[uint64][]byte{}
		}
		if c.Value == nil {
			delete(d[c.Table], c.Key)
		} else {
			d[c.Table][c.Key] = bytes.Clone(c.Value)
		}
	}
	if ready.Remove {
		maps.DeleteFunc(d, func(table store.Table, _ map[uint64][]byte) bool { return table != store.DeadLetters })
	}
}

func (d memoryDisk) read(rows store.Range) (entries []store.Entry) {
	size := 0
	for _, key := range slices.Sorted(maps.Keys(d[rows.Table])) {
		if key >= rows.From && len(entries) < rows.MaxEntries && size < rows.MaxBytes {
			entries = append(entries, store.Entry{Key: key, Value: bytes.Clone(d[rows.Table][key])})
			size += len(d[rows.Table][key])
		}
	}
	return entries
}

func (d memoryDisk) copyTo(target disk) {
	for table, rows := range d {
		for key, value := range rows {
			target.commit(outbox.Ready{Changes: []store.Change{{Table: table, Key: key, Value: value}}})
		}
	}
}

func (d memoryDisk) powerCut() []store.Entry { return d.read(wholeTable(store.State)) }

// tap watches one of the machine's connections with the validator.
type tap struct {
	conn    validate.Conn
	version packet.Version
	// ours is the side that the machine plays.
	ours validate.Direction
	// crossed says that an id may be in use twice: a timed resend can cross its
	// own answer, and some brokers reuse ids in flight.
	crossed bool
}

// topicAliases are those that a device has been given.
type topicAliases map[uint32]string

// resolve puts the topic back into p, and takes the alias out.
func (a topicAliases) resolve(p *packet.Publish) {
	if alias, has := p.Properties.Uint(packet.TopicAlias); has {
		if len(p.Topic) > 0 {
			a[alias] = string(p.Topic)
		}
		p.Topic, p.Properties = []byte(a[alias]), p.Properties.Without(packet.TopicAlias)
	}
}

func newTap(ours validate.Direction, v packet.Version) *tap { return &tap{ours: ours, version: v} }

// sent returns the machine's frames, and fails if one breaks the protocol.
func (t *tap) sent(data []byte) ([]*probe.Frame, error) {
	frames := split(data, t.version)
	var judged validate.Frame
	for _, f := range frames {
		t.conn.Next(t.ours, f.Raw, &judged)
		for _, v := range judged.Violations {
			if name := v.Check.Name(); name != "connect.bridge" && (!t.crossed || !strings.HasPrefix(name, "ack.")) {
				return nil, fmt.Errorf("the machine's %s breaks %s: %s", describe(f), v.Check, v.Detail)
			}
		}
	}
	return frames, nil
}

// received notes the other side's frame, and returns it as the machine is to get it.
func (t *tap) received(frame []byte) *validate.Frame {
	judged := new(validate.Frame)
	t.conn.Next(t.ours.Reverse(), frame, judged)
	return judged
}

// refusal returns the CONNACK that the server makes of a Refusal.
func (t *tap) refusal(r outbox.Refusal) []byte {
	return (&packet.Connack{Code: packet.ConnackCode(t.version, r.Code), Properties: r.Properties}).Append(nil, t.version)
}

func split(data []byte, v packet.Version) (frames []*probe.Frame) {
	var stream probe.Stream
	for stream.Feed(data); stream.Pending() > 0; {
		f := must(stream.Next(v))
		if f == nil {
			panic("a frame is cut off")
		}
		frames = append(frames, f)
	}
	return frames
}
