package cluster_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestMoves(t *testing.T) {
	scenarios(t, map[string]func(*testing.T, *scene){
		"a device returns on any node with all that was under way": returnsAnywhere,
		"only the owner's CONNECT closes the old connection":       strangerMovesNothing,
		"a busy broker is no wrong password, and moves nothing":    busyBrokerMovesNothing,
		"a clean CONNECT on another node ends the session":         cleanConnectEnds,
		"CONNECTs on all nodes at once leave one connection":       connectsAtOnce,
		"a stopped node hands over first":                          stoppedNode,
		"the record of writers notices a node without the claim":   foreignWriter,
	})
}

func returnsAnywhere(t *testing.T, s *scene) {
	s.start(longLease, "")
	for _, v := range []packet.Version{packet.V311, packet.V5} {
		id := "meter" + v.String()
		device := s.subscribe(s.front, held(v, id))
		s.queue(id, 1, "unacknowledged")
		s.queue(id, 2, "released")
		first, second := device.Peek("unacknowledged"), device.Peek("released")
		testbed.Must(t, device.Raw.SendAck(packet.PUBREC, second.ID))
		device.Expect(packet.PUBREL)
		awaitingPubrel := reading(2, 77, "once")
		awaitingPubrel.Topic = []byte("readings/" + id)
		device.Send(awaitingPubrel)
		device.Expect(packet.PUBREC)

		nodes := map[string]bool{}
		for range 3 { // the balancer takes the nodes in turn
			device.Raw.Drop()
			device = testbed.Resume(t, s.front, held(v, id))
			nodes[s.nodeOf(id)] = true
			if p := device.Expect(packet.PUBLISH).Publish; !p.Dup || p.ID != first.ID || string(p.Payload) != "unacknowledged" {
				t.Fatalf("got %+v first", p)
			}
			if ack := device.Expect(packet.PUBREL).Ack; ack.ID != second.ID {
				t.Fatalf("got %+v second", ack)
			}
			awaitingPubrel.Dup = true
			device.Send(awaitingPubrel)
			device.Expect(packet.PUBREC)
		}
		if len(nodes) != 3 {
			t.Errorf("the session was with %v", nodes)
		}
		testbed.Must(t, device.Raw.SendAck(packet.PUBACK, first.ID))
		testbed.Must(t, device.Raw.SendAck(packet.PUBCOMP, second.ID))
		testbed.Must(t, device.Raw.Release(awaitingPubrel.ID))
		device.Publish(string(awaitingPubrel.Topic), 2, "last")
		testbed.WaitRouted(t, s.broker, string(awaitingPubrel.Topic), "once", "last")
		device.Raw.Disconnect()

		s.queue(id, 1, numbers(40)...)
		device = testbed.Resume(t, s.front, held(v, id))
		p := device.Peek("0")
		if p.Dup {
			t.Error("the backlog has DUP")
		}
		testbed.Must(t, device.Raw.Acknowledge(p))
		device.Receive(numbers(40)[1:]...)
	}
}

func strangerMovesNothing(t *testing.T, s *scene) {
	a, b, c := s.start(longLease, "")
	s.broker.Change(func(o *lenient.Options) { o.Users = map[string]string{user: password, "bob": "his own"} })
	meter := withWill(held(packet.V5, "meter"))
	device := s.subscribe(a.Addr, meter)

	s.wantRefusal(b.Addr, probe.Login(meter, user, "wrong"), packet.BadUsernameOrPassword)
	s.wantRefusal(b.Addr, probe.Login(clean("meter"), user, "wrong"), packet.BadUsernameOrPassword)
	s.wantRefusal(b.Addr, probe.Login(meter, "bob", "his own"), packet.NotAuthorized)
	b.WaitAudit(testbed.Record{"event": "denied", "client_id": "meter", "username": "bob"})
	s.queue("meter", 1, "still here")
	device.Receive("still here")
	device.Ping()
	s.wantMeterOn(a)
	if links := s.count("meter", packet.CONNECT); links != 1 {
		t.Errorf("the broker had %d CONNECTs under the real id", links)
	}

	successor := testbed.Resume(t, b.Addr, meter)
	s.wantGoodbye(device, packet.SessionTakenOver)
	s.wantMeterOn(b)
	testbed.WaitRouted(t, s.broker, "wills", "meter")

	s.broker.Change(func(o *lenient.Options) { o.Users = map[string]string{user: "changed"} })
	testbed.Resume(t, c.Addr, probe.Login(meter, user, "changed"))
	s.wantGoodbye(successor, packet.SessionTakenOver)
	s.wantMeterOn(c)
}

