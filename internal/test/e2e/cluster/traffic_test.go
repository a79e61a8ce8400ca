package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// beat paces numbered traffic.
const beat = 20 * time.Millisecond

// numbered has QoS 1 and 2 in turn.
func numbered(topic string, n int) packet.Publish {
	return probe.Message(topic, packet.QoS(1+n%2), strconv.Itoa(n))
}

// wantNumbered waits for the first count messages, and requires that no more than mayRepeat at QoS 2 came twice.
func wantNumbered(t testing.TB, who string, count, mayRepeat int, arrivals func() []string) {
	t.Helper()
	var got []string
	testbed.Eventually(t, fmt.Sprintf("%s to get the last of %d messages", who, count), func() bool {
		got = arrivals()
		return slices.Contains(got, strconv.Itoa(count-2)) && slices.Contains(got, strconv.Itoa(count-1))
	})
	times := map[string]int{}
	for _, payload := range got {
		times[payload]++
	}
	var repeated []int
	for n := range count {
		switch m := numbered("", n); {
		case times[string(m.Payload)] == 0:
			t.Errorf("%s never got message %d, at QoS %d", who, n, m.QoS)
		case m.QoS == 2 && times[string(m.Payload)] > 1:
			repeated = append(repeated, n)
		}
	}
	if len(repeated) > mayRepeat {
		t.Errorf("%s got the QoS 2 messages %v more than once", who, repeated)
	}
}

// regular is a held device that comes back whenever it is cut off, and keeps its side of the session.
type regular struct {
	id, addr string
	// logins counts its connections, and published the messages whose handshake has ended.
	logins, published atomic.Int64
	// quiet has it begin no further message, and done says that it has then ended its last.
	quiet, done atomic.Bool

	inFlight   probe.Packet
	unreleased map[packet.ID]bool

	mu       sync.Mutex
	received []string
}

// startRegular resumes a session, and publishes to the topic from/ID.
func startRegular(t testing.TB, addr, id string) *regular {
	r := &regular{id: id, addr: addr, unreleased: map[packet.ID]bool{}}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(5 * beat) {
			_ = r.converse(t.Context()) // What is lost by it shows in the counts.
		}
	})
	return r
}

func (r *regular) arrivals() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.received)
}

func (r *regular) converse(ctx context.Context) error {
	c, err := probe.Dial(ctx, r.addr)
	if err != nil {
		return err
	}
	defer c.Close()
	if _, err := c.Connect(held(packet.V5, r.id)); err != nil {
		return err
	}
	r.logins.Add(1)
	if message, unanswered := r.inFlight.(*packet.Publish); unanswered {
		message.Dup = true
	}
	if r.inFlight != nil {
		err = c.Send(r.inFlight)
	}
	for next := time.Now(); err == nil && ctx.Err() == nil; {
		if time.Now().After(next) {
			next, err = time.Now().Add(beat), r.publish(c)
		} else if f, silence := c.Await(time.Until(next), probe.Any); silence == nil {
			err = r.answer(c, f)
		} else if !errors.Is(silence, probe.ErrTimeout) {
			err = silence
		}
	}
	return err
}

func (r *regular) publish(c *probe.Client) error {
	if r.inFlight != nil {
		return nil
	}
	if r.quiet.Load() {
		r.done.Store(true)
		return nil
	}
	n := int(r.published.Load())
	message := numbered("from/"+r.id, n)
	message.ID, r.inFlight = packet.ID(n+1), &message
	return c.Send(r.inFlight)
}

func (r *regular) answer(c *probe.Client, f *probe.Frame) error {
	switch f.Type {
	case packet.PUBACK, packet.PUBCOMP:
		r.inFlight = nil
		r.published.Add(1)
	case packet.PUBREC:
		r.inFlight = &packet.Ack{Type: packet.PUBREL, ID: f.Ack.ID}
		return c.Send(r.inFlight)
	case packet.PUBREL:
		delete(r.unreleased, f.Ack.ID)
		return c.SendAck(packet.PUBCOMP, f.Ack.ID)
	case packet.PUBLISH:
		if f.Publish.QoS == 1 || !r.unreleased[f.Publish.ID] {
			r.mu.Lock()
			r.received = append(r.received, string(f.Publish.Payload))
			r.mu.Unlock()
		}
		if f.Publish.QoS == 1 {
			return c.SendAck(packet.PUBACK, f.Publish.ID)
		}
		r.unreleased[f.Publish.ID] = true
		return c.SendAck(packet.PUBREC, f.Publish.ID)
	}
	return nil
}

// order has the broker publish numbered messages until stop, which returns their count.
func (s *scene) order(topic string) (stop func() int) {
	ctx, cancel := context.WithCancel(s.t.Context())
	count := make(chan int, 1)
	go func() {
		n := 0
		for ; ctx.Err() == nil; n++ {
			s.broker.Inject(numbered(topic, n))
			time.Sleep(beat)
		}
		count <- n
	}()
	return func() int { cancel(); return <-count }
}

// awaitFlow waits until more messages have passed both ways than can have been under way.
func awaitFlow(t testing.TB, devices ...*regular) {
	t.Helper()
	for _, r := range devices {
		up, down := r.published.Load()+4, len(r.arrivals())+20
		testbed.Eventually(t, "the traffic of "+r.id, func() bool { return r.published.Load() >= up && len(r.arrivals()) >= down })
	}
}

func (s *scene) routed(topic string) (payloads []string) {
	for _, m := range s.broker.Routed() {
		if string(m.Topic) == topic {
			payloads = append(payloads, string(m.Payload))
		}
	}
	return payloads
}
