package listen_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/edge/listen"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
)

// unfinished is a handshake message that lacks its last byte, in records.
func unfinished(kind byte, size int) (records string) {
	message := string([]byte{kind, byte(size >> 16), byte(size >> 8), byte(size)}) + strings.Repeat("\x00", size-1)
	for part := range slices.Chunk([]byte(message), 16<<10) {
		records += string([]byte{22, 3, 3, byte(len(part) >> 8), byte(len(part))}) + string(part)
	}
	return records
}

// helloOnly is a client's socket that lets its first write through.
type helloOnly struct {
	net.Conn
	sent bool
}

func (h *helloOnly) Write(p []byte) (int, error) {
	if h.sent {
		return 0, net.ErrClosed
	}
	h.sent = true
	return h.Conn.Write(p)
}

// It measures the whole process, so it does not run in parallel. The figures leave out the stacks.
func TestWhatAnUnfinishedHandshakeKeeps(t *testing.T) {
	const clients, clientHello, certificate = 32, 1, 11
	ca := testca.New(t, "root")
	request := "GET / HTTP/1.1\r\n"
	for i := 0; len(request) < 32<<10-10; i++ {
		request += fmt.Sprintf("%x:\n", i)
	}
	for _, c := range []struct {
		name, config, sent string
		afterHello         bool
		kiB                int64
	}{
		{"PROXY", plainListener + "proxy_from = [\"127.0.0.1/32\"]\n", "\r\n\r\n\x00\r\nQUIT\n\x21\x11\x10\x00" + strings.Repeat("\x00", 4095), false, 16},
		{"WebSocket", wsListener, request, false, 56},
		{"TLS hello", tlsListener + tlsTable(ca), unfinished(clientHello, 64<<10), false, 224},
		{"TLS certificate", tlsListener + tlsTable(ca), unfinished(certificate, 256<<10), true, 672},
	} {
		t.Run(c.name, func(t *testing.T) {
			admitted := places(0)
			e := startIn(t, t.TempDir(), c.config, listen.Options{Connections: admitted})
			before := storetest.Heap()
			for range clients {
				conn := dial(t, e.addr())
				if c.afterHello {
					cfg := with(ca.ClientTLS(), func(c *tls.Config) { c.ServerName, c.MaxVersion = "127.0.0.1", tls.VersionTLS12 })
					_ = tls.Client(&helloOnly{Conn: conn}, cfg).HandshakeContext(t.Context())
				}
				send(t, conn, c.sent)
			}
			var each int64
			testbed.Eventually(t, "the server to have read it all", func() bool {
				last := each
				each = (storetest.Heap() - before) / clients
				return admitted.Use().Pending == clients && each >= int64(len(c.sent)) && each == last
			})
			if t.Logf("%d KiB", each>>10); each>>10 > c.kiB {
				t.Errorf("a connection keeps %d KiB, want %d at most", each>>10, c.kiB)
			}
		})
	}
}

func TestAHelloWithEndlessProtocolsWaitsForNoTurn(t *testing.T) {
	t.Parallel()
	ca := testca.New(t, "root")
	e := start(t, tlsListener+tlsTable(ca))
	offering := func(n int) *tls.Config {
		return with(ca.ClientTLS(), func(c *tls.Config) { c.NextProtos = slices.Repeat([]string{"x"}, n) })
	}
	e.served(offering(256))
	e.refuses(offering(257))
	e.waitAudit("handshake.tls", "more than 256 ALPN protocols")
}
