package relay

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/lastframes"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// pipe buffers nothing, so all that has been written and not read is in the relay.
func pipe(*testing.T) (near, far net.Conn) { return net.Pipe() }

type running struct {
	*Pair
	driver *wire.Driver
}

// startOn returns a connected relay, and its far ends by side.
func startOn(t *testing.T, connection func(*testing.T) (near, far net.Conn), keepAlive string) (r running, far [2]net.Conn) {
	driver, err := wire.NewDriver(wire.Options{})
	must(t, err)
	var near [2]net.Conn
	for side := range far {
		near[side], far[side] = connection(t)
		must(t, far[side].SetDeadline(time.Now().Add(30*time.Second)))
	}
	closed := make(chan struct{})
	t.Cleanup(func() {
		driver.Stop(t.Context())
		<-closed
	})
	connect, connack := encode(t, "10 ['MQTT' 04 02 "+keepAlive+" 'dev']"), encode(t, "20 [0000]")
	sockets := Sockets{Client: near[client], Broker: near[broker], Closed: func() { close(closed) }}
	r = running{new(Pair), driver}
	opening := newScene(t, 0).opening(connect)
	sockets.Turn = new(lastframes.Registry).Join("main", opening.Connect, r.Pending)
	r.Start(driver, sockets, opening)
	requireBytes(t, far[broker], connect)
	_, err = far[broker].Write(connack)
	must(t, err)
	requireBytes(t, far[client], connack)
	return r, far
}

func requireBytes(t *testing.T, from net.Conn, want []byte) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(from, got)
	must(t, err)
	if !bytes.Equal(got, want) {
		t.Fatalf("got %.40q, want %.40q", got, want)
	}
}

func TestASlowReaderSlowsItsSender(t *testing.T) {
	for name, from := range sides {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, far := startOn(t, pipe, "0000")
			flood := bytes.Repeat(encode(t, `30 ['t' "`+strings.Repeat("x", 1000)+`"]`), 2000)

			must(t, far[from].SetWriteDeadline(time.Now().Add(300*time.Millisecond)))
			taken, err := far[from].Write(flood)
			if !errors.Is(err, os.ErrDeadlineExceeded) || taken > 4*maxBacklog {
				t.Fatalf("the relay took %d bytes that nobody reads (%v)", taken, err)
			}

			must(t, far[from].SetWriteDeadline(time.Time{}))
			written := make(chan error, 1)
			go func() {
				_, err := far[from].Write(flood[taken:])
				written <- err
			}()
			requireBytes(t, far[from.Reverse()], flood)
			must(t, <-written)
		})
	}
}
