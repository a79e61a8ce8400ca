package parity_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestAStallOfTheNodeIsNoHeldDevicesSilence(t *testing.T) {
	t.Parallel()
	const keepAlive = 4 * time.Second
	wall := startNode(t, startMosquitto(t, "").Addr, "")
	var devices []*testbed.Client
	for _, id := range numbered("device", 20) {
		connect := probe.Persistent(packet.V311, id)
		connect.KeepAlive = uint16(keepAlive / time.Second)
		devices = append(devices, testbed.Connect(t, wall.Addr, connect))
	}
	for _, device := range devices {
		device.Ping()
	}

	testbed.Must(t, wall.Signal(syscall.SIGSTOP))
	for _, device := range devices {
		device.SendHex("c0 00")
	}
	time.Sleep(keepAlive * 8 / 5) // the stall itself
	testbed.Must(t, wall.Signal(syscall.SIGCONT))

	for _, device := range devices {
		device.Expect(packet.PINGRESP)
		device.Ping()
	}
}
