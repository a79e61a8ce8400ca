package operate_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// streamThrough sends numbered messages between two connections until finish, which requires each to have arrived in turn.
func (n *node) streamThrough() (finish func()) {
	sensor := testbed.Connect(n.t, n.Addr, probe.Clean(packet.V311, "sensor")).Raw
	dashboard := testbed.Connect(n.t, n.Addr, persistent("dashboard"))
	dashboard.Subscribe(1, "readings")
	pass := func(i int) error {
		if err := sensor.Publish(probe.Message("readings", 1, fmt.Sprint(i))); err != nil {
			return fmt.Errorf("publishing message %d: %w", i, err)
		}
		got, err := dashboard.Raw.Receive()
		if err == nil && string(got.Payload) != fmt.Sprint(i) {
			err = fmt.Errorf("message %s came in place of %d", got.Payload, i)
		}
		return err
	}
	stop, outcome := make(chan struct{}), make(chan error, 1)
	go func() {
		var err error
		for i, last := 0, false; err == nil && !last; i++ {
			select {
			case <-stop:
				last = true
			case <-time.After(2 * time.Millisecond):
			}
			err = pass(i)
		}
		outcome <- err
	}()
	return func() { close(stop); testbed.Must(n.t, <-outcome) }
}

// rollout follows docs/guides/rollout.md, with the configs that stand there.
type rollout struct {
	*node
	t              *testing.T
	file, holdRule string
	legacy         *testbed.Client
}

func (r *rollout) edit(from, to string) {
	r.t.Helper()
	r.file = strings.Replace(r.file, from, to, 1)
	r.Configure(r.file)
	wantMatch(r.t, r.run("reload"), `^Reloaded\.$`)
}

func (r *rollout) report(flags ...string) string {
	return r.run(append([]string{"report", "audit.jsonl"}, flags...)...)
}

func TestRollout(t *testing.T) {
	t.Parallel()
	broker := testbed.StartLenient(t, lenient.Options{Faults: lenient.WolfMQTT()})
	blocks := regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllStringSubmatch(readPage(t, "guides/rollout.md"), -1)
	r := &rollout{node: newNode(t, broker), t: t, holdRule: blocks[len(blocks)-1][1]}

	examined := r.run("doctor", "mqtt://"+broker.Addr())
	_, upstream, found := strings.Cut(examined, "\n[[upstream]]\n")
	if !found {
		t.Fatalf("the doctor has no table to paste:\n%s", examined)
	}
	r.file = strings.NewReplacer(
		"0.0.0.0:1884", r.Addr, `url = "mqtt://127.0.0.1:1883"`, upstream, "127.0.0.1:9883", r.admin, "/var/log/mqttwall/", "",
	).Replace(blocks[0][1])
	r.Configure(r.file)
	r.run("check", "--config", r.ConfigPath)
	r.start()

	finish := r.streamThrough()
	r.observeAndExcept()
	r.enforceAndBack()
	r.holdAndRelease()
	r.rotateAuditLog()
	r.legacy.Ping()
	finish()
}

func (r *rollout) subscribeWrongly(client *testbed.Client) {
	r.t.Helper()
	client.SendHex(badSubscribe)
	client.Expect(packet.SUBACK)
}

func (r *rollout) observeAndExcept() {
	r.legacy = testbed.Connect(r.t, r.Addr, probe.Clean(packet.V311, "legacy-1"))
	r.subscribeWrongly(r.legacy)
	r.WaitAudit(testbed.Record{"client_id": "legacy-1", "action": "log", "would_be": "close"})
	wantMatch(r.t, r.report(), `Enforcing would cut off 1:\n.*\n +legacy-1 .*subscribe.flags`)
	r.edit(r.file, r.file+r.report("--exceptions"))
}

func (r *rollout) enforceAndBack() {
	rare := probe.Clean(packet.V311, "rare-1")
	overlooked := testbed.Connect(r.t, r.Addr, rare)
	r.edit(`mode = "observe"`, `mode = "enforce"`)
	r.subscribeWrongly(r.legacy)
	r.WaitAudit(testbed.Record{"client_id": "legacy-1", "action": "repair"})
	overlooked.SendHex(badSubscribe)
	overlooked.ExpectClose()
	r.WaitAudit(testbed.Record{"client_id": "rare-1", "action": "close"})
	wantMatch(r.t, r.report("--exceptions", "--closed"), `"rare-1"`)

	r.edit(`mode = "enforce"`, `mode = "observe"`)
	r.subscribeWrongly(testbed.Connect(r.t, r.Addr, rare))
}

func (r *rollout) holdAndRelease() {
	sleeper, awake := persistent("meter-1"), persistent("meter-2")
	relayed := testbed.Connect(r.t, r.Addr, awake)
	relayed.Subscribe(1, "to/2")
	r.edit(r.file, r.file+r.holdRule)
	relayed.Ping()
	r.run("clients", "kick", "meter-2")
	relayed.ExpectClose()
	held := testbed.Connect(r.t, r.Addr, awake)
	r.park(sleeper, "to/1", "one", "two")
	wantMatch(r.t, r.run("sessions", "list"), `\A.*\nmeter-1 .* away +up +2 .*\nmeter-2 .* connected .*\n\z`)

	r.edit(r.holdRule, "")
	held.Ping()
	r.broker.Inject(probe.Message("to/1", 1, "three"))
	r.awaitSession("meter-1", "the backlog to grow while it waits", func(s api.Session) bool { return s.ToDevice.Messages == 3 })
	stdout, stderr, err := r.try("sessions", "release", "--match", "meter-*", "--wait", "10ms")
	if err == nil || strings.Contains(stderr, "warning") {
		r.t.Errorf("a release that has not finished gave %v: %s", err, stderr)
	}
	wantMatch(r.t, stdout, `^meter-1 +3 +0 +device `)
	held.ExpectClose()

	returned := testbed.Connect(r.t, r.Addr, sleeper)
	returned.Receive("one", "two", "three")
	returned.ExpectClose()
	r.run("sessions", "release", "--all", "--wait", "30s")

	// The broker has kept their subscriptions.
	for topic, connect := range map[string]packet.Connect{"to/1": sleeper, "to/2": awake} {
		device := testbed.Connect(r.t, r.Addr, connect)
		r.broker.Inject(probe.Message(topic, 1, "relayed"))
		device.Receive("relayed")
	}
	wantMatch(r.t, r.run("sessions", "list")+r.run("dead-letters", "list"), `\ANo sessions.\nNo dead letters.\n\z`)
	if dropped := r.Audit(testbed.Record{"event": "dropped"}); len(dropped) > 0 {
		r.t.Errorf("dropped: %v", dropped)
	}
}

func (r *rollout) rotateAuditLog() {
	testbed.Must(r.t, os.Rename(r.AuditPath, r.AuditPath+".1"))
	r.Reload(r.file)
	r.WaitAudit(testbed.Record{"event": "admin", "action": "reload"})
}
