package wsconn

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"io"
	"net"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func connected(t *testing.T) (dialled, accepted *conn) {
	t.Helper()
	socket, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	defer socket.Close()
	near, err := new(net.Dialer).DialContext(t.Context(), "tcp", socket.Addr().String())
	testbed.Must(t, err)
	far, err := socket.Accept()
	testbed.Must(t, err)
	for _, end := range []net.Conn{near, far} {
		testbed.Must(t, end.SetDeadline(time.Now().Add(testbed.Patience)))
		t.Cleanup(func() { _ = end.Close() })
	}
	served := make(chan net.Conn)
	go func() {
		server, _ := Accept(far, Policy{}) // A failure fails the Dial too.
		served <- server
	}()
	client, err := Dial(t.Context(), near, &url.URL{Scheme: "ws", Host: socket.Addr().String()})
	testbed.Must(t, err)
	return client.(*conn), (<-served).(*conn)
}

func publish(size int) []byte {
	body := make([]byte, size)
	_, _ = rand.Read(body)
	return append(binary.AppendUvarint([]byte{0x30}, uint64(size)), body...)
}

func bothWays(t *testing.T, test func(from, to *conn)) {
	t.Helper()
	test(connected(t))
	dialled, accepted := connected(t)
	test(accepted, dialled)
}

func TestPacketsInPiecesAreOneMessageEach(t *testing.T) {
	t.Parallel()
	// The totals lie on both sides of each change in how a frame gives its length.
	packets := [][]byte{publish(0), publish(123), publish(124), publish(65531), publish(65532), publish(1)}
	for _, piece := range []int{3, 7, 1000, 1 << 20} {
		bothWays(t, func(from, to *conn) {
			go func() {
				for part := range slices.Chunk(slices.Concat(packets...), piece) {
					_, _ = from.Write(part) // A failure shows at the other end.
				}
			}()
			for _, want := range packets {
				if _, got, err := to.ws.Read(t.Context()); err != nil || !bytes.Equal(got, want) {
					t.Fatalf("pieces of %d: got %d bytes, want %d: %v", piece, len(got), len(want), err)
				}
			}
		})
	}
}

func TestALargePacketIsNotGatheredAndAPongWaitsForItsEnd(t *testing.T) {
	t.Parallel()
	bothWays(t, func(from, to *conn) {
		large, start := publish(1<<20), make([]byte, 1000)
		_, err := from.Write(large[:len(start)])
		testbed.Must(t, err)
		_, err = io.ReadFull(to, start)
		testbed.Must(t, err)

		go func() { _, _ = io.Copy(io.Discard, from) }()
		ponged := make(chan error)
		go func() { ponged <- to.ws.Ping(t.Context()) }()
		testbed.Eventually(t, "the pong to wait", func() bool {
			from.frames.mu.Lock()
			defer from.frames.mu.Unlock()
			return from.frames.control != nil
		})
		go func() { _, _ = from.Write(slices.Concat(large[len(start):], publish(0))) }()
		rest := make([]byte, len(large)-len(start)+2)
		_, err = io.ReadFull(to, rest)
		if err != nil || !bytes.Equal(slices.Concat(start, rest), slices.Concat(large, publish(0))) {
			t.Fatalf("the packet changed on its way: %v", err)
		}
		testbed.Must(t, <-ponged)
	})
}
