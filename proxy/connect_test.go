package proxy

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestABrokerThatIsDownIsUnavailableInEachVersion(t *testing.T) {
	s := start(t, lenient.Options{}, "")
	s.broker.Stop()
	for _, v := range versions {
		s.refused(probe.Clean(v, "dev"), packet.ServerUnavailable)
	}
	s.logged("cannot reach the broker")
}

func TestAnUnfinishedConnectTimesOut(t *testing.T) {
	s := start(t, lenient.Options{}, "[limits]\nconnect_timeout = '50ms'")
	c := testbed.Dial(t, s.addr)
	c.SendHex("10 0d 00 04")
	c.ExpectClose()
	s.logged(`"check":"connect.timeout"`)
	s.brokerSawNoConnect()
}

func TestAnOversizeConnectIsRefusedFromItsHeader(t *testing.T) {
	s := start(t, lenient.Options{}, "")
	c := testbed.Dial(t, s.addr)
	c.SendHex("10 ff ff 7f")
	c.ExpectClose()
	s.logged(`"check":"connect.size"`)
}

func TestNameAndLevelThatDisagreeAreRefused(t *testing.T) {
	s := start(t, lenient.Options{}, "")
	c := testbed.Dial(t, s.addr)
	c.SendHex("10 0d 00 04 4d 51 54 54 03 02 00 3c 00 01 61")
	if last := c.ExpectClose(); len(last) != 1 || string(last[0].Raw) != "\x20\x02\x00\x01" {
		t.Fatalf("got %v", last)
	}
	s.brokerSawNoConnect()
}

func TestRulesJudgeTheClientAndItsWillBeforeTheBrokerIsDialled(t *testing.T) {
	s := start(t, lenient.Options{}, denySecret+"[[rule]]\nname = 'out'\naction = 'deny'\non = ['connect']\nclient_ids = ['bad']")
	for _, v := range versions {
		s.refused(probe.Login(probe.Clean(v, "bad"), "user", "hunter2"), packet.NotAuthorized)
		s.refused(withWill(v, packet.Will{Topic: []byte("secret/will")}), packet.NotAuthorized)
	}
	s.logged(`"rule":"out"`)
	s.logged(`"topic":"secret/will"`)
	s.brokerSawNoConnect()
	if strings.Contains(s.output.String(), "hunter2") {
		t.Error("a password reached a log")
	}
}

func TestAWillThatTheACLFileDeniesIsTakenOut(t *testing.T) {
	s := start(t, lenient.Options{}, "")
	testbed.WriteFile(t, s.dir, "acl", "topic readwrite open/#\n")
	s.reload("[policy]\nacl_file = 'acl'")
	testbed.Connect(t, s.addr, withWill(packet.V311, packet.Will{Topic: []byte("closed")}))
	if got := s.broker.Received(packet.CONNECT); len(got) != 1 || got[0].Connect.Will != nil {
		t.Fatalf("the broker got %v", got)
	}
}

func TestAConnectThatWouldBreakTheBrokerIsRefused(t *testing.T) {
	s := start(t, lenient.Options{}, "max_packet_size = '200B'\nmax_will_size = '10B'\nmax_qos = 1")
	topic := []byte("will")
	s.refused(probe.Clean(packet.V5, strings.Repeat("x", 200)), packet.PacketTooLarge)
	for _, v := range versions {
		s.refused(withWill(v, packet.Will{Topic: topic, Payload: make([]byte, 11)}), packet.QuotaExceeded)
		s.refused(withWill(v, packet.Will{Topic: topic, QoS: 2}), packet.QoSNotSupported)
	}
	s.brokerSawNoConnect()
	testbed.Connect(t, s.addr, withWill(packet.V5, packet.Will{Topic: topic, QoS: 1, Payload: make([]byte, 10)}))
}

