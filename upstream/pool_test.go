package upstream_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/upstream"
)

const often = 10 * time.Millisecond

func TestFailoverAndReturn(t *testing.T) {
	t.Parallel()
	first, second := startServer(t, drain), startServer(t, drain)
	var downs, ups atomic.Int32
	u := newRouter(t, only(upstream.Config{URLs: urls("mqtt", first.addr, second.addr), HealthInterval: often}), upstream.Hooks{
		HealthChanged: func(_ string, h upstream.Health) { map[bool]*atomic.Int32{false: &downs, true: &ups}[h.Up].Add(1) },
	}).All()[0]
	if reached(t, u, "a") != first.addr {
		t.Error("the first address was passed over")
	}
	first.stop()
	if got := reached(t, u, "a"); got != second.addr || !u.Up() {
		t.Errorf("no failover: it reached %s, and the health is %v", got, u.Health())
	}
	testbed.Eventually(t, "the first address to be down", func() bool { return u.Health()[0].Err != nil && downs.Load() > 0 })
	first.start()
	testbed.Eventually(t, "a probe to find it back", func() bool { return u.Health()[0].Up && ups.Load() > 0 })
	testbed.Eventually(t, "clients to return to it", func() bool { return reached(t, u, "a") == first.addr })
}

func TestDialNamesEveryFailureAndStillTriesWhatIsDown(t *testing.T) {
	t.Parallel()
	first, second := startServer(t, drain), startServer(t, drain)
	first.stop()
	second.stop()
	u := newUpstream(t, upstream.Config{Name: "plant", URLs: urls("mqtt", first.addr, second.addr), HealthInterval: time.Hour})
	_, err := u.Dial(t.Context(), upstream.Origin{})
	if text := fmt.Sprint(err); !strings.Contains(text, "plant") || !strings.Contains(text, first.addr) || !strings.Contains(text, second.addr) || u.Up() {
		t.Errorf("got %v, up: %t", err, u.Up())
	}
	second.start()
	if reached(t, u, "a") != second.addr {
		t.Error("an address that was down was not tried")
	}
}

func TestCallerWhoGivesUpMarksNothingDown(t *testing.T) {
	t.Parallel()
	u := newUpstream(t, upstream.Config{URLs: urls("mqtts", startServer(t, drain).addr)})
	ctx, cancel := context.WithTimeout(t.Context(), often)
	defer cancel()
	if _, err := u.Dial(ctx, upstream.Origin{}); err == nil || !u.Up() {
		t.Errorf("got %v, up: %t", err, u.Up())
	}
}

func TestSpreadMovesOnlyTheClientsOfALostAddress(t *testing.T) {
	t.Parallel()
	a, b, c := startServer(t, drain), startServer(t, drain), startServer(t, drain)
	u := newUpstream(t, upstream.Config{URLs: urls("mqtt", a.addr, b.addr, c.addr), Spread: true})
	reordered := newUpstream(t, upstream.Config{URLs: urls("mqtt", c.addr, a.addr, b.addr), Spread: true})
	homes, load := map[string]string{}, map[string]int{}
	for i := range 150 {
		id := fmt.Sprint("device-", i)
		homes[id] = reached(t, u, id)
		load[homes[id]]++
		if reached(t, reordered, id) != homes[id] {
			t.Fatalf("%s depends on the order of the list", id)
		}
	}
	if min(load[a.addr], load[b.addr], load[c.addr]) < 15 {
		t.Errorf("uneven: %v", load)
	}
	b.stop()
	for id, home := range homes {
		if now := reached(t, u, id); (now != home) != (home == b.addr) {
			t.Errorf("%s went from %s to %s", id, home, now)
		}
	}
}

