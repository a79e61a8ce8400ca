package upstream_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// settled returns the only upstream of a router, once its first probes are over.
func settled(t *testing.T, cfg upstream.Config) (*upstream.Router, *upstream.Upstream) {
	t.Helper()
	router := newRouter(t, only(cfg), upstream.Hooks{})
	u := router.All()[0]
	for i := range cfg.URLs {
		testbed.Eventually(t, "the first probe", func() bool { h := u.Health()[i]; return h.Up && !h.Checked.IsZero() && !h.Probing })
	}
	return router, u
}

func awaitProbeAfter(t *testing.T, u *upstream.Upstream, earlier time.Time) upstream.Health {
	t.Helper()
	testbed.Eventually(t, "a probe", func() bool { return u.Health()[0].Checked.After(earlier) })
	return u.Health()[0]
}

func TestFrozenBrokerIsFoundOverEachTransport(t *testing.T) {
	t.Parallel()
	ca := testca.New(t, "brokers")
	cert := ca.Server(pki.ECDSA)
	secure := fmt.Sprintf("certfile %s\nkeyfile %s\n", cert.CertFile, cert.KeyFile)
	for scheme, config := range map[string]string{"mqtt": "", "mqtts": secure, "ws": "protocol websockets\n"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			addr := testbed.Addr(t)
			_, port, _ := net.SplitHostPort(addr)
			broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{Config: "listener " + port + " 127.0.0.1\n" + config})
			router, u := settled(t, upstream.Config{URLs: urls(scheme, addr), TLS: ca.ClientTLS(), DialTimeout: time.Second, HealthInterval: 10 * often})
			testbed.Must(t, broker.Signal(syscall.SIGSTOP))
			testbed.Eventually(t, "the broker to be silent", func() bool {
				router.Refresh(t.Context())
				return errors.Is(u.Health()[0].Err, upstream.ErrSilent)
			})
			testbed.Must(t, broker.Signal(syscall.SIGCONT))
			testbed.Eventually(t, "it to be back", u.Up)
		})
	}
}

func TestFrozenAddressOfAPoolIsPassedOver(t *testing.T) {
	t.Parallel()
	first, second := testbed.StartMosquitto(t, testbed.MosquittoOptions{}), startServer(t, drain)
	_, u := settled(t, upstream.Config{URLs: urls("mqtt", first.Addr, second.addr), DialTimeout: time.Second, HealthInterval: 10 * often})
	testbed.Must(t, first.Signal(syscall.SIGSTOP))
	testbed.Eventually(t, "the first address to be down", func() bool { return !u.Health()[0].Up })
	if reached(t, u, "a") != second.addr {
		t.Error("a client was sent to the frozen broker")
	}
}

func TestDoubtOfAHealthyBrokerCostsOneEmptyConnection(t *testing.T) {
	t.Parallel()
	for name, doubt := range map[string]func(*upstream.Witness){
		"it closes its only client": func(w *upstream.Witness) { w.Opened(); w.Closed(true) },
		"it ignores a packet":       func(w *upstream.Witness) { w.Sent(packet.AppendPingreq(nil)) },
		"it reads slowly":           (*upstream.Witness).Congested,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var received atomic.Int64
			s := startServer(t, func(conn net.Conn) { n, _ := io.Copy(io.Discard, conn); received.Add(n) })
			router, u := settled(t, upstream.Config{URLs: urls("mqtt", s.addr), HealthInterval: time.Hour})
			before := u.Health()[0]
			doubt(u.Witness(u.Addresses()[0]))
			after := awaitProbeAfter(t, u, before.Checked)
			router.Refresh(t.Context())
			if !after.Up || after.Since != before.Since || s.accepted.Load() != 2 || received.Load() != 0 {
				t.Errorf("%+v after %d connections with %d bytes", after, s.accepted.Load(), received.Load())
			}
		})
	}
}

func TestAnsweredPacketsAndQoS0BringNoProbe(t *testing.T) {
	t.Parallel()
	spared, clock := startServer(t, drain), startServer(t, drain)
	_, u := settled(t, upstream.Config{URLs: urls("mqtt", spared.addr), HealthInterval: often})
	_, other := settled(t, upstream.Config{URLs: urls("mqtt", clock.addr), HealthInterval: often})
	w := u.Witness(u.Addresses()[0])
	w.Opened()
	w.Closed(true)
	w.Sent(packet.AppendPingreq(nil))
	w.Heard()
	w.Sent((&packet.Publish{Topic: []byte("t")}).Append(nil, packet.V311))
	for range 2 {
		asked := time.Now()
		other.Witness(other.Addresses()[0]).Sent(packet.AppendPingreq(nil))
		awaitProbeAfter(t, other, asked)
	}
	if n := spared.accepted.Load(); n != 1 {
		t.Errorf("%d probes", n)
	}
}

func TestBrokerThatServesOthersIsUpThoughItTakesNoOne(t *testing.T) {
	t.Parallel()
	var full atomic.Bool
	s := startServer(t, func(conn net.Conn) {
		if drain(conn); full.Load() {
			<-t.Context().Done()
		}
	})
	_, u := settled(t, upstream.Config{URLs: urls("mqtt", s.addr), DialTimeout: time.Second, HealthInterval: often})
	full.Store(true)
	before, w := u.Health()[0], u.Witness(u.Addresses()[0])
	w.GaveUp()
	testbed.Eventually(t, "a probe", func() bool {
		w.Heard()
		return u.Health()[0].Checked.After(before.Checked)
	})
	if after := u.Health()[0]; after.Since != before.Since {
		t.Errorf("got %+v", after)
	}
}

func TestHangUpOnTheHandshakeIsAFullBrokerUnlessAllWasLost(t *testing.T) {
	t.Parallel()
	ca := testca.New(t, "brokers")
	cert, addr := ca.Server(pki.ECDSA), testbed.Addr(t)
	_, port, _ := net.SplitHostPort(addr)
	testbed.StartMosquitto(t, testbed.MosquittoOptions{
		Config: fmt.Sprintf("listener %s 127.0.0.1\ncertfile %s\nkeyfile %s\nmax_connections 2\n", port, cert.CertFile, cert.KeyFile),
	})
	_, u := settled(t, upstream.Config{URLs: urls("mqtts", addr), TLS: ca.ClientTLS(), HealthInterval: time.Hour})
	testbed.Eventually(t, "the broker to be full", func() bool {
		conn, err := u.Dial(testca.Context(t), upstream.Origin{})
		if err == nil {
			t.Cleanup(func() { _ = conn.Close() })
		}
		return err != nil
	})
	testbed.Must(t, u.Health()[0].Err)

	w := u.Witness(u.Addresses()[0])
	w.Opened()
	w.Closed(true)
	testbed.Eventually(t, "the address to be down", func() bool { return !u.Up() })
}
