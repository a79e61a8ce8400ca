package gate

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/timeline"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// maxFiltersRemembered is how many filters of one packet get into the history.
const maxFiltersRemembered = 100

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

// LinkConnected says that the broker has accepted a session's own link.
func (p *Peer) LinkConnected() {
	if p.linkWasUp = true; p.keepsHistory() {
		p.remember(timeline.Event{Kind: timeline.LinkConnected, Login: timeline.Login{Resumed: p.resumed}})
	}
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

// noteControl takes from a received frame what the history, the learning and a trace need later.
func (p *Peer) noteControl(f *validate.Frame) {
	switch t := f.Header.Type; {
	case t == packet.CONNECT && !p.accepted:
		p.cleanStart, p.faultyConnect = f.Connect.CleanStart, len(f.Violations) > 0
	case f.Verdict != validate.Forward || !f.Readable:
	case t == packet.CONNACK:
		p.resumed = f.Connack.SessionPresent
	case t == packet.SUBSCRIBE:
		p.noteSubscribe(&f.Subscribe)
	case t == packet.UNSUBSCRIBE && p.keepsHistory():
		filters := f.Unsubscribe.Filters
		for _, filter := range filters[:min(len(filters), maxFiltersRemembered)] {
			p.remember(timeline.Event{Kind: timeline.Unsubscribed, Topic: timeline.Text(filter)})
		}
		p.rememberLost(len(filters) - maxFiltersRemembered)
	}
}

func (p *Peer) rememberLost(events int) {
	if events > 0 {
		p.gate.history.Add(p.client.ID, timeline.Event{Kind: timeline.Lost, Count: uint64(events)})
	}
}

func (p *Peer) rememberSubscriptions(filters [][]byte, codes []packet.Code) {
	if !p.keepsHistory() {
		return
	}
	for i, filter := range filters[:min(len(filters), maxFiltersRemembered)] {
		e := timeline.Event{Kind: timeline.Subscribed, Topic: timeline.Text(filter)}
		if codes[i].Failed() {
			e.Detail = codes[i].String()
		} else {
			e.QoS = new(packet.QoS(codes[i]))
		}
		p.remember(e)
	}
	p.rememberLost(len(filters) - maxFiltersRemembered)
}
