package wire

import (
	"crypto/tls"
	"math/rand/v2"
	"net"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"
)

func TestAnIdleConnectionIsPolledAndKeepsNoBuffer(t *testing.T) {
	for _, k := range kinds {
		if k.portable {
			continue
		}
		r := newRig(t, k, Options{})
		c, _, far := r.attach("", echo)
		c.Resume()
		r.send(far, flood[:15_000])
		r.expect(far, flood[:15_000])
		s, polled := c.transport.(*socket)
		if !polled {
			t.Fatalf("%s: served by goroutines", k.name)
		}
		c.mu.Lock()
		if s.queued != nil || c.watchdog != nil {
			t.Errorf("%s: keeps a buffer of %d bytes, or a timer", k.name, cap(s.queued))
		}
		if s.secure != nil {
			wantIdleRecords(t, k.name, s.secure.tls)
		}
		c.mu.Unlock()
	}
}

// Handshakes and password hashes keep a processor for longer than yieldEvery.
func TestALoopGetsAWholeSliceAfterALongYield(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const turns = 200
	var taken atomic.Int32
	c, _, _ := newRig(t, kinds[0], Options{}).attach("x", func(c *Conn, _ []byte) int {
		if taken.Add(1) < turns {
			c.Resume()
		}
		return 0
	})
	c.Resume()
	yields := 0
	for ; taken.Load() < turns; yields++ {
		for until := Now().Add(yieldEvery); Now() <= until; {
			continue
		}
		runtime.Gosched()
	}
	if yields > turns/4 {
		t.Errorf("the loop gave way %d times in %d turns", yields, turns)
	}
}

// TLS connections share the room for their records, wherever a read happens to cut those.
func TestCutRecordsOfTwoConnectionsStayApart(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	type side struct {
		near              *secure
		sealed, got, want []byte
	}
	var sides [2]side
	for i := range sides {
		near, far := shakeInMemory(t)
		want := []byte(flood[i : 100_000+i])
		sealed, err := far.seal(nil, want)
		must(t, err)
		sides[i] = side{near: near, sealed: sealed, want: want}
	}
	for len(sides[0].sealed)+len(sides[1].sealed) > 0 {
		s := &sides[random.IntN(2)]
		n := min(len(s.sealed), random.IntN(1<<random.IntN(16)+1))
		var err error
		s.got, _, err = s.near.open(s.got, s.sealed[:n])
		must(t, err)
		s.sealed = s.sealed[n:]
	}
	for i, s := range sides {
		if !slices.Equal(s.got, s.want) {
			t.Errorf("connection %d got %d bytes, which are not the %d sent", i, len(s.got), len(s.want))
		}
	}
}

func shakeInMemory(t *testing.T) (server, client *secure) {
	serverConfig, clientConfig := tlsConfigs()
	near, far := net.Pipe()
	server, client = &secure{shim: &shim{Conn: near}}, &secure{shim: &shim{Conn: far}}
	server.tls, client.tls = tls.Server(server.shim, serverConfig), tls.Client(client.shim, clientConfig)
	shaken := make(chan error, 1)
	go func() { shaken <- client.tls.HandshakeContext(t.Context()) }()
	must(t, server.tls.HandshakeContext(t.Context()))
	must(t, <-shaken)
	server.shim.detached, client.shim.detached = true, true
	return server, client
}

func TestALullSpacesTheReadsOfLulledConnectionsOnly(t *testing.T) {
	t.Parallel()
	r := newRig(t, kinds[0], Options{})
	near, far := r.pair()
	r.driver.AttachLulled(near, nil, newSpy(echo)).Resume()
	r.driver.Lull.Begin()
	defer r.driver.Lull.End()
	const trips = 20
	start := time.Now()
	for range trips + 1 {
		r.send(far, "a")
		r.expect(far, "a")
	}
	if took := time.Since(start); took < (trips-1)*maxLull {
		t.Errorf("%d round trips took only %v", trips, took)
	}
	for range runtime.GOMAXPROCS(0) {
		c, _, _ := r.attach("", echo)
		if s, _ := c.transport.(*socket); s.loop.lull == &r.driver.Lull {
			t.Error("another connection heeds the lull")
		}
	}
}
