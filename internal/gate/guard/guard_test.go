package guard

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/rules"
)

var (
	start  = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	office = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	ip     = netip.MustParseAddr
)

func admit(t *testing.T, a *Addresses, addr string, after time.Duration, want Refusal) {
	t.Helper()
	if got := a.Admit(ip(addr), start.Add(after)); got != want {
		t.Errorf("%s after %v: got %q, want %q", addr, after, got, want)
	}
}

func TestConnectionsPerAddress(t *testing.T) {
	a := NewAddresses()
	admit(t, a, "192.0.2.1", 0, Admitted)
	a.Configure(AddressLimits{MaxConnections: 1, Exempt: office})
	admit(t, a, "::ffff:192.0.2.1", 0, TooManyConnections)
	admit(t, a, "192.0.2.2", 0, Admitted)
	admit(t, a, "2001:db8::1", 0, Admitted)
	admit(t, a, "2001:db8::ffff:2", 0, TooManyConnections)
	admit(t, a, "2001:db8:0:1::1", 0, Admitted)
	admit(t, a, "10.0.0.1", 0, Admitted)
	admit(t, a, "::ffff:10.0.0.1", 0, Admitted)
	for _, addr := range []string{"192.0.2.1", "192.0.2.2", "2001:db8::1", "2001:db8:0:1::1", "10.0.0.1", "10.0.0.1"} {
		a.Free(ip(addr))
	}
	if len(a.open) != 0 {
		t.Errorf("still counted: %v", a.open)
	}
}

func TestRefusedAttemptsDoNotPutOffTheNextTurn(t *testing.T) {
	a := NewAddresses()
	a.Configure(AddressLimits{ConnectsPerMinute: 2})
	admit(t, a, "192.0.2.1", 0, Admitted)
	admit(t, a, "192.0.2.1", 0, Admitted)
	for s := range 30 {
		admit(t, a, "192.0.2.1", time.Duration(s)*time.Second, ConnectingTooOften)
	}
	admit(t, a, "192.0.2.1", 30*time.Second, Admitted)
}

func TestBans(t *testing.T) {
	b, addr := NewBans(), ip("2001:db8::1")
	settings := BanSettings{Violations: 2, Window: time.Minute, Duration: time.Hour, Exempt: office}
	b.Configure(settings)
	offend := func(addr netip.Addr, o Offence, after time.Duration, want bool) {
		t.Helper()
		if _, got := b.Count(addr, o, start.Add(after)); got != want {
			t.Fatalf("%s of %s after %v: banned %v", o, addr, after, got)
		}
	}
	for range 3 {
		offend(addr, FailedLogin, 0, false)
		offend(ip("10.0.0.1"), Violation, 0, false)
	}
	offend(addr, Violation, 0, false)
	offend(addr, Violation, 2*time.Minute, false)
	offend(ip("2001:db8::2"), Violation, 3*time.Minute, true)
	offend(addr, Violation, 4*time.Minute, false)

	end := start.Add(63 * time.Minute)
	if list := b.List(start); len(list) != 1 || list[0].Network.String() != "2001:db8::/64" || !list[0].Until.Equal(end) {
		t.Errorf("listed %v", list)
	}
	if !b.Banned(addr, end.Add(-1)) || len(b.List(end)) != 0 || b.Banned(addr, end) {
		t.Error("the ban does not end at its time")
	}

	offend(addr, Violation, 0, false)
	offend(addr, Violation, 0, true)
	if !b.Lift(addr, start) || b.Banned(addr, start) || b.Lift(addr, start) {
		t.Error("the ban was not lifted, or twice")
	}

	offend(addr, Violation, 0, false)
	offend(addr, Violation, 0, true)
	b.Configure(BanSettings{})
	if b.Banned(addr, start) {
		t.Error("the ban outlived its setting")
	}
}

