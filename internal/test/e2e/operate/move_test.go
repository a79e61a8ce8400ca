package operate_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/embedded"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// twoBrokers is a node in front of two mosquittos, which are the upstreams "main" and "new".
type twoBrokers struct {
	*node
	former, next *testbed.Mosquitto
}

var fleetUsers = map[string]string{"fleet": "secret", "bridge": "secret"}

func inFleet(connect packet.Connect) packet.Connect { return probe.Login(connect, "fleet", "secret") }

func upstreamTable(name string, broker *testbed.Mosquitto) string {
	return fmt.Sprintf("[[upstream]]\nname = %q\nurl = \"mqtt://%s\"\n", name, broker.Addr)
}

func startTwoBrokers(t *testing.T, extra string) *twoBrokers {
	t.Helper()
	options := testbed.MosquittoOptions{Users: fleetUsers}
	s := &twoBrokers{node: newNode(t, nil), former: testbed.StartMosquitto(t, options), next: testbed.StartMosquitto(t, options)}
	s.configureWith(upstreamTable("main", s.former) + upstreamTable("new", s.next) + extra)
	s.start()
	return s
}

// configureWith writes a config that has a listener and the admin server besides these tables.
func (n *node) configureWith(tables string) {
	n.t.Helper()
	n.Configure(fmt.Sprintf("[[listener]]\nurl = \"mqtt://%s\"\n[admin]\nlisten = %q\n%s", n.Addr, n.admin, tables))
}

// application connects straight to a broker, and subscribes to the filters.
func application(t testing.TB, broker *testbed.Mosquitto, filters ...string) *testbed.Client {
	t.Helper()
	client := testbed.Connect(t, broker.Addr, inFleet(probe.Clean(packet.V311, "")))
	if len(filters) > 0 {
		client.Subscribe(1, filters...)
	}
	return client
}

// leaveSession has a device subscribe to cmd/ID and go away.
func (n *node) leaveSession(connect packet.Connect) {
	n.t.Helper()
	device := testbed.Connect(n.t, n.Addr, connect)
	device.Subscribe(1, "cmd/"+string(connect.ClientID))
	device.Raw.Disconnect()
	n.awaitSession(string(connect.ClientID), "the device to be away", func(s api.Session) bool { return s.Device == "away" })
}

func (n *node) awaitLink(clientID, upstream string) {
	n.t.Helper()
	n.awaitSession(clientID, "the link to "+upstream, func(s api.Session) bool { return s.Upstream == upstream && s.Link == "up" })
}

func (n *node) awaitBacklog(clientID string, messages int) {
	n.t.Helper()
	n.awaitSession(clientID, fmt.Sprint("a backlog of ", messages), func(s api.Session) bool { return s.ToDevice.Messages == messages })
}

// command publishes to a device that is away, and waits until its session has the messages.
func (n *node) command(broker *testbed.Mosquitto, clientID string, payloads ...string) {
	n.t.Helper()
	before := call[api.Session](n, http.MethodGet, "sessions/inspect", byID(clientID)).ToDevice.Messages
	application(n.t, broker).Publish("cmd/"+clientID, 1, payloads...)
	n.awaitBacklog(clientID, before+len(payloads))
}

func TestMoveTakesBothQueuesAndTheSubscriptions(t *testing.T) {
	t.Parallel()
	for _, v := range []packet.Version{packet.V311, packet.V5} {
		t.Run(v.String(), func(t *testing.T) {
			t.Parallel()
			s, meter := startTwoBrokers(t, ""), inFleet(probe.Persistent(v, "meter"))
			s.leaveSession(meter)
			s.command(s.former, "meter", "one", "two")
			s.former.Stop()
			s.awaitSession("meter", "the outage", func(s api.Session) bool { return s.Link == "down" })
			device := testbed.Resume(t, s.Addr, meter)
			device.Publish("readings", 1, "a")
			device.Publish("readings", 2, "b")
			device.Raw.Disconnect()
			collector := application(t, s.next, "readings")

			stdout, stderr, err := s.try("sessions", "move", "meter", "--to", "new")
			testbed.Must(t, err)
			wantMatch(t, stdout, `^Moved 1 to new\.$`)
			wantMatch(t, stderr, `warning: the routes send 1 of these clients to another upstream`)
			wantMatch(t, s.WaitAudit(testbed.Record{"event": "admin", "action": "move", "client_id": "meter"})["detail"], `"main" to "new"`)

			collector.Receive("a", "b")
			s.awaitLink("meter", "new")
			s.command(s.next, "meter", "three")
			testbed.Resume(t, s.Addr, meter).Receive("one", "two", "three")
		})
	}
}

