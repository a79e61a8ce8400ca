package session_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

var failedDials = map[string]protocol.Answer{
	"unreachable": protocol.Unreachable, "hangup": protocol.HungUp, "silence": protocol.Silent, "not_asked": protocol.NotAsked,
	"wrong_version": protocol.WrongVersion,
}

// run carries out one command of a transcript.
func (r *rig) run(w words) {
	switch args := w[1:]; w[0] {
	case "set":
		r.set(args)
	case "manual": // "pings", "proceed", "dials", "levels"
		r.manual = args
	case "wait":
		r.wait(must(time.ParseDuration(args[0])))
	case "connect":
		r.connect(args)
	case "online": // a new session with a link, subscribed to t/#; not shown
		for _, text := range []string{"connect " + strings.Join(args, " "), "accept", "device SUBSCRIBE t/# qos=2 id=1", "grant", "wait 6s"} {
			r.play(text)
		}
		r.said = nil
	case "resume": // the last CONNECT again, and the broker accepts whatever is dialled for it
		r.connect(slices.Concat(r.lastConnect, args))
		r.settle()
		r.accept(nil)
	case "relink": // the link's next dial is accepted, and its filters granted
		r.relink(args)
	case "accept", "refuse": // the broker's CONNACK
		r.accept(args)
	case "unreachable", "hangup", "silence", "not_asked", "wrong_version":
		r.dial = 0
		r.machine.DialFailed(r.now, failedDials[w[0]])
	case "grant":
		r.grant()
	case "device":
		r.feed(r.device, args)
	case "broker":
		r.feed(r.link, args)
	case "cut":
		r.machine.Closed(r.now, r.conn(args[0]))
	case "congest", "relieve":
		r.machine.Congested(r.conn(args[0]), w[0] == "congest")
	case "store": // "full", "free"
		r.machine.SetStoreFull(args.has("full"))
	case "crash":
		r.crash(args)
	case "damage", "delete": // a row of a queue
		change := store.Change{Table: map[string]store.Table{"to_device": store.ToDevice, "to_broker": store.ToBroker}[args[0]], Key: uint64(number(args[1]))}
		if w[0] == "damage" {
			change.Value = []byte{0xff}
		}
		r.disk.commit(outbox.Ready{Changes: []store.Change{change}})
	case "restore": // rows in testdata, by table and key
		r.restore(args[0])
	case "show":
		r.show()
	default:
		r.operate(w[0], args)
	}
}

func (r *rig) operate(command string, args words) {
	switch command {
	case "proceed":
		r.machine.Proceed()
	case "broker_is_back":
		r.machine.BrokerIsBack()
	case "heard": // part of a frame
		r.machine.Heard(r.device, r.now)
	case "discard": // a PUBLISH that the validator has dropped
		conn := r.conn(args[0])
		r.taps[conn].received(args[1:].frame(r.taps[conn].version))
		r.machine.Discard(r.now, conn, packet.QoS(args.number("qos")), packet.ID(args.number("id")))
	case "abort":
		r.machine.Abort(r.now, r.conn(args[0]), packet.MalformedPacket, "a violation")
	case "drop_will":
		if will, ok := r.machine.Will(); ok {
			r.say("dropping %s %s", will.Topic, will.Payload)
			r.machine.DropWill()
		}
	case "stop":
		r.machine.Stop(r.now)
	case "hand_over":
		r.machine.HandOver(r.now)
	case "shed":
		r.say("shed: %t", r.machine.Shed())
	case "unshed":
		r.machine.Restore()
	case "upstream_was_lost":
		r.machine.UpstreamWasLost()
	case "reconnect": // if it is due
		r.machine.Reconnect(r.now)
	case "window": // room for so many more messages
		r.host.room = number(args[0])
	case "move":
		r.machine.Move(r.now, session.Upstream{Name: args[0]})
	case "relocate":
		r.machine.Relocate(r.link)
	case "release":
		_ = r.machine.Release() // it fails only on a shared link
	case "purge":
		r.machine.Purge(r.now)
	case "revoke":
		r.machine.Revoke(r.now, "it is blocked")
	case "reassign":
		r.machine.Reassign(r.now, args[0], "")
	case "retry": // the first dead letter
		letter := must(session.DecodeDeadLetter(r.disk.read(wholeTable(store.DeadLetters))[0].Value))
		if err := r.machine.Retry(r.now, letter); err != nil {
			r.say("%v", err)
		}
	case "before_claim":
		switch refusal, logins := r.machine.CheckBeforeClaim(r.arrivalFor(args)); {
		case refusal != nil:
			r.say("refused: %s", refusal.Cause.Name)
		case logins != nil:
			connect := cmp.Or(logins.Screening, logins.Trial).Connect
			r.say("first try %s", describe(split(connect.Append(nil), connect.Version)[0]))
		default:
			r.say("may ask")
		}
	default:
		r.t.Fatalf("unknown command %q", command)
	}
}