func TestSingleAddressIsProbedOnlyAtFirstAndWhileDown(t *testing.T) {
	t.Parallel()
	quiet, watched := startServer(t, drain), startServer(t, drain)
	u := newUpstream(t, upstream.Config{URLs: urls("mqtt", quiet.addr), HealthInterval: often})
	newUpstream(t, upstream.Config{URLs: urls("mqtt", watched.addr), HealthInterval: often, HealthCheck: upstream.CheckTransport})
	testbed.Eventually(t, "the first probe", func() bool { return !u.Health()[0].Checked.IsZero() && quiet.accepted.Load() > 0 })
	before := watched.accepted.Load()
	testbed.Eventually(t, "probes of the other address", func() bool { return watched.accepted.Load() >= before+5 })
	if n := quiet.accepted.Load(); n != 1 {
		t.Errorf("%d probes", n)
	}
	quiet.stop()
	if _, err := u.Dial(t.Context(), upstream.Origin{}); err == nil || u.Up() {
		t.Fatalf("got %v, up: %t", err, u.Up())
	}
	quiet.start()
	testbed.Eventually(t, "a probe to find it back", u.Up)
}

// A broker that answers after the probe has finished must not hit a closed socket.
func TestProbeHalfClosesAndDrains(t *testing.T) {
	t.Parallel()
	var whole atomic.Bool
	s := startServer(t, func(conn net.Conn) {
		_, _ = conn.Write([]byte{0x20, 2, 0, 0})
		sent, err := io.ReadAll(conn)
		// More than the buffers hold, so that it succeeds only if it is read.
		_, writeErr := conn.Write(make([]byte, 8<<20))
		if err == nil && writeErr == nil && strings.HasSuffix(string(sent), "\xe0\x00") {
			whole.Store(true)
		}
	})
	newUpstream(t, upstream.Config{URLs: urls("mqtt", s.addr), HealthCheck: upstream.CheckMQTT, HealthInterval: often})
	testbed.Eventually(t, "a probe that ends with DISCONNECT and reads to the end", whole.Load)
}

func TestMQTTProbeJudgesTheAnswer(t *testing.T) {
	t.Parallel()
	for answer, want := range map[string]string{"": "waiting for CONNACK", "\x20\x02\x00\x03": "unavailable", "HTTP/1.1 400": "no CONNACK"} {
		s := startServer(t, func(conn net.Conn) {
			_, _ = io.WriteString(conn, answer)
			drain(conn)
		})
		u := newUpstream(t, upstream.Config{URLs: urls("mqtt", s.addr), HealthCheck: upstream.CheckMQTT, HealthInterval: often, DialTimeout: 200 * time.Millisecond})
		testbed.Eventually(t, "the cause "+want, func() bool { return strings.Contains(fmt.Sprint(u.Health()[0].Err), want) })
	}
}

func TestABalancerWhoseBrokerHasStoppedFailsTheNextMQTTProbe(t *testing.T) {
	t.Parallel()
	var stopped atomic.Bool
	s := startServer(t, func(conn net.Conn) {
		if !stopped.Load() {
			_, _ = io.WriteString(conn, "\x20\x02\x00\x00")
			drain(conn)
		}
	})
	u := newUpstream(t, upstream.Config{URLs: urls("mqtt", s.addr), HealthCheck: upstream.CheckMQTT, HealthInterval: often})
	testbed.Eventually(t, "a probe", func() bool { return !u.Health()[0].Checked.IsZero() })
	stopped.Store(true)
	third := s.accepted.Load() + 3
	testbed.Eventually(t, "more probes", func() bool { return s.accepted.Load() >= third })
	if u.Up() {
		t.Error("it passes for full")
	}
}

func TestBrokerThatRefusesTheProbeIsUp(t *testing.T) {
	t.Parallel()
	broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{Users: map[string]string{"a": "b"}})
	u := newUpstream(t, upstream.Config{URLs: urls("mqtt", broker.Addr), HealthCheck: upstream.CheckMQTT})
	testbed.Eventually(t, "a probe", func() bool { return !u.Health()[0].Checked.IsZero() })
	testbed.Must(t, u.Health()[0].Err)
}
