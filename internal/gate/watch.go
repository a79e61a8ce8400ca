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
	e.Conn, e.Client, e.Link = p.serial, p.client, p.link
	p.settings.recorder.Record(e)
}

func (p *Peer) traceSent(from validate.Direction, frame []byte) {
	header, _ := packet.ParseHeader(frame) // mqttwall made it
	var publish packet.Publish
	if header.Type == packet.PUBLISH {
		_ = publish.Parse(frame, p.Protocol.Version())
	}
	p.trace(trace.Event{Kind: trace.Sent, From: from, Header: header, Topic: publish.Topic})
}

// traceRare records an event that is seldom enough to ask the recorder each time.
func (g *Gate) traceRare(e trace.Event) {
	if recorder := g.settings.Load().recorder; recorder != nil && recorder.Watches(e.Client) {
		recorder.Record(e)
	}
}
