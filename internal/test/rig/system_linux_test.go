package rig

import (
	"net"
	"net/netip"
	"testing"
)

func TestOnlyAListenerCountsAsListening(t *testing.T) {
	port, err := ReservePort()
	must(t, err)
	defer port.Free()
	want := func(listening bool, when string) {
		t.Helper()
		if isListening(netip.MustParseAddrPort(port.Addr())) != listening {
			t.Errorf("%s, want listening to be %t", when, listening)
		}
	}
	want(false, "at first")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", port.Addr())
	must(t, err)
	want(true, "with a listener")

	client, err := new(net.Dialer).DialContext(t.Context(), "tcp", port.Addr())
	must(t, err)
	defer client.Close()
	accepted, err := listener.Accept()
	must(t, err)
	must(t, listener.Close())
	want(false, "with an accepted connection only")
	must(t, accepted.Close())
	want(false, "while that is closing")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