func (r *rig) conn(name string) outbox.ConnID {
	return map[string]outbox.ConnID{"device": r.device, "link": r.link, "candidate": r.candidate}[name]
}

func (r *rig) arrivalFor(args words) session.Arrival {
	args = slices.Concat(words{"user=ann", "password=secret", "session_expiry=3600"}, args)
	c := arrivalFor(args.connect(clientID))
	c.Hold, c.AssignedID = !args.has("unheld"), args.has("assigned")
	if subject, ok := args.text("cert"); ok {
		c.Client.Cert = &rules.Certificate{Subject: subject}
	}
	if sans, ok := args.text("sans"); ok {
		c.Client.Cert = &rules.Certificate{SANs: strings.Split(sans, ",")}
	}
	if former, ok := args.text("was"); ok {
		c.FormerUsername = &former
	}
	if name, ok := args.text("upstream"); ok {
		c.Client.Upstream = name
	}
	return c
}

func (r *rig) connect(args words) {
	if r.machine == nil {
		r.machine = session.New(clientID, r.settings, r.key, 1)
	}
	c := r.arrivalFor(args)
	conn, ok := r.machine.Arrive(r.now, c)
	if !ok {
		r.say("must wait")
		return
	}
	r.candidate, r.lastConnect, r.taps[conn] = conn, args, newTap(validate.FromBroker, c.Connect.Version)
	onWire := *c.Connect
	if c.AssignedID {
		onWire.ClientID = nil
	}
	r.taps[conn].received(onWire.Append(nil))
}

func (r *rig) accept(args words) {
	if r.dial == 0 {
		r.t.Fatalf("nothing is being dialled, after %q", r.said)
	}
	connack := packet.Connack{SessionPresent: args.has("present"), Code: packet.Code(args.number("code")), Properties: args.properties("")}
	r.taps[r.dial].received(connack.Append(nil, r.taps[r.dial].version))
	r.dial = 0
	r.machine.Connected(r.now, &connack)
}

func (r *rig) grant() {
	var codes []string
	for _, sub := range r.lastRequest.Subscriptions {
		codes = append(codes, fmt.Sprint(uint8(sub.QoS)))
	}
	r.feed(r.link, words{"SUBACK", fmt.Sprint("id=", uint16(r.lastRequest.ID)), "codes=" + strings.Join(codes, ",")})
	r.lastRequest = packet.Subscribe{}
}

func (r *rig) relink(args words) {
	r.settle()
	shown := len(r.said)
	for i := 0; r.dial == 0 && i < 100; i++ {
		r.wait(100 * time.Millisecond)
	}
	r.said, r.lastRequest = r.said[:shown], packet.Subscribe{}
	r.accept(args)
	for r.settle(); r.lastRequest.ID != 0; r.settle() {
		r.grant()
	}
}

// crash loses the machine with all that it has not committed.
func (r *rig) crash(args words) {
	if args.has("lose_key") {
		r.key++
	}
	r.candidate, r.device, r.dial, r.link = 0, 0, 0, 0
	r.machine = must(session.Decode(clientID, r.disk.powerCut(), r.key, 1))
	r.machine.Configure(r.settings)
	r.machine.Restart(r.now)
}

