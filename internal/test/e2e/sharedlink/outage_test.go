package sharedlink_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func linkLogin(password string) string {
	return fmt.Sprintf("username = \"wall\"\npassword = %q\n", password)
}

func TestALoginThatResumedDuringAnOutageIsCheckedAfterIt(t *testing.T) {
	t.Parallel()
	users := map[string]string{"wall": "right", "ann": "secret", "bob": "secret"}
	s := onLenient(t, lenient.Options{Faults: lenient.Mosquitto(), Users: users}, "", shared+linkLogin("right")+"[sessions]\nafter_outage = \"stay\"\n")
	login := func(user string) packet.Connect { return probe.Login(probe.Persistent(v311, user), user, "secret") }
	for _, user := range []string{"ann", "bob"} {
		testbed.Connect(t, s.Addr, login(user)).Raw.Disconnect()
	}
	s.waitAway(2)
	s.broker.Change(func(o *lenient.Options) {
		o.Refusal, o.Users = packet.Connack{Code: packet.ServerUnavailable}, map[string]string{"wall": "right", "bob": "secret"}
	})
	testbed.Must(t, s.broker.Restart(true))
	s.waitMetric(`shared_link_up{upstream="main"}`, 0)
	// A login that was accepted a moment ago would speak for these.
	var ann *testbed.Client
	testbed.Eventually(t, "a resume without the broker", func() bool {
		ann = testbed.Resume(t, s.Addr, login("ann"))
		return len(s.Audit(testbed.Record{"rule": "session.offline_resume", "client_id": "ann"})) > 0
	})
	bob := testbed.Resume(t, s.Addr, login("bob"))
	ann.Publish("up", 1, "revoked")
	bob.Publish("up", 1, "valid")
	s.broker.Change(func(o *lenient.Options) { o.Refusal = packet.Connack{} })
	s.WaitAudit(testbed.Record{"rule": "link.refused", "client_id": "ann"})
	ann.ExpectClose()
	testbed.WaitRouted(t, s.broker, "up", "valid")
	bob.Ping()
}

func TestGoingBackWaitsForWhatTheBrokerHasQueuedForARefusedLink(t *testing.T) {
	t.Parallel()
	s := onLenient(t, lenient.Options{Faults: lenient.Mosquitto(), Users: map[string]string{"wall": "right", "ann": "secret"}}, "", shared+linkLogin("right"))
	s.waitUp()
	connect := probe.Login(probe.Persistent(v311, "device"), "ann", "secret")
	device := testbed.Connect(t, s.Addr, connect)
	device.Subscribe(1, "cmd/x")
	device.Raw.Disconnect()
	s.waitAway(1)
	s.Stop()
	s.Configure(s.config(shared + linkLogin("wrong")))
	s.Start()
	s.WaitAudit(testbed.Record{"rule": "shared.refused"})
	s.broker.Inject(probe.Message("cmd/x", 1, "queued"))
	s.Reload(s.config(linkLogin("wrong")))
	testbed.Eventually(t, "the session's own link", func() bool { return len(s.broker.Session("device").Filters) > 0 })
	s.Reload(s.config(linkLogin("right")))
	s.WaitAudit(testbed.Record{"rule": "shared.retired"})
	testbed.Resume(t, s.Addr, connect).Receive("queued")
}

func TestAnOversizedMessageDoesNotStopTheLink(t *testing.T) {
	t.Parallel()
	s := onLenient(t, lenient.Options{Faults: lenient.Mosquitto()}, only311+"max_packet_size = \"4KiB\"\n", shared)
	device := s.device(v311, "device", "cmd/x")
	s.office().Publish("cmd/x", 1, large(8000), "behind")
	device.Receive("behind")
}

func TestAnOpenMessagePinsOnlyItsOwnBody(t *testing.T) {
	t.Parallel()
	s := onLenient(t, lenient.Options{}, "", shared)
	a, b, office := s.device(v311, "a", "cmd/all"), s.device(v311, "b", "cmd/all"), s.office()
	office.Publish("cmd/all", 1, "open")
	a.Peek("open")
	b.Receive("open")
	const size = 50_000
	office.Publish("cmd/all", 1, large(size))
	a.Receive(large(size))
	b.Receive(large(size))
	testbed.Eventually(t, "the body to go", func() bool { return s.storedBytes() < size })
}

func TestAWrongPasswordOnARunningLinkShowsAndHoldsNoSubackUp(t *testing.T) {
	t.Parallel()
	s := onLenient(t, lenient.Options{Users: map[string]string{"wall": "right", "ann": "secret"}}, "", shared+linkLogin("right"))
	s.waitUp()
	s.Reload(s.config(shared + linkLogin("wrong")))
	s.waitMetric(`shared_link_connections{upstream="main"}`, 2)
	testbed.Connect(t, s.Addr, probe.Login(probe.Persistent(v311, "device"), "ann", "secret")).Subscribe(1, "cmd/x")
	if warning := s.Trouble(); !strings.Contains(warning, "refuses the shared link's login") {
		t.Errorf("status says %s", warning)
	}
}

func TestGoingBackNeedsOnlyOneSpareConnection(t *testing.T) {
	t.Parallel()
	s := onWolf(t, shared)
	s.sleepers(7)
	s.Reload(s.config(""))
	s.waitMetric(`links{state="up",upstream="main"}`, 7)
	testbed.Eventually(t, "every session to have its own link", func() bool {
		return !slices.ContainsFunc([]int{0, 1, 2, 3, 4, 5, 6}, func(i int) bool { return len(s.broker.Session(fmt.Sprint("meter", i)).Filters) == 0 })
	})
}
