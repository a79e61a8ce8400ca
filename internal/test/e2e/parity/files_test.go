package parity_test

import (
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestAbandonedSessionsDoNotUseUpTheNodesOpenFiles(t *testing.T) {
	t.Parallel()
	wall := newNode(t)
	wall.Command = append([]string{testbed.Need(t, "prlimit"), "--nofile=160"}, wall.Command...)
	wall.Configure(wall.config(startMosquitto(t, "").Addr, ""))
	wall.Start()
	for _, id := range numbered("visitor", 200) {
		testbed.Connect(t, wall.Addr, probe.Persistent(packet.V311, id)).Raw.Disconnect()
	}

	for _, id := range numbered("clean", 20) {
		testbed.Connect(t, wall.Addr, probe.Clean(packet.V311, id)).Ping()
	}
	wall.WaitAudit(testbed.Record{"rule": "link.shed", "client_id": "visitor0"})
}