func (r *rig) restore(file string) {
	var rows memoryDisk
	if err := json.Unmarshal(must(os.ReadFile("testdata/"+file)), &rows); err != nil {
		r.t.Fatal(err)
	}
	rows.copyTo(r.disk)
	r.crash(nil)
}

func (r *rig) show() {
	r.settle()
	var l line
	if r.machine != nil {
		sum := r.machine.Summary()
		l = line{"link=" + [...]string{"off", "down", "restoring", "waiting", "up"}[sum.Link]}
		l.flag("paused="+sum.Paused, sum.Paused != "")
		l.flag("away", !sum.Away.IsZero())
		l.flag("ended", !sum.Ended.IsZero())
		l.flag("stopped", r.machine.Stopped())
		l.flag("will", sum.HasWill)
		for _, f := range r.machine.Filters() {
			l = append(l, f.Filter)
		}
		l.number("to_device", sum.ToDevice.Messages)
		l.number("to_broker", sum.ToBroker.Messages)
	}
	l.flag("no session", r.machine == nil)
	for _, row := range r.disk.read(wholeTable(store.DeadLetters)) {
		letter := must(session.DecodeDeadLetter(row.Value))
		l = append(l, "| "+letter.Cause)
		l.text(letter.Message.Payload)
		l.code(letter.Code)
	}
	r.say("%s", strings.Join(l, " "))
}

func (r *rig) set(args words) {
	s, b := &r.settings, &r.settings.Broker
	numbers := map[string]*int{
		"max_messages": &s.MaxMessages, "max_inflight": &s.MaxInflight, "max_subscriptions": &s.MaxSubscriptions, "max_dead_letters": &s.MaxDeadLetters,
		"broker.max_inflight": &b.MaxInflight, "broker.max_packet_size": &b.MaxPacketSize, "broker.max_filters": &b.MaxFilters,
	}
	durations := map[string]*time.Duration{
		"max_age": &s.MaxAge, "resend_after": &s.ResendAfter, "expiry": &s.Expiry, "offline_resume": &s.OfflineResume, "will_grace": &s.WillGrace,
		"broker.max_keep_alive": &b.MaxKeepAlive,
	}
	flags := map[string]*bool{
		"no_upstream": &s.NoUpstream, "drop_newest": &s.DropNewest, "replace_owner": &s.ReplaceOwner, "no_longer_held": &s.NoLongerHeld,
		"broker.qos2_at_publish": &b.QoS2AtPublish, "broker.reuse_qos2_ids": &b.ReuseQoS2IDs,
		"broker.keeps_state": &b.KeepsState, "broker.skip_screening": &b.SkipScreening,
	}
	versions := map[string]*upstream.Versions{"broker.versions": &b.Versions, "broker.copy_per_subscription": &b.CopyPerSubscription}
	features := map[string]*upstream.Features{"broker.lacks": &b.Lacks, "broker.grant_anyway": &b.GrantAnyway}
	for _, arg := range args {
		switch key, value, _ := strings.Cut(arg, "="); {
		case numbers[key] != nil:
			*numbers[key] = number(value)
		case durations[key] != nil:
			*durations[key] = must(time.ParseDuration(value))
		case flags[key] != nil:
			*flags[key] = true
		case versions[key] != nil:
			*versions[key] = upstream.VersionsNamed(strings.Split(value, ",")...)
		case features[key] != nil:
			*features[key] = upstream.FeaturesNamed(strings.Split(value, ",")...)
		case key == "after_outage":
			s.AfterOutage = map[string]session.AfterOutage{"auto": session.ReconnectIfAnnounced, "reconnect": session.ReconnectAll}[value]
		case key == "max_bytes":
			s.MaxBytes = int64(number(value))
		case key == "broker.max_qos":
			b.MaxQoS = packet.QoS(number(value))
		default:
			r.t.Fatalf("unknown setting %q", key)
		}
	}
	if r.machine != nil {
		r.machine.Configure(r.settings)
	}
}
