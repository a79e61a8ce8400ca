package gate

import (
	"github.com/mqttwall/mqttwall/internal/observe/trace"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Watch replaces the recorder; nil ends the watching. It holds for live connections too.
func (g *Gate) Watch(recorder trace.Recorder) {
	g.changeSettings(func(next *settings) { next.recorder = recorder })
}

// trace records a frame of a Peer that is watched.
func (p *Peer) trace(e trace.Event) {
	e.Conn, e.Client, e.Remote, e.Link, e.Version = p.serial, p.client, remoteOf(&p.client, p.port), p.link, p.Protocol.Version()
	p.settings.recorder.Record(e)
}

func (p *Peer) traceReceived(data []byte, f *validate.Frame) {
	e := trace.Event{Kind: trace.Received, From: f.From, Header: f.Header, Topic: f.Topic, Verdict: trace.VerdictOn(f)}
	if f.Readable && f.Size > 0 && (f.Header.Type != packet.CONNECT || !p.faultyConnect) {
		e.Frame = data[:f.Size]
	}
	p.trace(e)
}

// Wrote shows a trace the whole frames that mqttwall writes in the name of from.
func (p *Peer) Wrote(from validate.Direction, frames []byte) {
	if p.refresh(); p.watched {
		p.traceSent(from, frames)
	}
}

func (p *Peer) traceSent(from validate.Direction, frames []byte) {
	for len(frames) > 0 {
		header, err := packet.ParseHeader(frames)
		if err != nil || header.Total() > len(frames) {
			return
		}
		e := trace.Event{Kind: trace.Sent, From: from, Header: header}
		if header.Type != packet.CONNECT || !p.faultyConnect {
			e.Frame = frames[:header.Total()]
		}
		p.trace(e)
		frames = frames[header.Total():]
	}
}

// traceRare records an event that is seldom enough to ask the recorder each time.
func (g *Gate) traceRare(e trace.Event) {
	if recorder := g.settings.Load().recorder; recorder != nil && recorder.Watches(e.Client) {
		recorder.Record(e)
	}
}
