package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	loginDevices  = 5000
	loginPassword = "a password"

	allReturned figure = "until all have returned, s"
)

func deviceName(i int) string { return fmt.Sprint("device-", i) }

// writeUsers has mosquitto_passwd hash the passwords, with its defaults. The bystanders are anonymous.
func writeUsers(t *trial, s *setup) error {
	var users []byte
	for i := range t.scaled(loginDevices) {
		users = fmt.Appendf(users, "%s:%s\n", deviceName(i), loginPassword)
	}
	path := filepath.Join(t.dir, "users")
	if err := os.WriteFile(path, users, 0o600); err != nil {
		return err
	}
	s.config = fmt.Sprintf("[auth]\npassword_file = %q\nallow_anonymous = true\n", path)
	s.upstreamKeys = "username = \"mqttwall\"\n"
	return exec.CommandContext(t.ctx, "mosquitto_passwd", "-U", path).Run()
}

func (t *trial) logInAs(id, name, password string) (*peer, error) {
	p, err := t.dial(heldPath)
	if err != nil {
		return nil, err
	}
	hello := probe.Login(probe.Persistent(packet.V311, id), name, password)
	hello.KeepAlive = 0
	_ = p.SetDeadline(time.Now().Add(3 * t.patience()))
	return p, p.login(hello)
}

func returnAtOnce(t *trial) error {
	devices := t.scaled(loginDevices)
	err := t.each(devices, func(i int) error {
		p, err := t.logInAs(deviceName(i), deviceName(i), loginPassword)
		if err == nil {
			_, err = p.Write(new(packet.Disconnect).Append(nil, packet.V311))
			p.awaitClose()
		}
		return err
	})
	var admitted atomic.Int64
	var all sync.WaitGroup
	start := time.Now()
	for i := range devices {
		all.Go(func() {
			if _, err := t.logInAs(deviceName(i), deviceName(i), loginPassword); err == nil {
				admitted.Add(1)
			}
		})
	}
	all.Wait()
	t.record(allReturned, time.Since(start).Seconds())
	t.record(outOf("devices admitted", devices), float64(admitted.Load()))
	return err
}

// guessPasswords takes turns between users that exist and ones that do not.
func guessPasswords(t *trial) error {
	guesses := t.scaled(20_000)
	var refused atomic.Int64
	start := time.Now()
	err := t.each(guesses, func(i int) error {
		p, err := t.logInAs("guesser", deviceName(i%(2*t.scaled(loginDevices))), "a guess")
		if p == nil {
			return err
		}
		if err != nil {
			refused.Add(1)
		}
		return p.Close()
	})
	t.record("guesses a second", float64(guesses)/time.Since(start).Seconds())
	t.record(outOf("guesses refused", guesses), float64(refused.Load()))
	return err
}
