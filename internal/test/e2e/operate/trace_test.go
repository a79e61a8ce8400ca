package operate_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/observe/trace"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func (n *node) trace(flags ...string) *testbed.Process {
	n.t.Helper()
	tracer := testbed.StartProcess(n.t, nil, append([]string{testbed.Binary(n.t), "trace", "--config", n.ConfigPath}, flags...)...)
	tracer.WaitLog("The trace has started")
	return tracer
}

func TestATraceShowsBothLegsAndTheVerdicts(t *testing.T) {
	bothPaths(t, func(t *testing.T, _ string, connect packet.Connect) {
		n := startNode(t, startBroker(t), noSecrets)
		byID, byTopic, byAddress := n.trace("--client-id", "met*"), n.trace("--topic", "up/+", "--payloads", "--json"), n.trace("--address", "10.0.0.0/8")
		testbed.Connect(t, n.Addr, probe.Clean(packet.V311, "other")).Publish("else", 1, "unseen")
		device := testbed.Connect(t, n.Addr, connect)
		device.Publish("up/a\u202e", 1, "reading")
		byID.WaitLog("broker > mqttwall  valid   PUBACK")
		device.Publish("secret/x", 1, "reading")
		device.SendHex(badSubscribe)
		byID.WaitLog("The connection has ended")

		wantInOrder(t, byID.Log(),
			`meter  client > mqttwall  valid   CONNECT MQTT 3\.1\.1 user="ann" with-password`, `mqttwall > broker +CONNECT`,
			`broker > mqttwall  valid   CONNACK success`, `mqttwall > client +CONNACK success`,
			`client > mqttwall  valid   PUBLISH id=\d+ "up/…" qos=1 bytes=7$`, `mqttwall > broker +PUBLISH id=\d+ "up/…"`,
			`PUBLISH id=\d+ "secret/x"`, `drop .*cause: no-secrets`, `client > mqttwall  close   SUBSCRIBE`, `cause: subscribe\.flags`,
		)
		if text := byID.Log(); strings.Contains(text, "hunter2") || strings.Contains(text, "reading") || strings.Contains(text, "other") || strings.Count(text, `"secret/x" qos`) != 1 {
			t.Errorf("too much shows in:\n%s", text)
		}
		byTopic.WaitLog(`"from":"broker","to":"mqttwall","packet":"PUBACK"`)
		if text := byTopic.Log(); strings.Count(text, `"payload_base64":"cmVhZGluZw=="`) != 2 || strings.Contains(text, "secret") || strings.Contains(text, "\u202e") {
			t.Errorf("by topic:\n%s", text)
		}
		if byAddress.Stop(); strings.Contains(byAddress.Log(), "meter") {
			t.Errorf("by address:\n%s", byAddress.Log())
		}
		n.WaitAudit(testbed.Record{"event": "admin", "action": "trace", "detail": `The operator started a trace with payloads, of topic "up/+".`})
	})
}

func TestATraceOfOneDeviceShowsItsShareOfASharedLink(t *testing.T) {
	t.Parallel()
	n := startSharing(t, startBroker(t))
	device, other := testbed.Connect(t, n.Addr, persistent("meter")), testbed.Connect(t, n.Addr, persistent("other"))
	device.Subscribe(1, "cmd/meter")
	other.Subscribe(1, "cmd/other")
	tracer := n.trace("--client-id", "meter", "--address", "127.0.0.1")
	n.broker.Inject(probe.Message("cmd/other", 1, "x"))
	other.Receive("x")
	n.broker.Inject(probe.Message("cmd/meter", 1, "x"))
	device.Receive("x")
	device.Publish("up", 1, "x")
	tracer.WaitLog("(shared link)  broker > mqttwall  valid   PUBACK")
	wantInOrder(t, tracer.Log(), `\(shared link\)  broker > mqttwall .*"cmd/meter"`, `meter  mqttwall > client .*"cmd/meter"`,
		`meter  client > mqttwall .*"up"`, `\(shared link\)  mqttwall > broker .*"up"`)
	if strings.Contains(tracer.Log(), "other") {
		t.Errorf("another device shows in:\n%s", tracer.Log())
	}
}

