package translation_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// awaitAway waits until a held session has no device, and this many messages stored for it.
func (s scene) awaitAway(t *testing.T, clientID string, backlog int) {
	t.Helper()
	testbed.Eventually(t, fmt.Sprintf("%s to be away with a backlog of %d", clientID, backlog), func() bool {
		var session api.Session
		output := testbed.Run(t, testbed.Binary(t), "sessions", "inspect", "--json", "--config", s.wall.ConfigPath, clientID)
		testbed.Must(t, json.Unmarshal([]byte(output), &session))
		return session.Device == "away" && session.ToDevice.Messages == backlog
	})
}
