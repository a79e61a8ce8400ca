package sessions_test

import (
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestWillOnTakeoverGoesFirst(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker, wall := beforeWolf(t, "")
		connect := withWill(probe.Persistent(v, "device"), "status", "offline")
		old := testbed.Connect(t, wall.Addr, connect)
		device := testbed.Resume(t, wall.Addr, connect)
		device.Publish("status", 1, "online")
		if frames := old.ExpectClose(); v == packet.V5 && (len(frames) != 1 || frames[0].Disconnect.Code != packet.SessionTakenOver) {
			t.Errorf("the old connection got %v", frames)
		}
		device.Raw.Disconnect() // which fires no will
		testbed.Resume(t, wall.Addr, connect).Publish("status", 1, "back")
		testbed.WaitRouted(t, broker, "status", "offline", "online", "back")
	})
}

func TestSilentDeviceIsCutOff(t *testing.T) {
	t.Parallel()
	broker, wall := beforeWolf(t, "")
	connect := withWill(probe.Persistent(packet.V311, "device"), "status", "offline")
	connect.KeepAlive = 1
	testbed.Connect(t, wall.Addr, connect).ExpectClose()
	testbed.WaitRouted(t, broker, "status", "offline")
	wall.WaitAudit(testbed.Record{"event": "violation", "check": "keep_alive.timeout"})
}

func TestViolationOnTheHeldPathFiresTheWill(t *testing.T) {
	t.Parallel()
	broker, wall := beforeWolf(t, "")
	device := testbed.Connect(t, wall.Addr, withWill(probe.Persistent(packet.V311, "device"), "status", "offline"))
	device.SendHex("80 06 00 01 00 01 74 00")
	device.ExpectClose()
	testbed.WaitRouted(t, broker, "status", "offline")
	wall.WaitAudit(testbed.Record{"event": "violation", "spec": "MQTT-3.8.1-1", "client_id": "device"})
}

func TestStopTellsDevicesAndKeepsTheirWillsForTheStart(t *testing.T) {
	t.Parallel()
	broker, wall := beforeWolf(t, "")
	device := testbed.Connect(t, wall.Addr, withWill(probe.Persistent(packet.V5, "device"), "status", "offline"))
	wall.Stop()
	if frames := device.ExpectClose(); len(frames) != 1 || frames[0].Disconnect.Code != packet.ServerShuttingDown {
		t.Errorf("the device got %v", frames)
	}
	if goodbyes := broker.Received(packet.DISCONNECT); len(goodbyes) != 1 || !broker.Session("device").Exists {
		t.Errorf("the link sent %d DISCONNECTs and left %+v", len(goodbyes), broker.Session("device"))
	}
	testbed.WaitRouted(t, broker, "status")
	wall.Start()
	testbed.WaitRouted(t, broker, "status", "offline")
}

func TestWillGraceSparesADeviceThatReturns(t *testing.T) {
	t.Parallel()
	broker, wall := beforeWolf(t, "[sessions]\nwill_grace = \"1h\"")
	connect := withWill(probe.Persistent(packet.V311, "device"), "status", "offline")
	testbed.Connect(t, wall.Addr, connect)
	wall.Kill()
	wall.Start()
	testbed.Resume(t, wall.Addr, connect).Publish("status", 1, "online")
	testbed.WaitRouted(t, broker, "status", "online")
}

func TestExpiryEndsTheBrokersSession(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker, wall := beforeWolf(t, "[sessions]\nexpiry = \"1s\"")
		connect := probe.Persistent(v, "device")
		subscribeAndLeave(t, wall.Addr, connect)
		wall.WaitAudit(testbed.Record{"event": "expired", "rule": "session.expiry"})
		testbed.Eventually(t, "the clean start", func() bool { return !broker.Session("device").Exists })
		if testbed.Connect(t, wall.Addr, connect).Connack.SessionPresent {
			t.Error("the expired session is present")
		}
	})
}

func TestHoldAllCarriesACleanClientThroughAnOutage(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker, wall := beforeWolf(t, "[sessions]\nhold = \"all\"")
		device := testbed.Connect(t, wall.Addr, probe.Clean(v, ""))
		device.Subscribe(1, "cmd")
		state := broker.Stop()
		device.Publish("data", 1, "kept")
		device.Raw.Disconnect()
		testbed.Must(t, broker.Start(state))
		testbed.WaitRouted(t, broker, "data", "kept")
		testbed.Eventually(t, "the clean start", func() bool { return broker.Holdings().Sessions == 0 })
	})
}

