package session_test

import (
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/echo"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// The promises:
//
//  1. A message is on disk from before it is acknowledged until its receiver has it.
//  2. The link is up and subscribed without the device.
//  3. A returning device gets its session, then resends, then the backlog, with the right ids and DUP.
//  4. QoS 2 is exactly once toward the device, and toward the broker while the link stays up.
//  5. Nothing is dropped silently.
//  6. A backlog goes only to the client that the broker accepts as its owner.

// audit is what one Ready has admitted to.
type audit struct {
	drops uint64
}

func (a *audit) excuses(m *message) bool {
	if a.drops == 0 {
		return false
	}
	a.drops--
	m.excused = true
	return true
}

// account commits a Ready, and checks it as if all that it sends were to arrive.
func (w *world) account(ready *outbox.Ready) {
	admitted := w.accountNotices(ready.Notices)
	admitted.drops += ready.Counts.Echoes
	w.notices["echo withheld"] = w.notices["echo withheld"] || ready.Counts.Echoes > 0
	w.notices["copy withheld"] = w.notices["copy withheld"] || ready.Counts.Copies > 0
	for _, c := range ready.Changes {
		w.accountChange(c, admitted)
		w.disk.commit(outbox.Ready{Changes: []store.Change{c}})
	}
	for _, action := range ready.Actions {
		switch a := action.(type) {
		case outbox.Relay:
			w.accountStranger(w.conns[a.Conn])
		case outbox.Accept:
			w.accountStranger(w.conns[a.Conn])
		case outbox.Send:
			p := w.conns[a.Conn]
			for _, f := range split(a.Frames, p.connect.Version) {
				w.accountFrame(p, f, admitted)
			}
		}
	}
	w.unclaimed.drops += admitted.drops
	if ready.Remove {
		w.log("store: the session is removed")
		if len(w.disk[store.ToBroker])+len(w.disk[store.ToDevice]) > 0 {
			w.fail("promise 5: the session is removed with messages in it")
		}
		w.disk.commit(outbox.Ready{Remove: true})
		w.sendings = newLedger().sendings
	}
}

func (w *world) accountNotices(notices []notice.Notice) *audit {
	admitted := new(audit)
	for _, n := range notices {
		w.log("audit %s x%d", n.Name, n.Count)
		w.notices[n.Name] = true
		switch {
		case n.Name == "message.unreadable":
			w.fail("promise 1: the machine misses a row")
		case n.Name == "session.expiry", n.Name == "session.released":
			w.endedAt = w.step
		case n.Name == "session.offline_resume":
			w.resumedOfflineAt = w.step
		case (n.Kind == notice.Dropped || n.Kind == notice.Expired) && !strings.HasPrefix(n.Name, "qos0.") && n.Name != "store.full":
			admitted.drops += n.Count
		}
	}
	return admitted
}

func (w *world) accountChange(c store.Change, admitted *audit) {
	dir := map[store.Table]direction{store.ToBroker: up, store.ToDevice: down}[c.Table]
	switch {
	case c.Table == store.State:
	case c.Table == store.DeadLetters:
		if c.Value != nil {
			w.messageOf(must(session.DecodeDeadLetter(c.Value)).Message.Payload, up).excused = true
		}
	case c.Value != nil:
		w.accountStored(must(queue.DecodeMessage(c.Value)), dir)
	default:
		row := must(queue.DecodeMessage(w.disk[c.Table][c.Key]))
		m := w.messageOf(row.Payload, dir)
		w.log("store: delete %v", m)
		m.settled = true
		// One that is too large for the device is audited first, and deleted once its id is released.
		m.excused = m.excused || m.direction == down && len(m.payload) > 200 && w.notices["message.too_large"]
		if row.QoS == 0 || m.answeredAt > 0 || m.excused {
			return
		}
		// Toward the broker only its own expiry may drop a message.
		if m.direction == up && m.life == 0 || !admitted.excuses(m) {
			w.fail("promises 1 and 5: %v is deleted, though neither delivered nor audited", m)
		}
	}
}

func (w *world) accountStored(row *queue.Message, dir direction) {
	m := w.messageOf(row.Payload, dir)
	w.log("store: put %v", m)
	if m.stored++; m.stored == 1 {
		w.ranks++
		m.rank = w.ranks
		return
	}
	switch {
	case m.isWill:
		w.fail("the will %v is published twice", m)
	case row.QoS < 2, m.echoOf != nil && m.stored <= m.echoOf.arrived:
	case m.direction == up && w.endedAt < m.takenOn[0].openedAt:
		w.fail("promise 4: the device's %v is taken twice", m)
	case m.direction == down && len(m.takenOn) == 1 && !w.broker.CopyPerSubscription && w.broker.WrapIDsAt != 3:
		w.fail("promise 4: the broker's %v is taken twice on one link", m)
	}
}

func (w *world) accountFrame(p *pipe, f *probe.Frame, admitted *audit) {
	switch f.Type {
	case packet.CONNACK:
		w.accountAdmission(p, f.Connack.SessionPresent)
	case packet.PUBLISH:
		w.accountPublish(p, &f.Publish)
	case packet.PUBREL:
		if s := w.sendings[p.direction()][f.Ack.ID]; s != nil {
			s.on = p
		}
	case packet.PUBACK, packet.PUBREC:
		if len(p.unanswered) == 0 || p.unanswered[0].id != f.Ack.ID {
			w.fail("%s to %v is out of turn", describe(f), p)
		}
		m := p.unanswered[0].message
		p.unanswered = p.unanswered[1:]
		if m.topic == "denied" {
			return
		}
		m.acknowledged = true
		if m.stored == 0 && !m.excused && (m.direction == up || (len(m.takenOn) == 1 || !w.unclaimed.excuses(m)) && !admitted.excuses(m)) {
			w.fail("promise 1: %v is acknowledged, and not on disk", m)
		}
	}
}

func (w *world) accountAdmission(p *pipe, sessionPresent bool) {
	c := p.connect
	if vouched := w.vouchedAt[credentials(c)]; !p.verified && (vouched == 0 || vouched < p.openedAt && w.resumedOfflineAt < p.openedAt) {
		w.fail("promise 6: %v is admitted without the broker's word", p)
	}
	lives := w.livesSince > w.endedAt
	switch {
	case string(c.Username) != "ann":
		if sessionPresent {
			w.fail("promise 6: %v resumes another's session", p)
		}
	case sessionPresent && c.CleanStart, lives && !c.CleanStart && !sessionPresent && c.Version != packet.V31:
		w.fail("promise 3: %v gets Session Present %v", p, sessionPresent)
	default:
		w.livesSince = p.openedAt
	}
	if p.will != nil {
		p.will.armed = true
	}
	w.lostAt[down] = max(w.lostAt[down], p.openedAt)
}

// accountStranger follows each client that is let in, even if its CONNACK is never sent.
func (w *world) accountStranger(p *pipe) {
	if string(p.connect.Username) == "ann" {
		return
	}
	if lives := w.livesSince > w.endedAt; lives && !w.settings.ReplaceOwner {
		w.fail("promise 6: %v is admitted to another's session", p)
	}
	w.endedAt = w.step
}

func (w *world) accountPublish(p *pipe, publish *packet.Publish) {
	dir := p.direction()
	m := w.messageOf(publish.Payload, dir)
	p.aliases.resolve(publish)
	if m.echoOf != nil {
		w.accountEcho(m)
	}
	if m.direction != dir || m.topic != string(publish.Topic) || m.topic == "denied" {
		w.fail("%v is sent to %v on %q", m, p, publish.Topic)
	}
	user := string(p.connect.Username)
	if user != "ann" && !slices.ContainsFunc(m.takenOn, func(from *pipe) bool { return string(from.connect.Username) == user }) {
		w.fail("promise 6: %v crosses a connection of %s", m, user)
	}
	if len(m.sentOn) == 0 && m.stored == 1 && !publish.Retain {
		if m.rank < w.lastSent[dir] {
			w.fail("promise 3: %v is sent behind a later one", m)
		}
		w.lastSent[dir] = m.rank
	}
	m.sentOn = appendNew(m.sentOn, p)
	if publish.QoS > 0 {
		w.accountID(p, publish, m)
	}
}

// accountEcho fails if the device gets its own message under No Local, and nothing has come in between.
func (w *world) accountEcho(m *message) {
	own := m.echoOf
	oneLink := len(own.sentOn) == 1 && len(m.takenOn) == 1 && own.sentOn[0] == m.takenOn[0] && own.sentOn[0].openedAt < own.bornAt
	if own.noLocal && oneLink && own.stored <= 1 && w.device.askedAt < own.bornAt && w.now.Sub(own.born) < echo.Patience && w.broker.ResendAfter == 0 {
		w.fail("MQTT-3.8.3-3: the device gets its own %v", own)
	}
}

func (w *world) accountID(p *pipe, publish *packet.Publish, m *message) {
	sendings := w.sendings[p.direction()]
	switch earlier := sendings[publish.ID]; {
	case earlier != nil && earlier.message != m:
		w.fail("promise 3: %v gets id %d, which %v has", m, publish.ID, earlier.message)
	case earlier != nil && !publish.Dup:
		w.fail("promise 3: %v is sent again without DUP", m)
	case earlier != nil && earlier.on == p && p.connect.Version == packet.V5:
		w.fail("MQTT-4.4.0-1: %v is sent again on a live connection", m)
	case earlier == nil && publish.Dup && m.takenAt > w.lostAt[p.direction()] && p.connect.Version == packet.V5:
		w.fail("promise 3: %v is sent for the first time with DUP", m)
	}
	if !publish.Dup && !p.toBroker {
		for _, s := range sendings {
			if s.on != p && !s.settled && s.answeredAt == 0 {
				w.fail("promise 3: %v is sent ahead of a resend", m)
			}
		}
	}
	sendings[publish.ID] = &sending{m, p}
}

func (w *world) arrivedAtDevice(m *message, qos packet.QoS) {
	if m.arrived++; qos == 2 && m.arrived > m.stored {
		w.fail("promise 4: the device gets %v twice", m)
	}
}

func (w *world) arrivedAtBroker(m *message, qos packet.QoS) {
	w.log("the broker delivers %v", m)
	m.arrived++
	switch {
	case m.arrived == 1 && !m.isWill && !m.excused && !w.ignoredPublishes:
		// A broker that had lost m and those behind it can get them back from a snapshot, when m is already being sent anew.
		lostThenRolledBack := qos == 2 && m.answeredAt > 0 && m.answeredAt < w.brokerRolledBackAt
		if m.number < w.lastRouted[m.qos] && !lostThenRolledBack {
			w.fail("%v reaches the broker behind a later one", m)
		}
		w.lastRouted[m.qos] = max(w.lastRouted[m.qos], m.number)
	case m.arrived > 1 && qos == 2 && len(m.sentOn) == 1 && m.stored == 1 && w.brokerRestartedAt < m.bornAt:
		w.fail("promise 4: the broker gets %v twice over one link", m)
	}
}

// filtersRestored is promise 2, which holds in the end or fails as liveness.
func (w *world) filtersRestored() bool {
	atBroker := w.broker.Session(w.idAtBroker())
	return atBroker.Connected && !slices.ContainsFunc(w.machine.Filters(), func(f session.Filter) bool { return !slices.Contains(atBroker.Filters, f.Filter) })
}

// closeBooks checks, once all has drained, that each message is accounted for.
func (w *world) closeBooks() {
	if rows := len(w.disk[store.ToBroker]) + len(w.disk[store.ToDevice]); rows > 0 {
		w.fail("%d rows are left in the store", rows)
	}
	for _, m := range w.messages {
		switch {
		case m.arrived > 0 || m.excused:
		case m.topic == "up/refused": // 3.x brokers acknowledge what they refuse
		case m.acknowledged, m.isWill && m.stored > 0:
			w.fail("promises 1 and 4: %v is lost", m)
		case m.armed && m.owed && !w.willsWaived:
			w.fail("the will %v is never published", m)
		}
	}
}
