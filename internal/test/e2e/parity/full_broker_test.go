package parity_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func startSmallMosquitto(t *testing.T, maxConnections int) *testbed.Mosquitto {
	t.Helper()
	return testbed.StartMosquitto(t, testbed.MosquittoOptions{
		Users: map[string]string{"fleet": "secret"}, Config: fmt.Sprint("max_connections ", maxConnections),
	})
}

func inFleet(connect packet.Connect) packet.Connect { return probe.Login(connect, "fleet", "secret") }

// leaveLinks has n devices subscribe to "cmd" and leave, in the order of the ids that it returns.
func leaveLinks(t *testing.T, wall *node, v packet.Version, n int) []string {
	t.Helper()
	ids := numbered("device", n)
	for _, id := range ids {
		subscriber(t, wall.Addr, inFleet(probe.Persistent(v, id)), "cmd").Raw.Disconnect()
	}
	wall.waitLinksUp(n)
	return ids
}

// fillUp connects clients straight to the broker until it hangs up on one. Counting
// would not do: mosquitto 2.0.11 allows one more connection for each that has closed
// before its CONNECT, as a health probe does.
func fillUp(t *testing.T, broker *testbed.Mosquitto) (clients []*probe.Client) {
	t.Helper()
	for _, id := range numbered("direct", 100) {
		client, _, err := tryConnect(t, broker.Addr, inFleet(probe.Clean(packet.V311, id)))
		if errors.Is(err, probe.ErrClosed) {
			return clients
		}
		testbed.Must(t, err)
		clients = append(clients, client)
	}
	t.Fatal("the broker does not fill up")
	return nil
}

func TestDeviceResumesWhenLinksFillTheBroker(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker := startSmallMosquitto(t, 4)
		wall := startNode(t, broker.Addr, "[bans]\nfailed_logins = 2")
		ids := leaveLinks(t, wall, v, 4)
		fillUp(t, broker)

		for _, id := range ids {
			device := testbed.Resume(t, wall.Addr, inFleet(probe.Persistent(v, id)))
			device.Publish("cmd", 1, id)
			receiveAll(t, device, id)
		}
		wall.requireNotAudited(testbed.Record{"event": "banned"})
	})
}

func TestFleetThatReturnsAtOnceResumes(t *testing.T) {
	t.Parallel()
	const fleet, group = 1000, 50
	wall := startNode(t, startMosquitto(t, "max_connections 1100").Addr, "")
	// Each device has credentials of its own, so no login check can serve another.
	connect := func(i int) packet.Connect {
		id := fmt.Sprint("device", i)
		return probe.Login(probe.Persistent(versions[i%len(versions)], id), id, "secret")
	}
	for first := 0; first < fleet; first += group {
		atOnce(t, group, func(i int) error {
			device, _, err := tryConnect(t, wall.Addr, connect(first+i))
			if err == nil {
				device.Disconnect()
			}
			return err
		})
	}
	wall.waitLinksUp(fleet)

	atOnce(t, fleet, func(i int) error {
		_, connack, err := tryConnect(t, wall.Addr, connect(i))
		if err == nil && !connack.SessionPresent {
			return errors.New("the session is not present")
		}
		return err
	})
}

func TestAbandonedSessionsKeepNoClientOut(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		wall := startNode(t, startMosquitto(t, "max_connections 20").Addr, "")
		var results []error
		for range 30 {
			visitor, _, err := tryConnect(t, wall.Addr, probe.Persistent(v, rand.Text()[:20]))
			if results = append(results, err); err == nil {
				visitor.Disconnect()
			}
		}

		client := subscriber(t, wall.Addr, probe.Clean(v, "clean"), "echo")
		client.Publish("echo", 1, "in")
		client.Receive("in")
		requireNoFailure(t, results)
	})
}

func TestShedLinkComesBackWhenThereIsRoom(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		const links, others = 10, 10
		broker := startSmallMosquitto(t, links+others)
		wall := startNode(t, broker.Addr, "")
		longestAway := leaveLinks(t, wall, v, links)[0]
		clients := fillUp(t, broker)

		newcomer := testbed.Connect(t, wall.Addr, inFleet(probe.Clean(v, "newcomer")))
		if shed := wall.WaitAudit(testbed.Record{"rule": "link.shed"}); shed["client_id"] != longestAway {
			t.Fatalf("the link of %s was shed, want that of %s", shed["client_id"], longestAway)
		}
		newcomer.Publish("cmd", 1, "while shed")
		for _, client := range clients {
			client.Disconnect()
		}

		wall.WaitAudit(testbed.Record{"rule": "link.restored", "client_id": longestAway})
		wall.waitLinksUp(links)
		wall.waitBacklog(longestAway)
		testbed.Resume(t, wall.Addr, inFleet(probe.Persistent(v, longestAway))).Receive("while shed")
	})
}

func TestWrongPasswordCostsNoLinkForGoodOnAFullBroker(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		const links = 10
		broker := startSmallMosquitto(t, links)
		wall := startNode(t, broker.Addr, "")
		ids := leaveLinks(t, wall, v, links)
		fillUp(t, broker)

		for _, connect := range []packet.Connect{probe.Clean(v, "relayed"), probe.Persistent(v, "held"), probe.Persistent(v, ids[1])} {
			for range 2 {
				refusal(t, wall.Addr, probe.Login(connect, "fleet", "wrong"))
			}
		}

		wall.waitLinksUp(links)
		testbed.Resume(t, wall.Addr, inFleet(probe.Persistent(v, ids[0]))).Publish("cmd", 1, "to all")
		for _, id := range ids[1:] {
			wall.waitBacklog(id)
		}
	})
}

func TestMaxLinksHoldsUnderSimultaneousConnects(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		wall := startNode(t, startMosquitto(t, "").Addr, "max_links = 50")
		atOnce(t, 400, func(i int) error {
			_, _, err := tryConnect(t, wall.Addr, probe.Persistent(v, fmt.Sprint("device", i)))
			return err
		})

		var status api.Status
		testbed.Eventually(t, "all clients to be counted", func() bool {
			status = wall.status()
			return status.Held+status.Relayed == 400
		})
		if status.Held != 50 {
			t.Fatalf("%d clients are held, want 50", status.Held)
		}
		wall.waitLinksUp(50)
	})
}

func TestDeviceWhoseLinkWasShedReturnsToAFullBroker(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker := startSmallMosquitto(t, 10)
		wall := startNode(t, broker.Addr, "")
		longestAway := leaveLinks(t, wall, v, 5)[0]
		fillUp(t, broker)
		testbed.Connect(t, wall.Addr, inFleet(probe.Clean(v, "newcomer")))
		wall.WaitAudit(testbed.Record{"rule": "link.shed", "client_id": longestAway})

		device := testbed.Resume(t, wall.Addr, inFleet(probe.Persistent(v, longestAway)))
		device.Publish("cmd", 1, "back")
		receiveAll(t, device, "back")
	})
}
