package listen_test

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/listen"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
)

func listenerAt(addr string) string { return fmt.Sprintf("[[listener]]\nurl = \"mqtt://%s\"\n", addr) }

func listens(t *testing.T, addr string) bool {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
	return err == nil && conn.Close() == nil
}

func TestReloadAddsAndRemovesListenersAndClosesNoConnection(t *testing.T) {
	t.Parallel()
	gone, kept, added := testbed.Addr(t), testbed.Addr(t), testbed.Addr(t)
	e := start(t, listenerAt(gone)+listenerAt(kept))
	conns := []net.Conn{dial(t, gone), dial(t, kept)}
	for _, conn := range conns {
		testbed.Must(t, ping(conn))
	}
	testbed.Must(t, e.Reload(e.parse(listenerAt(added)+listenerAt(kept)+`name = "renamed"`)))
	for _, conn := range append(conns, dial(t, added), dial(t, kept)) {
		testbed.Must(t, ping(conn))
	}
	testbed.Eventually(t, "the old port to close", func() bool { return !listens(t, gone) })
	if got := e.Addresses()[1]; got.Name != "renamed" || got.Addr.String() != kept {
		t.Errorf("got %+v", got)
	}
}

func TestFailedReloadChangesNothing(t *testing.T) {
	t.Parallel()
	e, other, added := start(t, plainListener), start(t, plainListener), testbed.Addr(t)
	err := e.Reload(e.parse(listenerAt(added) + listenerAt(other.addr())))
	if err == nil || !strings.Contains(err.Error(), other.addr()) {
		t.Errorf("got %v; want the busy address named", err)
	}
	testbed.Eventually(t, "the new port to close", func() bool { return !listens(t, added) })
	testbed.Must(t, ping(dial(t, e.addr())))
}

func TestBothFamiliesOnOnePort(t *testing.T) {
	t.Parallel()
	probe, err := new(net.ListenConfig).Listen(t.Context(), "tcp6", "[::1]:0")
	addrs := []string{testbed.Addr(t)}
	if err == nil { // A machine without IPv6 still runs the other half.
		testbed.Must(t, probe.Close())
		addrs = append(addrs, fmt.Sprintf("[::1]:%d", testca.Port(addrs[0])))
	}
	var toml strings.Builder
	for _, addr := range addrs {
		toml.WriteString(listenerAt(addr))
	}
	e := start(t, toml.String())
	for _, addr := range addrs {
		testbed.Must(t, ping(dial(t, addr)))
		if got := e.last(); got.Local.String() != addr || got.Remote.Addr() != got.Local.Addr() {
			t.Errorf("%s: from %s to %s", addr, got.Remote, got.Local)
		}
	}
	t.Log("tested", addrs)
}

func TestSlotsAreSharedByListenersAndAlwaysGivenBack(t *testing.T) {
	t.Parallel()
	ca, free := testca.New(t, "root"), places(1)
	var admitted atomic.Int32
	e := startIn(t, t.TempDir(), tlsListener+tlsTable(ca)+plainListener, listen.Options{
		Connections: free,
		Admit: func(string, netip.AddrPort) (func(), bool) {
			admitted.Add(1)
			return func() { admitted.Add(-1) }, true
		},
	})
	e.refuses(testca.Trusting())
	first, err := e.tryTLS(ca.ClientTLS())
	testbed.Must(t, err)
	second := dial(t, e.Addresses()[1].Addr.String())
	testbed.Must(t, second.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
	if err := ping(second); !os.IsTimeout(err) {
		t.Fatalf("a second connection did not wait for the one slot: %v", err)
	}
	testbed.Must(t, first.Close())
	testbed.Must(t, second.SetReadDeadline(time.Now().Add(testbed.Patience)))
	testbed.Must(t, expectPing(second))
	e.conns()[0].Free() // a second time
	testbed.Must(t, second.Close())
	testbed.Eventually(t, "all to be given back", func() bool { return free.Use().Files == 0 && admitted.Load() == 0 })
}

func TestPanicEndsOneConnection(t *testing.T) {
	t.Parallel()
	e := startIn(t, t.TempDir(), plainListener, listen.Options{Connections: places(1), Handle: func(*listen.Conn) { panic("a bug") }})
	for range 2 {
		if err := ping(dial(t, e.addr())); err == nil || os.IsTimeout(err) {
			t.Fatalf("got %v; want the connection closed", err)
		}
	}
	e.waitLog("a bug")
}

func TestCloseEndsHandshakesButNotConnections(t *testing.T) {
	t.Parallel()
	ca := testca.New(t, "root")
	e := start(t, tlsListener+"handshake_timeout = \"1h\"\n"+tlsTable(ca))
	silent := dial(t, e.addr())
	open, err := e.tryTLS(ca.ClientTLS())
	testbed.Must(t, err)
	e.Close()
	if err := expectPing(silent); err == nil || os.IsTimeout(err) || len(e.audited()) > 0 {
		t.Errorf("the silent connection: %v, audited %+v", err, e.audited())
	}
	testbed.Must(t, ping(open))
}
