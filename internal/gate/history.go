package gate

import (
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/timeline"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// maxAsked is how many filters of one connection can wait for their SUBACK and still get into its history.
const maxAsked = 128

// askedFilters are the filters that wait for their SUBACK.
type askedFilters []askedFilter

type askedFilter struct {
	request packet.ID
	index   int
	filter  string
}

// KeepHistory has the clients' connects, subscriptions and ends recorded. Call it before the first connection.
func (g *Gate) KeepHistory(log *timeline.Log) { g.history = log }

func (p *Peer) keepsHistory() bool { return p.gate.history != nil && p.client.ID != "" }

func (p *Peer) remember(e timeline.Event) {
	if p.accepted {
		e.Connection = p.gate.history.Connection(p.serial)
	}
	p.gate.history.Add(p.client.ID, e)
}

func (p *Peer) rememberConnect() {
	if !p.keepsHistory() {
		return
	}
	c := &p.client
	login := timeline.Login{
		Username: c.Username, Listener: c.Listener, Upstream: c.Upstream, Version: c.Version.String(),
		Arrived: p.entry.since.Time().UTC().Truncate(time.Microsecond), Path: p.entry.path.String(),
		KeepAlive: int(p.Protocol.KeepAlive().Seconds()), CleanStart: p.cleanStart, Resumed: p.resumed,
	}
	if c.Cert != nil {
		login.Subject, login.Fingerprint = c.Cert.Subject, c.Cert.Fingerprint
	}
	p.remember(timeline.Event{Kind: timeline.Connected, Remote: p.Remote(), Login: login})
}

// rememberEnd leaves out a CONNECT that was turned away, since the audit log has told of that.
func (p *Peer) rememberEnd(by Party, why string) {
	switch {
	case !p.keepsHistory():
	case p.link && p.linkWasUp:
		p.remember(timeline.Event{Kind: timeline.LinkEnded, By: string(by), Detail: why})
	case !p.link && (p.accepted || by == ByClient):
		p.remember(timeline.Event{Kind: timeline.Ended, Remote: p.Remote(), By: string(by), Detail: why})
	}
}

// noteControl takes from a received frame what the history and a trace need later.
func (p *Peer) noteControl(f *validate.Frame) {
	switch t := f.Header.Type; {
	case t == packet.CONNECT && !p.accepted:
		p.cleanStart, p.faultyConnect = f.Connect.CleanStart, len(f.Violations) > 0
	case f.Verdict != validate.Forward || !f.Readable:
	case t == packet.CONNACK:
		p.resumed, p.linkWasUp = f.Connack.SessionPresent, p.link && p.Protocol.Connected()
	case t == packet.SUBSCRIBE && p.keepsHistory():
		p.noteSubscribe(&f.Subscribe)
	case t == packet.UNSUBSCRIBE && p.keepsHistory():
		filters := f.Unsubscribe.Filters
		for _, filter := range filters[:min(len(filters), maxAsked)] {
			p.remember(timeline.Event{Kind: timeline.Unsubscribed, Topic: timeline.Text(filter)})
		}
		p.rememberLost(len(filters) - maxAsked)
	}
}

func (p *Peer) noteSubscribe(s *packet.Subscribe) {
	if p.asked == nil {
		p.asked = new(askedFilters)
	}
	room := min(len(s.Subscriptions), maxAsked-len(*p.asked))
	for i, subscription := range s.Subscriptions[:room] {
		*p.asked = append(*p.asked, askedFilter{s.ID, i, timeline.Text(subscription.Filter)})
	}
	p.rememberLost(len(s.Subscriptions) - room)
}

func (p *Peer) rememberLost(events int) {
	if events > 0 {
		p.gate.history.Add(p.client.ID, timeline.Event{Kind: timeline.Lost, Count: uint64(events)})
	}
}

// Subscribed notes the SUBACK that the client is sent.
func (p *Peer) Subscribed(suback *packet.Suback) {
	if p.asked == nil {
		return
	}
	*p.asked = slices.DeleteFunc(*p.asked, func(asked askedFilter) bool {
		if asked.request == suback.ID && asked.index < len(suback.Codes) {
			e := timeline.Event{Kind: timeline.Subscribed, Topic: asked.filter}
			if code := suback.Codes[asked.index]; code.Failed() {
				e.Detail = code.String()
			} else {
				e.QoS = new(packet.QoS(code))
			}
			p.remember(e)
		}
		return asked.request == suback.ID
	})
	if len(*p.asked) == 0 {
		p.asked = nil
	}
}
