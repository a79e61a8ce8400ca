package proxy

import (
	"bytes"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestAClientThatNeverWaitsLosesNothing(t *testing.T) {
	s := start(t, lenient.Options{Faults: lenient.Faults{DieOnBrokenPipe: true}}, "")
	subscriber := s.connect(packet.V311, "subscriber")
	subscriber.Subscribe(1, "t")
	connect := probe.Clean(packet.V311, "hasty")
	all := connect.Append(nil)
	for i, payload := range []string{"one", "two"} {
		message := probe.Message("t", 1, payload)
		message.ID = packet.ID(i + 1)
		all = message.Append(all, packet.V311)
	}
	hasty := testbed.Dial(t, s.addr)
	testbed.Must(t, hasty.Raw.SendRaw(new(packet.Disconnect).Append(all, packet.V311)))
	hasty.Raw.Close()
	subscriber.Receive("one", "two")
	s.logged(`"by":"client","reason":"DISCONNECT"`)
	subscriber.Ping()
}

func TestMessagesLargerThanEveryBufferPassInOrder(t *testing.T) {
	s := start(t, lenient.Options{}, "")
	subscriber := s.connect(packet.V5, "subscriber")
	subscriber.Subscribe(1, "t")
	payloads := []string{strings.Repeat("a", 6<<20), "b", strings.Repeat("c", 100<<10), "d"}
	s.connect(packet.V5, "publisher").Publish("t", 1, payloads...)
	subscriber.Receive(payloads...)
}

func TestAViolationFiresTheWill(t *testing.T) {
	s := start(t, lenient.Options{}, "")
	watcher := s.connect(packet.V311, "watcher")
	watcher.Subscribe(0, "will")
	c := testbed.Connect(t, s.addr, withWill(packet.V5, packet.Will{Topic: []byte("will"), Payload: []byte("gone")}))
	c.SendHex("80 07 0001 00 0001 74 00")
	s.disconnected(c, packet.MalformedPacket)
	watcher.Receive("gone")
	s.logged(`"by":"mqttwall","reason":"the client broke subscribe.flags`)
}

func TestASilentClientIsCut(t *testing.T) {
	s := start(t, lenient.Options{}, "")
	connect := probe.Clean(packet.V5, "silent")
	connect.KeepAlive = 1
	// The broker must not be the one who notices.
	cable := testbed.Forward(t, s.broker.Addr())
	s.write(cable.Addr(), "")
	_, err := s.ReloadFile()
	testbed.Must(t, err)
	c := testbed.Connect(t, s.addr, connect)
	cable.Freeze()
	s.disconnected(c, packet.KeepAliveTimeout)
}

func TestASubscriberThatStopsReadingIsClosed(t *testing.T) {
	s := start(t, lenient.Options{}, "[limits]\nwrite_timeout = '200ms'")
	s.connect(packet.V311, "stuck").Subscribe(0, "t")
	payload := bytes.Repeat([]byte("x"), 1<<20)
	for range 12 {
		s.broker.Inject(packet.Publish{Topic: []byte("t"), Payload: payload})
	}
	s.logged("the client stopped reading")
	testbed.Eventually(t, "the broker's release", func() bool { return s.broker.Holdings().Connections == 0 })
}

func TestASlowedClientGetsEverythingThrough(t *testing.T) {
	s := start(t, lenient.Options{}, "[policy]\nmessages_per_second = 100")
	c := s.connect(packet.V311, "eager")
	message := probe.Message("t", 0, "x")
	testbed.Must(t, c.Raw.SendRaw(bytes.Repeat(message.Append(nil, packet.V311), 120)))
	c.Ping()
	if n := len(s.broker.Routed()); n != 120 {
		t.Fatalf("the broker got %d messages", n)
	}
}

func TestTheLogSaysThatTheBrokerHungUp(t *testing.T) {
	s := start(t, lenient.Options{}, "")
	c := s.connect(packet.V311, "dev")
	s.broker.Kick("dev")
	c.ExpectClose()
	s.logged(`"by":"broker"`)
}