func TestAnExceptionCoversTheConnectItself(t *testing.T) {
	s := start(t, lenient.Options{}, "[[exception]]\nchecks = ['connect.flags']\naction = 'repair'\nclient_ids = ['a']")
	named, other := testbed.Dial(t, s.addr), testbed.Dial(t, s.addr)
	named.SendHex("12 0d 00 04 4d 51 54 54 04 02 00 3c 00 01 61")
	other.SendHex("12 0d 00 04 4d 51 54 54 04 02 00 3c 00 01 62")
	named.Expect(packet.CONNACK)
	other.ExpectClose()
	if got := s.broker.Received(packet.CONNECT); len(got) != 1 || got[0].Raw[0] != 0x10 {
		t.Fatalf("the broker got %v", got)
	}
}

func TestConnectionsPastTheCapWaitForASlot(t *testing.T) {
	s := start(t, lenient.Options{}, "[limits]\nmax_connections = 1")
	waiting := func(id string) *testbed.Client {
		c, connect := testbed.Dial(t, s.addr), probe.Clean(packet.V311, id)
		testbed.Must(t, c.Raw.SendRaw(connect.Append(nil)))
		if _, err := c.Raw.Await(50*time.Millisecond, probe.Any); !errors.Is(err, probe.ErrTimeout) {
			t.Fatalf("%s did not have to wait: %v", id, err)
		}
		return c
	}
	first := s.connect(packet.V311, "first")
	second := waiting("second")
	s.logged("max_connections is reached")
	first.Raw.Disconnect()
	second.Expect(packet.CONNACK)
	third := waiting("third")
	s.reload("[limits]\nmax_connections = 2")
	third.Expect(packet.CONNACK)
}

func TestAnAddressGetsItsConnectionsBack(t *testing.T) {
	s := start(t, lenient.Options{}, "[policy]\nmax_connections_per_address = 1")
	first := s.connect(packet.V311, "first")
	testbed.Dial(t, s.addr).ExpectClose()
	s.logged(`"rule":"policy.max_connections_per_address"`)
	first.Raw.Disconnect()
	testbed.Eventually(t, "a second connection", func() bool {
		c := testbed.Dial(t, s.addr)
		defer c.Raw.Close()
		_, err := c.Raw.Connect(probe.Clean(packet.V311, "second"))
		return err == nil
	})
}

func TestFailedLoginsEarnABanButAnOutageDoesNot(t *testing.T) {
	s := start(t, lenient.Options{Users: map[string]string{"user": "right"}}, "[bans]\nfailed_logins = 2")
	state := s.broker.Stop()
	wrong := probe.Login(probe.Clean(packet.V5, "dev"), "user", "wrong")
	for range 3 {
		s.refused(wrong, packet.ServerUnavailable)
	}
	testbed.Must(t, s.broker.Start(state))
	for range 2 {
		if _, err := testbed.Dial(t, s.addr).Raw.Connect(wrong); !errors.As(err, new(*probe.RefusedError)) {
			t.Fatal(err)
		}
	}
	s.logged(`"event":"banned"`)
	testbed.Dial(t, s.addr).ExpectClose()
}

func TestAWrongLengthDrawsNoPasswordIntoTheLogs(t *testing.T) {
	s := start(t, lenient.Options{}, "")
	connect := probe.Login(probe.Clean(packet.V311, "dev"), "user", "hunter2")
	for field, record := range map[string]string{"dev": `"client_id":"dev","remote"`, "user": `"username":"user","remote"`} {
		frame := connect.Append(nil)
		at := bytes.Index(frame, []byte(field))
		frame[at-1] = byte(len(frame) - at)
		c := testbed.Dial(t, s.addr)
		c.SendHex(hex.EncodeToString(frame))
		c.ExpectClose()
		c.Raw.Close()
		s.logged(record)
	}
	s.stop()
	if logs := s.output.String(); strings.Contains(logs, "hunter2") || strings.Contains(logs, hex.EncodeToString([]byte("hunter2"))) {
		t.Fatal("the password was logged")
	}
}

func TestAnOversizeSubscribeIsRefusedFromItsHeader(t *testing.T) {
	s := start(t, lenient.Options{}, "")
	c := s.connect(packet.V5, "dev")
	c.SendHex("82 ff ff 7f")
	s.disconnected(c, packet.PacketTooLarge)
	s.logged(`"check":"subscribe.size"`)
}
