package trace

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
	"github.com/mqttwall/mqttwall/internal/observe/timeline"
	"github.com/mqttwall/mqttwall/internal/wait"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	// A trace holds up to maxQueued lines, of up to maxQueuedBytes together, for its reader.
	maxQueued      = 16384
	maxQueuedBytes = 8 << 20
	// lineInterval paces a reader, so that even a quick one costs the node little.
	lineInterval = time.Second / 10_000
	// aliveInterval is how long a trace stays silent. Without a line, a proxy between would give it up.
	aliveInterval = 5 * time.Second

	wall = "mqttwall"
)

// Tap is one running trace.
type Tap struct {
	filled wait.Signal

	mu          sync.Mutex
	selector    selector
	queue       []*Line
	queuedBytes int
	lost        uint64
}

func (t *Tap) record(e *Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	topic, selected := t.selector.selects(e)
	if !selected {
		return
	}
	if len(t.queue) >= maxQueued || t.queuedBytes >= maxQueuedBytes {
		t.lost++
		return
	}
	line := lineOf(e, topic, t.selector.Payloads)
	t.queue, t.queuedBytes = append(t.queue, line), t.queuedBytes+line.weight()
	t.filled.Send()
}

// weight is about how much memory the line takes.
func (l *Line) weight() int {
	const fixed = 448
	return fixed + len(l.Summary) + len(l.Topic) + len(l.Payload) + (len(l.Filters)+len(l.Properties))*maxText
}

func lineOf(e *Event, topic []byte, payloads bool) *Line {
	l := &Line{Time: time.Now().UTC(), ClientID: timeline.Key(e.Client.ID), Remote: e.Remote, SharedLink: e.Link && shared(&e.Client)}
	switch e.Kind {
	case Received, Sent:
		l.Kind, l.Packet, l.Verdict, l.Fields = LinePacket, e.Header.Type.String(), e.Verdict, decode(e, topic, payloads)
		if l.From, l.To = e.From.String(), wall; e.Kind == Sent {
			l.From, l.To = wall, e.From.Reverse().String()
		}
		if e.Header.Size > 0 {
			l.Size = e.Header.Total()
		}
		if e.Header.Type == packet.PUBLISH && !payloads {
			l.Topic = logging.Clip(audit.SafeTopic(topic), maxText)
		} else if e.Header.Type == packet.PUBLISH {
			l.Topic = timeline.Text(topic)
		}
	case Connected:
		l.Kind, l.Summary = LineConnected, "The client is accepted."
	case Ended:
		what := map[bool]string{false: "connection", true: "link"}[e.Link]
		l.Kind, l.By = LineEnded, e.By
		l.Summary = fmt.Sprintf("The %s has ended (by: %s): %s.", what, e.By, strings.TrimSuffix(e.Why, "."))
	case Audited:
		r := new(e.Audit) // a copy, since other traces have the same event
		if r.Packet != packet.SUBSCRIBE.String() && !payloads {
			r.Topic = audit.SafeTopic([]byte(r.Topic))
		}
		r.Topic = logging.Clip(r.Topic, maxText)
		l.Kind, l.Summary, l.Packet, l.Topic = LineAudit, timeline.Finding(r), r.Packet, strings.Clone(r.Topic)
		l.Verdict, l.Cause = Verdict(r.Action), cmp.Or(r.Check, r.Rule)
		if r.Count > 1 {
			l.Count = r.Count
		}
	}
	return l
}

// take empties the queue. Lines are lost only while it is full, so the notice of that comes last.
func (t *Tap) take() []*Line {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := t.queue
	if t.lost > 0 {
		lines = append(lines, &Line{
			Time: time.Now().UTC(), Kind: LineLost, Count: t.lost,
			Summary: fmt.Sprintf("%d lines were lost here, because they came faster than they were read.", t.lost),
		})
	}
	t.queue, t.queuedBytes, t.lost = nil, 0, 0
	return lines
}

// Follow gives the trace to show, a few lines at a time, until that fails or ctx ends.
func (t *Tap) Follow(ctx context.Context, show func([]*Line) error) error {
	lines := []*Line{{Time: time.Now().UTC(), Kind: LineStarted, Summary: "The trace has started."}}
	for {
		for _, l := range lines {
			if l.Kind == LinePacket {
				l.Summary = l.packetSummary()
			}
		}
		rested := time.After(time.Duration(len(lines)) * lineInterval)
		if err := show(lines); err != nil {
			return err
		}
		select {
		case <-rested:
		case <-ctx.Done():
			return nil
		}
		select {
		case <-t.filled:
			lines = t.take()
		case now := <-time.After(aliveInterval):
			lines = []*Line{{Time: now.UTC(), Kind: LineAlive}}
		case <-ctx.Done():
			return nil
		}
	}
}