func TestMoveSurvivesACrashAndCanBeUndone(t *testing.T) {
	t.Parallel()
	s, meter := startTwoBrokers(t, ""), inFleet(persistent("meter"))
	s.leaveSession(meter)
	s.run("sessions", "move", "meter", "--to", "new")
	s.Kill()
	s.start()
	s.awaitLink("meter", "new")
	application(t, s.former).Publish("cmd/meter", 1, "left on the old broker")
	s.command(s.next, "meter", "from the new broker")

	if _, stderr, err := s.try("sessions", "move", "--from", "new", "--to", "main"); err != nil || stderr != "" {
		t.Fatalf("the move back gave %v: %s", err, stderr)
	}
	s.awaitLink("meter", "main")
	application(t, s.next).Publish("cmd/meter", 1, "left on the new broker")
	application(t, s.former).Publish("cmd/meter", 1, "from the old broker")
	testbed.Resume(t, s.Addr, meter).Receive("from the new broker", "left on the old broker", "from the old broker")
}

func TestMovedDeviceReconnectsWithoutItsWill(t *testing.T) {
	t.Parallel()
	s, meter := startTwoBrokers(t, ""), inFleet(probe.Persistent(packet.V5, "meter"))
	meter.Will = &packet.Will{QoS: 1, Topic: []byte("presence"), Payload: []byte("offline")}
	before, after := application(t, s.former, "presence"), application(t, s.next, "presence")
	device := testbed.Connect(t, s.Addr, meter)

	s.run("sessions", "move", "--all", "--to", "new")
	if code := device.Expect(packet.DISCONNECT).Disconnect.Code; code != packet.AdministrativeAction {
		t.Errorf("the device was told %v", code)
	}
	s.awaitLink("meter", "new")
	testbed.Resume(t, s.Addr, meter).Publish("presence", 1, "online")
	after.Receive("online")
	application(t, s.former).Publish("presence", 1, "nothing came before")
	before.Receive("nothing came before")
}

func TestMoveToABrokerThatRefusesTheLoginLosesNothing(t *testing.T) {
	t.Parallel()
	strict := testbed.StartMosquitto(t, testbed.MosquittoOptions{Users: map[string]string{"other": "secret"}})
	s, meter := startTwoBrokers(t, upstreamTable("strict", strict)), inFleet(persistent("meter"))
	s.leaveSession(meter)
	s.command(s.former, "meter", "kept")
	s.run("sessions", "move", "meter", "--to", "strict")
	s.awaitSession("meter", "the refusal", func(s api.Session) bool { return s.Paused == "credentials" })

	s.run("sessions", "move", "meter", "--to", "main")
	s.awaitLink("meter", "main")
	testbed.Resume(t, s.Addr, meter).Receive("kept")
}

func TestMoveTakesOnlyWhatIsChosenAndNamesWhatIsDamaged(t *testing.T) {
	t.Parallel()
	s := startTwoBrokers(t, "")
	for _, id := range []string{"lamp", "meter-1", "meter-2", "meter-3", "meter-4"} {
		s.leaveSession(inFleet(persistent(id)))
	}
	s.Stop()
	db, err := embedded.Open(filepath.Join(s.Dir, "data", "store"), embedded.Options{MustExist: true})
	testbed.Must(t, err)
	driver := storetest.Driver{T: t, Store: db}
	driver.Write(driver.Acquire("meter-3").Claim, storetest.Put(store.State, row.Record.Key(0), "not a record"))
	testbed.Must(t, db.Close())
	s.start()

	page := call[api.Move](s.node, http.MethodPost, "sessions/move", url.Values{"match": {"meter-*"}, "to": {"new"}, "limit": {"1"}})
	if page.Moved != 1 || page.Next == "" {
		t.Errorf("a page of one gave %+v", page)
	}
	stdout, stderr, err := s.try("sessions", "move", "--match", "meter-*", "--to", "new", "--json")
	var total api.Move
	testbed.Must(t, json.Unmarshal([]byte(stdout), &total))
	if err == nil || total.Moved != 2 || total.AlreadyThere != 1 || len(total.Damaged) != 1 {
		t.Errorf("the move gave %v: %s", err, stdout)
	}
	wantMatch(t, stderr, `the session of meter-3 is damaged`)
	wantMatch(t, s.run("sessions", "list", "--upstream", "new"), `\A.*\nmeter-1 .*\nmeter-2 .*\nmeter-4 .*\n\z`)
	wantMatch(t, s.run("sessions", "list", "--upstream", "main"), `\A.*\nlamp .*\n\z`)
}
