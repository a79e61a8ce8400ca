package session_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	recordKey   = 0
	loginKey    = 1 << 32
	progressKey = 2 << 32
)

// busyDisk holds a session that has every kind of row.
func busyDisk(t testing.TB) memoryDisk {
	d := memoryDisk{}
	r := newRig(t, d)
	for _, command := range []string{
		"online 5.0 will=gone", "device SUBSCRIBE r/# id=2 subscription_id=3", "grant", "broker PUBLISH r/a kept retain",
		"broker PUBLISH t/a one qos=2 id=50; broker PUBLISH t/a two qos=1 id=51", "device PUBREC id=1",
		"device PUBLISH up three qos=2 id=7; device PUBLISH up four qos=1 id=8",
	} {
		r.play(command)
	}
	return d
}

func TestDamagedStateIsAnErrorThatNamesTheClient(t *testing.T) {
	t.Parallel()
	damages := map[string]func(rows map[uint64][]byte){
		"no record":    func(rows map[uint64][]byte) { delete(rows, recordKey) },
		"unknown kind": func(rows map[uint64][]byte) { rows[99<<32] = []byte{1} },
		"impossible":   func(rows map[uint64][]byte) { rows[progressKey][len(rows[progressKey])-1] = 0x12 }, // a QoS 1 in doubt
	}
	check := func(cause string, d memoryDisk) {
		t.Helper()
		_, err := session.Decode(clientID, d.powerCut(), keyring(0), 1)
		if err == nil || !strings.Contains(err.Error(), `"dev" is damaged`) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v", cause, err)
		}
	}
	for cause, damage := range damages {
		d := busyDisk(t)
		damage(d[store.State])
		check(cause, d)
	}
	d := busyDisk(t)
	for _, row := range d.powerCut() {
		for size := 1; size < len(row.Value) && row.Key != loginKey; size++ {
			d[store.State][row.Key] = row.Value[:size]
			check("row", d)
		}
		d[store.State][row.Key] = row.Value
	}
}

func TestThePasswordIsStoredOnlySealed(t *testing.T) {
	t.Parallel()
	for _, row := range busyDisk(t).powerCut() {
		if holds := bytes.Contains(row.Value, []byte("secret")) || bytes.Contains(row.Value, []byte("c2VjcmV0")); holds != (row.Key == loginKey) {
			t.Errorf("row %#x holds the password: %v", row.Key, holds)
		}
		if _, err := keyring(0).Open(row.Value, []byte(clientID)); row.Key == loginKey && err != nil {
			t.Error("the login is not sealed to its client id")
		}
	}
}

// FuzzDecode puts any row into a sound session. Decode must refuse it, or else
// the session must run, and write a state that Decode takes.
func FuzzDecode(f *testing.F) {
	sound := busyDisk(f)
	for _, row := range slices.Concat(sound.powerCut(), sound.read(wholeTable(store.ToDevice))) {
		f.Add(row.Key, row.Value)
	}
	f.Fuzz(func(t *testing.T, key uint64, value []byte) {
		_, _ = queue.DecodeMessage(value) // they must only not panic
		_, _ = session.DecodeDeadLetter(value)
		d := memoryDisk{}
		sound.copyTo(d)
		d[store.State][key] = value
		machine, err := session.Decode(clientID, d.powerCut(), keyring(0), 1)
		if err != nil {
			return
		}
		if sum := machine.Summary(); sum.ToDevice.Messages+sum.ToBroker.Messages > 1000 {
			return // a long queue is legal, and slow to find missing
		}
		runBriefly(machine, d)
		if _, err := session.Decode(clientID, d.powerCut(), keyring(0), 1); err != nil {
			t.Fatal(err)
		}
	})
}

// runBriefly restores a session against a broker that accepts every CONNECT and answers nothing.
func runBriefly(machine *session.Machine, d disk) {
	now := epoch
	machine.Configure(defaultSettings())
	machine.Restart(now)
	for range 20 {
		machine.Proceed()
		machine.Advance(now)
		ready := machine.Ready()
		if d.commit(ready); ready.Remove {
			return
		}
		for _, action := range ready.Actions {
			switch a := action.(type) {
			case outbox.Load:
				machine.Loaded(a.Rows.Table, d.read(a.Rows))
			case outbox.Dial:
				machine.Connected(now, &packet.Connack{})
			}
		}
		now = now.Add(10 * time.Minute)
	}
}
