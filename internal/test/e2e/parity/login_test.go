package parity_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestResumeLosesNothingWhereAUserHasOneConnection(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker := startMosquitto(t, "use_username_as_clientid true")
		wall := startNode(t, broker.Addr, "")
		application := testbed.Connect(t, broker.Addr, probe.Login(probe.Clean(v, "application"), "application", "secret"))
		connect := probe.Login(probe.Persistent(v, "device"), "meter", "secret")
		subscriber(t, wall.Addr, connect, "cmd").Raw.Disconnect()

		device := testbed.Resume(t, wall.Addr, connect)
		commands := numbered("", 10)
		burst(t, application, "cmd", commands)

		receiveAll(t, device, commands...)
		wall.WaitAudit(testbed.Record{"rule": "session.no_screening", "client_id": "device"})
	})
}

func TestNewTokenForTheClientIDResumesWhileTheLinkWaitsToRedial(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker := testbed.StartLenient(t, lenient.Options{Tokens: map[string]string{"device": "first"}})
		wall := startNode(t, broker.Addr(), "")
		connect := probe.Persistent(v, "device")
		subscriber(t, wall.Addr, probe.Login(connect, "meter", "first"), "cmd").Raw.Disconnect()
		broker.Inject(probe.Message("cmd", 1, "backlog"))
		wall.waitBacklog("device")

		// Failed dials lengthen the link's back-off, so the device is there before the next.
		broker.Change(func(o *lenient.Options) { o.Refusal.Code = packet.ServerUnavailable })
		before := len(broker.Received(packet.CONNECT))
		broker.Kick("device")
		testbed.Eventually(t, "three failed dials", func() bool { return len(broker.Received(packet.CONNECT)) >= before+3 })
		broker.Change(func(o *lenient.Options) {
			o.Refusal.Code, o.Tokens = packet.Success, map[string]string{"device": "second"}
		})

		testbed.Resume(t, wall.Addr, probe.Login(connect, "meter", "second")).Receive("backlog")
	})
}

func TestChangedUserNameIsRefusedWithTheSettingThatAllowsIt(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		wall := startNode(t, startMosquitto(t, "").Addr, "")
		connect := probe.Persistent(v, "device")
		testbed.Connect(t, wall.Addr, probe.Login(connect, "meter?v=1.4", "secret")).Raw.Disconnect()

		refusal(t, wall.Addr, probe.Login(connect, "meter?v=1.5", "secret"))

		if detail := wall.WaitAudit(testbed.Record{"rule": "session.owner"})["detail"]; !strings.Contains(detail, "other_identity") {
			t.Errorf("the refusal does not name other_identity: %q", detail)
		}
	})
}

func TestChangedUserNameResumesWhereARuleAllowsIt(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker := startMosquitto(t, "")
		wall := startNode(t, broker.Addr, "[[rule]]\nusernames = [\"meter?v=*\"]\nother_identity = \"resume\"")
		connect := probe.Persistent(v, "device")
		subscriber(t, wall.Addr, probe.Login(connect, "meter?v=1.4", "secret"), "cmd").Raw.Disconnect()
		publish(t, broker.Addr, "cmd", "backlog")
		wall.waitBacklog("device")

		refusal(t, wall.Addr, probe.Login(connect, "stranger", "secret"))
		device := testbed.Resume(t, wall.Addr, probe.Login(connect, "meter?v=1.5", "secret"))

		device.Receive("backlog")
		publish(t, broker.Addr, "cmd", "live")
		receiveAll(t, device, "live")
	})
}

func TestAnotherUserTakesTheIDOfACleanClientThatDropped(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		wall := startNode(t, startMosquitto(t, "").Addr, "[sessions]\nhold = \"all\"")
		// Many ids at once keep the store busy, so that a session takes a while to end.
		atOnce(t, 20, func(i int) error {
			for _, user := range numbered("user", 25) {
				client, _, err := tryConnect(t, wall.Addr, probe.Login(probe.Clean(v, fmt.Sprint("id", i)), user, "secret"))
				if err != nil {
					return err
				}
				client.Drop()
			}
			return nil
		})
	})
}

func TestFrozenBrokerShowsAsDownAndDelaysNoResume(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		const dialTimeout = 5 * time.Second // the default
		network := testbed.Forward(t, startMosquitto(t, "").Addr)
		wall := startNode(t, network.Addr(), "link_keep_alive = \"1s\"\nack_timeout = \"2s\"")
		connect := probe.Persistent(v, "device")
		testbed.Connect(t, wall.Addr, connect).Raw.Disconnect()
		network.Freeze()
		wall.waitLinksUp(0)

		start := time.Now()
		testbed.Resume(t, wall.Addr, connect)
		if took := time.Since(start); took > dialTimeout*4/5 {
			t.Errorf("the resume took %s, so it waited for the broker", took)
		}
		testbed.Eventually(t, "the upstream to show as down", func() bool { return !wall.status().Upstreams[0].Up })

		network.Restore()
		wall.waitLinksUp(1)
		testbed.Eventually(t, "the upstream to show as up", func() bool { return wall.status().Upstreams[0].Up })
	})
}