func TestAdoptsMosquittosBacklog(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{})
		connect := probe.Persistent(v, "device")
		subscribeAndLeave(t, broker.Addr, connect)
		publish(t, broker.Addr, "cmd", 2, numbers(50)...)

		wall := testbed.StartWall(t, broker.Addr, "")
		device := testbed.Connect(t, wall.Addr, connect)
		if device.Connack.SessionPresent {
			t.Error("an adopted session is present, so the device would not subscribe again")
		}
		device.Receive(numbers(50)...)
		publish(t, broker.Addr, "cmd", 1, "through the broker's own filter")
		device.Receive("through the broker's own filter")
	})
}

func TestLettingGoDrainsAndLeavesMosquittoItsSession(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{})
		wall := testbed.StartWall(t, broker.Addr, "")
		connect := probe.Persistent(v, "device")
		device := testbed.Connect(t, wall.Addr, connect)
		device.Subscribe(1, "cmd")
		publish(t, broker.Addr, "cmd", 1, "held")
		device.Peek("held")
		device.Raw.Drop()

		wall.Reload(wall.Config(broker.Addr, "[sessions]\nhold = \"none\""))
		device = testbed.Resume(t, wall.Addr, connect)
		device.Receive("held")
		device.ExpectClose()
		wall.WaitAudit(testbed.Record{"event": "session", "rule": "session.released"})

		publish(t, broker.Addr, "cmd", 1, "queued by the broker")
		testbed.Resume(t, wall.Addr, connect).Receive("queued by the broker")
		wall.WaitLog(`"path":"relayed"`)
	})
}

func TestPastTheLinkCapClientsAreRelayed(t *testing.T) {
	t.Parallel()
	broker, wall := beforeWolf(t, "max_links = 1")
	subscribeAndLeave(t, wall.Addr, probe.Persistent(packet.V311, "held"))
	subscribeAndLeave(t, wall.Addr, probe.Persistent(packet.V311, "relayed"))
	wall.WaitAudit(testbed.Record{"rule": "session.max_links", "client_id": "relayed"})
	testbed.Eventually(t, "the relayed client's end", func() bool { return !broker.Session("relayed").Connected })
	waitForLink(t, broker, "held", "cmd")
}

func TestFullStoreAcknowledgesNothingAndRecovers(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker, wall := beforeWolf(t, "")
		device := testbed.Connect(t, wall.Addr, probe.Persistent(v, "device"))
		device.Subscribe(1, "cmd")
		roomy := wall.Config(broker.Addr(), "profile = \"wolfmqtt-2.0\"\n[sessions]\ndisk_reserve = \"1MiB\"")

		wall.Reload(strings.Replace(roomy, "1MiB", "1000000GiB", 1))
		wall.WaitAudit(testbed.Record{"rule": "link.store_full", "client_id": "device"})
		parked := probe.Message("data", 1, "parked")
		parked.ID = 99
		device.Send(&parked)
		requireNoMessage(t, device)
		publish(t, wall.Addr, "data", 1, "relayed")

		wall.Reload(roomy)
		testbed.Must(t, device.Raw.AwaitAck(packet.PUBACK, parked.ID))
		testbed.WaitRouted(t, broker, "data", "relayed", "parked")
		publish(t, wall.Addr, "cmd", 1, "flowing again")
		device.Receive("flowing again")
	})
}

func TestTotalLimitLiftsAsTheQueuesDrain(t *testing.T) {
	t.Parallel()
	broker, wall := beforeWolf(t, "[sessions]\nmax_total_bytes = \"1KiB\"")
	connect := probe.Persistent(packet.V311, "device")
	subscribeAndLeave(t, wall.Addr, connect)
	large := strings.Repeat("x", 2000)
	publish(t, wall.Addr, "cmd", 1, large)
	wall.WaitAudit(testbed.Record{"rule": "link.store_full"})
	if code := refusal(t, wall.Addr, probe.Persistent(packet.V311, "newcomer")); code != packet.ServerUnavailable {
		t.Errorf("a new session was refused with %v", code)
	}
	testbed.Resume(t, wall.Addr, connect).Receive(large)
	wall.WaitAudit(testbed.Record{"rule": "store.room"})
	waitForLink(t, broker, "device", "cmd")
}