func TestAFaultyConnectShowsNoFieldThatCouldHoldThePassword(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "[validation]\nmode = \"observe\"\n")
	tracer := n.trace("--address", "127.0.0.1", "--payloads")
	connect := probe.Login(probe.Clean(packet.V311, "meter"), "ann", "hunter2")
	connect.Will = &packet.Will{Topic: []byte("w"), Payload: []byte("bye")}
	// The will's length takes in the user name and the password.
	frame := bytes.Replace(connect.Append(nil), []byte("\x00\x03bye"), []byte("\x00\x11bye"), 1)
	testbed.Must(t, testbed.Dial(t, n.Addr).Raw.SendRaw(frame))
	tracer.WaitLog("mqttwall > broker")
	if strings.Contains(tracer.Log(), "hunter2") {
		t.Errorf("the password shows in:\n%s", tracer.Log())
	}
}

func TestAReaderThatStallsLosesLinesIsToldSoAndHoldsUpNoMessage(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "")
	device := testbed.Connect(t, n.Addr, probe.Clean(packet.V311, "meter"))
	flood := probe.Message("t", 0, strings.Repeat("x", 1024))
	errTold := errors.New("told")
	err := api.Follow(t.Context(), n.api, "trace", url.Values{"client_id": {"meter"}, "payloads": {"true"}}, func(line *json.RawMessage) error {
		if bytes.Contains(*line, []byte(trace.LineStarted)) {
			// Nothing is read until more has passed than the queue and the sockets can hold.
			for range 10 {
				testbed.Must(t, device.Raw.SendRaw(bytes.Repeat(flood.Append(nil, packet.V311), 1000)))
				device.Ping()
			}
			device.Publish("t", 1, "last")
		} else if bytes.Contains(*line, []byte(`"event":"lost"`)) {
			return errTold
		}
		return nil
	})
	if got := len(n.broker.Received(packet.PUBLISH)); !errors.Is(err, errTold) || got != 10_001 {
		t.Errorf("the broker has %d messages, and the trace ended with %v", got, err)
	}
}

func TestTheReadOnlyTokenChangesNothingAndSeesNoContent(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "read_token_file = \"read.token\"\n")
	n.park(persistent("meter"), "cmd", "reading")
	token, err := api.ReadToken(filepath.Join(n.Dir, "read.token"))
	testbed.Must(t, err)
	want := func(status int, method string, paths ...string) {
		t.Helper()
		for _, path := range paths {
			if got, answer := n.request(method, api.Prefix+path, "", "Authorization", "Bearer "+token); got != status {
				t.Errorf("%s gave %d, want %d: %s", path, got, status, answer)
			}
		}
	}
	want(http.StatusOK, http.MethodGet, "access", "status", "clients", "clients/search", "clients/inspect?client_id=meter",
		"clients/history?client_id=meter", "sessions", "sessions/inspect?client_id=meter", "dead-letters", "blocks", "bans")
	want(http.StatusForbidden, http.MethodGet, "backup", "sessions/export?client_id=meter", "dead-letters/export", "trace?client_id=*&payloads=1")
	want(http.StatusForbidden, http.MethodPost, "reload", "clients/kick", "sessions/reassign", "sessions/move", "sessions/release",
		"sessions/purge", "dead-letters/retry", "dead-letters/delete", "blocks/add", "blocks/lift", "bans/lift")
	n.WaitAudit(testbed.Record{"rule": "admin.token", "detail": "The read-only token may not use backup."})
	n.trace("--client-id", "meter", "--token-file", filepath.Join(n.Dir, "read.token"))
}

func TestAPasswordThatANameHasSwallowedIsRecordedNowhere(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"enforce", "observe"} {
		n := startNode(t, startBroker(t), fmt.Sprintf("[validation]\nmode = %q\n", mode))
		tracer := n.trace("--address", "127.0.0.1", "--payloads")
		const tail = "\x00\x07hunter2"
		named := probe.Clean(packet.V311, "a")
		named.HasUsername, named.Username = true, []byte("ann"+tail)
		for clientID, connect := range map[string]packet.Connect{"a": named, "b…": probe.Clean(packet.V311, "b\x00\x03ann"+tail)} {
			n.admits(connect)
			n.awaitHistory(clientID, "violation", 1)
		}
		tracer.WaitLog("b…")
		all := n.run("clients", "history", "a", "--json") + n.run("clients", "history", "b…", "--json") + tracer.Log()
		n.Stop()
		if all += n.Log() + fmt.Sprint(n.Audit(testbed.Record{})); strings.Contains(all, "hunter2") || strings.Contains(all, hex.EncodeToString([]byte("hunter2"))) {
			t.Errorf("the password shows in:\n%s", all)
		}
	}
}

func TestATraceEndsWithItsToken(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "")
	tracer := n.trace("--client-id", "*")
	testbed.WriteFile(t, filepath.Dir(n.tokenFile()), filepath.Base(n.tokenFile()), "another-token-of-enough-length")
	tracer.WaitLog("its token changes")
}
