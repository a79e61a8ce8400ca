package soak

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/rig"
)

// mosquittoConfig saves at SIGTERM only, so a kill brings back a stale snapshot. Its limits are the defaults.
const mosquittoConfig = "allow_anonymous true\npersistence true\n"

var queueOverflow = regexp.MustCompile(`Outgoing messages are being dropped for client (\S+)\.`)

// overflows returns a violation for each time that mosquitto's log tells of a full queue. By the
// journal alone, what it dropped just before a restart would pass for what it forgot.
func (r *run) overflows() (violations []string, err error) {
	log, err := os.ReadFile(r.broker.LogPath)
	for _, match := range queueOverflow.FindAllSubmatch(log, -1) {
		// An old snapshot can bring back the session of a retired link, for which nobody waits.
		if !r.queues.isRetired(string(match[1])) {
			violations = append(violations, "the broker's queue overflowed: "+string(match[0]))
		}
	}
	return violations, err
}

func (r *run) prepareBroker(port *rig.Port) (*rig.Process, error) {
	if len(r.Broker) == 0 {
		return rig.Mosquitto(r.Dir, port, mosquittoConfig+r.Mosquitto)
	}
	broker := &rig.Process{LogPath: filepath.Join(r.Dir, "broker.log"), Listens: []string{port.Addr()}}
	if !strings.Contains(strings.Join(r.Broker, " "), "{port}") {
		return nil, errors.New("the broker's command needs {port}, where it is told to listen")
	}
	for _, word := range r.Broker {
		broker.Command = append(broker.Command, strings.ReplaceAll(word, "{port}", strconv.Itoa(port.Number)))
	}
	return broker, nil
}

func (r *run) faults() []Fault {
	faults := []Fault{
		{"SIGKILL the broker", func(linger func()) error {
			r.broker.Kill()
			linger()
			return r.reviveBroker(brokerRestarted)
		}},
		{"SIGTERM the broker", func(linger func()) error {
			// A broker that dies instead is just as much a fault, but has saved nothing.
			how := brokerRestarted
			if err := r.broker.Stop(); err == nil && len(r.Broker) == 0 {
				how = brokerRestored
			}
			r.broker.Kill()
			linger()
			return r.reviveBroker(how)
		}},
		{"pile up a backlog", r.pileUp},
	}
	for _, fault := range networkFaults("links", r.links) {
		faults = append(faults, Fault{fault.Name, func(linger func()) error {
			defer r.noteOutage()()
			return fault.Inject(linger)
		}})
	}
	faults = append(faults, networkFaults("devices", r.front)...)
	if r.Shared {
		// To lose the publisher alone makes suspects of the devices, which then publish on the side connection.
		faults = append(faults, r.cutOne("publisher", &r.cutPublisher), r.cutOne("receiver", &r.cutReceiver))
	}
	faults = append(faults, r.deployment.Faults()...)
	return slices.DeleteFunc(faults, func(f Fault) bool { return r.Only != nil && !r.Only.MatchString(f.Name) })
}

// noteOutage notes the end too, as a receiver may subscribe just after the beginning.
func (r *run) noteOutage() (ended func()) {
	note := func() { r.journal.add(event{kind: networkFailed}) }
	note()
	return note
}

// cutOne has the tap cut the next connection that has a message in flight in that role.
func (r *run) cutOne(role string, wanted *atomic.Bool) Fault {
	return Fault{"cut the " + role + " alone", func(func()) error {
		wanted.Store(true)
		return r.await("a message on the "+role, func() bool { return !wanted.Load() })
	}}
}

// backlog is about twice what a default mosquitto keeps for one subscriber.
const backlog = 2000

// pileUp cuts the links off while the devices publish at full speed, so that the replay can overflow
// the broker's queues. The services pause: nothing could protect what they publish meanwhile.
func (r *run) pileUp(func()) error {
	defer r.noteOutage()()
	r.links.Refuse()
	defer r.links.Restore()
	r.piling.Store(true)
	defer r.piling.Store(false)
	acked := func() (sum int) {
		for device := range r.Devices {
			sum += r.journal.count(device, upAcked)
		}
		return sum
	}
	goal := acked() + backlog*r.Devices
	ctx, cancel := context.WithTimeout(r.ctx, 10*time.Second)
	defer cancel()
	rig.Poll(ctx, func() bool { return acked() >= goal }) // after an unhealed fault, devices may be away
	return nil
}

func networkFaults(name string, network *rig.Forwarder) []Fault {
	return []Fault{
		{"cut off the " + name, interrupt(network, network.Refuse)},
		// What is sent into a frozen network is in flight when the cut comes.
		{"freeze and cut the " + name, interrupt(network, network.Freeze)},
	}
}

func interrupt(network *rig.Forwarder, begin func()) func(linger func()) error {
	return func(linger func()) error {
		begin()
		linger()
		network.Cut()
		network.Restore()
		return nil
	}
}

// reviveBroker starts the broker again. The links wait until the services have
// subscribed, so that whatever the broker accepts it also has to deliver.
func (r *run) reviveBroker(how kind) error {
	r.links.Refuse()
	defer r.links.Restore()
	if !rig.Poll(r.ctx, func() bool { return r.openTaps.Load() == 0 }) {
		return errors.New("the links did not close")
	}
	before := make([]int64, len(r.services))
	for i, service := range r.services {
		before[i] = service.subscriptions.Load()
	}
	r.journal.add(event{kind: how})
	if err := r.broker.Start(); err != nil {
		return err
	}
	for i, service := range r.services {
		if !rig.Poll(r.ctx, func() bool { return service.subscriptions.Load() > before[i] }) {
			return errors.New("a service could not subscribe after the broker's restart")
		}
	}
	return nil
}

// tend revives a broker that has died unasked, as some do of a cut socket.
func (r *run) tend() error {
	if !r.broker.Running() {
		r.result.BrokerDeaths++
		if err := r.reviveBroker(brokerRestarted); err != nil {
			return err
		}
	}
	return r.deployment.Err()
}