func TestACrowdFillsNoTableAndLiftsNoBan(t *testing.T) {
	a, b, first := NewAddresses(), NewBans(), ip("192.0.2.1")
	a.Configure(AddressLimits{ConnectsPerMinute: 1})
	b.Configure(BanSettings{Violations: 2, Window: time.Minute, Duration: time.Hour})
	b.Count(first, Violation, start)
	b.Count(first, Violation, start)
	for i, addr := 0, ip("198.18.0.0"); i < maxSources+10; i, addr = i+1, addr.Next() {
		a.Admit(addr, start)
		a.Free(addr)
		b.Count(addr, Violation, start)
	}
	if a.connects.Len() != maxSources || b.tallies[Violation].Len() != maxSources || !b.Banned(first, start) {
		t.Errorf("%d rates, %d tallies, bans %v", a.connects.Len(), b.tallies[Violation].Len(), b.List(start))
	}
}

func TestThrottle(t *testing.T) {
	var throttle Throttle
	limits := rules.Limits{MessagesPerSecond: 10, BytesPerSecond: 1000}
	for i, c := range []struct {
		after           time.Duration
		messages, bytes int
		wait            time.Duration
		rule            string
	}{
		{0, 10, 100, 0, ""},
		{0, 1, 10, 100 * time.Millisecond, MessageRateRule},
		{200 * time.Millisecond, 1, 10, 0, ""},
		{time.Hour, 1, 5000, 4 * time.Second, ByteRateRule}, // a quiet hour saves up only a second
		{time.Hour + 4*time.Second, 0, 0, 0, ""},
	} {
		if wait, rule := throttle.Take(limits, c.messages, c.bytes, start.Add(c.after)); wait != c.wait || rule != c.rule {
			t.Errorf("step %d: got %v, %q", i, wait, rule)
		}
	}
	if wait, _ := throttle.Take(rules.Limits{}, 1e6, 1e9, start); wait != 0 {
		t.Errorf("waits %v without a limit", wait)
	}
}

func TestSubscriptions(t *testing.T) {
	var s Subscriptions
	a, b := []byte("a"), []byte("b")
	if !s.Add(a, 1) || s.Add(b, 1) || !s.Add(a, 1) {
		t.Error("want room for one filter, also when it is repeated")
	}
	s.Remove(a)
	if !s.Add(b, 1) || !s.Add(a, 0) {
		t.Error("want room after a removal, and without a limit")
	}
}

func TestBlocksSurviveJSON(t *testing.T) {
	var first, second Blocks
	for _, b := range []Block{
		{Kind: BlockClientID, Value: "stolen"}, {Kind: BlockUsername, Value: "eve"},
		{Kind: BlockCertificate, Value: strings.Repeat("AB:", 31) + "AB"}, {Kind: BlockCertificate, Value: "CN=m1"},
	} {
		if err := first.Add(b); err != nil {
			t.Fatal(err)
		}
	}
	stored, err := json.Marshal(first.List())
	var loaded []Block
	if err != nil || json.Unmarshal(stored, &loaded) != nil {
		t.Fatal(err, string(stored))
	}
	for _, b := range loaded {
		if err := second.Add(b); err != nil {
			t.Fatal(err)
		}
	}
	for client, want := range map[rules.Client]bool{
		{ID: "stolen"}: true, {Username: "eve"}: true, {ID: "eve", Cert: &rules.Certificate{}}: false,
		{Cert: &rules.Certificate{Fingerprint: strings.Repeat("ab", 32)}}: true, {Cert: &rules.Certificate{Subject: "CN=m1"}}: true,
	} {
		if _, got := second.Match(client); got != want {
			t.Errorf("%+v: blocked %v", client, got)
		}
	}
	if !second.Lift(BlockCertificate, strings.Repeat("ab", 32)) || second.Lift(BlockUsername, "stolen") || len(second.List()) != 3 {
		t.Errorf("after lifting one: %v", second.List())
	}
	if first.Add(Block{Kind: BlockUsername}) == nil || first.Add(Block{Kind: "address", Value: "x"}) == nil {
		t.Error("a block on nothing, or of an unknown kind, was taken")
	}
}