func busyBrokerMovesNothing(_ *testing.T, s *scene) {
	a, b, _ := s.start(longLease, "")
	meter := held(packet.V5, "meter")
	device := s.subscribe(a.Addr, meter)
	s.broker.Change(func(o *lenient.Options) { o.Refusal.Code = packet.ServerBusy })

	s.wantRefusal(b.Addr, probe.Login(meter, user, "changed"), packet.ServerBusy)
	b.WaitAudit(testbed.Record{"event": "denied", "rule": "session.unverified", "client_id": "meter"})
	device.Ping()
	s.wantMeterOn(a)
}

func cleanConnectEnds(t *testing.T, s *scene) {
	a, b, c := s.start(longLease, "")
	device := s.subscribe(a.Addr, held(packet.V5, "meter"))
	s.queue("meter", 1, "for the old session")
	device.Peek("for the old session")

	fresh := testbed.Connect(t, b.Addr, clean("meter"))
	s.wantGoodbye(device, packet.SessionTakenOver)
	if left := s.query(`SELECT id::text FROM mqttwall_sessions UNION ALL SELECT key::text FROM mqttwall_rows`); len(left) > 0 {
		t.Errorf("the database still has %v", left)
	}
	fresh.Raw.Disconnect()

	device = testbed.Connect(t, c.Addr, held(packet.V5, "meter"))
	if device.Connack.SessionPresent || len(s.broker.Session("meter").Filters) > 0 {
		t.Errorf("the session lives on: %+v, %+v", device.Connack, s.broker.Session("meter"))
	}
	device.Subscribe(1, "meter")
	s.queue("meter", 1, "for the new one")
	device.Receive("for the new one")
}

func connectsAtOnce(t *testing.T, s *scene) {
	s.start(longLease, "")
	var all sync.WaitGroup
	var rivals []*testbed.Client
	for range 6 {
		rival := testbed.Dial(t, s.front)
		rivals = append(rivals, rival)
		all.Go(func() {
			if _, err := rival.Raw.Connect(held(packet.V311, "meter")); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	left := 0
	for _, rival := range rivals {
		if rival.Raw.Ping() == nil {
			left++
		}
	}
	if left != 1 {
		t.Errorf("%d connections are left", left)
	}
}

func stoppedNode(t *testing.T, s *scene) {
	a, _, _ := s.start(longLease, "[sessions]\nwill_grace = '10m'")
	meter := withWill(held(packet.V5, "meter"))
	device := s.subscribe(a.Addr, meter)
	s.subscribe(a.Addr, held(packet.V311, "sleeper")).Raw.Disconnect()
	s.queue("sleeper", 2, "before")
	crowd := numbers(70) // more than two waves
	for _, id := range crowd {
		s.subscribe(a.Addr, held(packet.V311, id)).Raw.Disconnect()
	}

	a.Stop()
	for _, id := range crowd {
		s.waitRelinked(id)
	}
	s.wantGoodbye(device, packet.ServerShuttingDown)
	s.waitRelinked("sleeper")
	s.queue("sleeper", 2, "after")
	testbed.Resume(t, s.front, held(packet.V311, "sleeper")).Receive("before", "after")
	testbed.Resume(t, s.front, meter).Publish("wills", 1, "no will came first")
	testbed.WaitRouted(t, s.broker, "wills", "no will came first")
}

func foreignWriter(t *testing.T, s *scene) {
	a, _, _ := s.start(longLease, "")
	s.subscribe(a.Addr, held(packet.V311, "meter"))
	s.query(`UPDATE mqttwall_rows SET value = value`)
	if _, faults, _ := s.database.Writers(); len(faults) == 0 || !strings.Contains(faults[0], "which node0 owned") {
		t.Errorf("the record has %q", faults)
	}
	a.Kill()
	s.query(`DELETE FROM writers`)
}
