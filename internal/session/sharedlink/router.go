package sharedlink

import (
	"maps"
	"slices"

	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	// A message of minSharedSize is stored once for all its sessions. A smaller one is copied, as a
	// reference and the note of its holder take about as much.
	minSharedSize = 64
	// mailWeight is about what one mail costs in memory and in a commit, beside its message.
	mailWeight = 128
	// With maxWeight on its way to the store, the broker is not read.
	maxWeight = 4 << 20
)

// router shares the broker's messages out among the members, and gathers the next Delivery.
type router struct {
	hub     *Hub
	index   filterIndex
	members int
	// lastMessage numbers the messages.
	lastMessage uint64
	// parting are the members that leave once the receiver has caught up.
	parting        []*Member
	partingCatchUp link.CatchUp
	partingOn      outbox.ConnID
	nextToPart     []*Member

	parcels []Parcel
	bodies  []*message
	// atomic says that some parcel has a message that must be stored for all or for none.
	atomic                  bool
	weight, unsettledWeight int
}

// message is one from the broker, on its way to its sessions.
type message struct {
	// Body has no key unless the message is stored once for several.
	queue.Body
	// holders are the rows that refer to it, which the ports note; see bodies.go.
	holders []byte
}

func (r *router) full() bool { return r.weight+r.unsettledWeight >= maxWeight }

func (r *router) post(m *Member, mail Mail) {
	if m.parcel == 0 {
		r.parcels = append(r.parcels, Parcel{To: m})
		m.parcel = int32(len(r.parcels))
	}
	p := &r.parcels[m.parcel-1]
	p.Mail = append(p.Mail, mail)
	r.weight += mailWeight
}

// live takes a message that was just published.
func (r *router) live(p *packet.Publish) {
	h := r.hub
	sender := h.echoes.restore(p)
	h.retained.sawLive(p)
	if p.QoS == 0 && !r.matchesAny(p.Topic) {
		return
	}
	stored := h.keep(p)
	h.recent.add(stored)
	r.fanOut(&r.index, Mail{kind: liveMessage}, stored, sender)
}

func (r *router) matchesAny(topic []byte) bool {
	for range r.index.matching(topic) {
		return true
	}
	return false
}

// keep copies a message without what has a meaning only on the broker's connection.
func (h *Hub) keep(p *packet.Publish) *queue.Message {
	if len(p.Properties) > 0 {
		p.Properties = p.Properties.Without(packet.TopicAlias, packet.SubscriptionIdentifier)
	}
	return queue.NewMessage(h.clock.Now(), p)
}

// fanOut gives each member one mail, however many of its filters match (MQTT-3.3.4-2), and each
// shared subscription one more. The port works out the QoS and the options.
func (r *router) fanOut(index *filterIndex, mail Mail, stored *queue.Message, sender *Member) {
	r.lastMessage++
	mail.message = &message{Body: queue.Body{Message: stored}}
	// Sleeping sessions are not woken only to drop a message.
	onlyConnected := stored.QoS == 0 && mail.kind == liveMessage
	var posted, away int
	offer := func(m *Member, mail Mail) {
		if onlyConnected && !m.connected {
			away++
			return
		}
		mail.own, posted = m == sender, posted+1
		r.post(m, mail)
		m.gotLive(stored.Topic, mail.kind)
	}
	for f := range index.matching(stored.Topic) {
		if !f.shared {
			for _, m := range f.members {
				if m.lastMessage != r.lastMessage {
					m.lastMessage = r.lastMessage
					offer(m, mail)
				}
			}
		} else if mail.kind == liveMessage { // MQTT 5.0, section 4.8.2: no retained messages
			offer(f.next(), Mail{kind: liveMessage, message: mail.message, filter: f.text})
		}
	}
	if away > 0 {
		r.hub.prompt.NoteMany(notice.DeviceAway, stored.Topic, uint64(away), packet.Success)
	}
	r.account(mail.message, posted)
}

func (r *router) account(m *message, sessions int) {
	size := len(m.Message.Row())
	r.atomic = r.atomic || sessions > 0 && (m.Message.QoS > 0 || m.Message.Retain)
	if sessions < 2 || size < minSharedSize {
		r.weight += sessions * size
		return
	}
	h := r.hub
	h.lastBody++
	m.BodyID = queue.BodyID{Link: h.run.Link, Key: h.lastBody}
	r.bodies, r.atomic, r.weight = append(r.bodies, m), true, r.weight+size
}

// noteUncovered follows a change of the shared topics.
func (r *router) noteUncovered() {
	for _, text := range slices.Sorted(maps.Keys(r.index.byText)) {
		if f := r.index.byText[text]; !covered(r.hub.topics(), f.text) {
			r.hub.prompt.NoteMany(notice.NoLongerCovered, f.text, uint64(len(f.members)), packet.Success)
		}
	}
}

// advance lets the members part that have had all which the broker routed before they asked.
func (r *router) advance() {
	receiver := &r.hub.receiver
	for len(r.parting) > 0 || len(r.nextToPart) > 0 {
		if len(r.parting) == 0 || r.partingOn != receiver.lastConn {
			r.parting, r.nextToPart = append(r.parting, r.nextToPart...), nil
			r.partingCatchUp, r.partingOn = link.CatchUp{}, receiver.lastConn
		}
		// A receiver that is down, for whatever cause, may have messages waiting at the broker.
		mayReturn := r.hub.phase == serving && !r.hub.settings.NoUpstream && len(r.hub.topics()) > 0
		if !receiver.up && mayReturn || !receiver.caughtUp(&r.partingCatchUp) {
			return
		}
		for _, m := range r.parting {
			r.hub.part(m)
		}
		r.parting = nil
	}
}
