package soak

import (
	"errors"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/mqttwall/mqttwall/internal/test/rig"
)

// mosquittoConfig saves at SIGTERM only, so a kill brings back a stale snapshot.
const mosquittoConfig = "allow_anonymous true\npersistence true\nmax_queued_messages 0\n"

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
			return r.reviveBroker()
		}},
		{"SIGTERM the broker", func(linger func()) error {
			_ = r.broker.Stop() // a broker that dies instead is just as much a fault
			r.broker.Kill()
			linger()
			return r.reviveBroker()
		}},
	}
	faults = append(faults, networkFaults("links", r.links)...)
	faults = append(faults, networkFaults("devices", r.front)...)
	return append(faults, r.deployment.Faults()...)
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
func (r *run) reviveBroker() error {
	r.links.Refuse()
	defer r.links.Restore()
	if !rig.Poll(r.ctx, func() bool { return r.openTaps.Load() == 0 }) {
		return errors.New("the links did not close")
	}
	before := make([]int64, len(r.services))
	for i, service := range r.services {
		before[i] = service.subscriptions.Load()
	}
	r.journal.add(event{kind: brokerRestarted})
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
		if err := r.reviveBroker(); err != nil {
			return err
		}
	}
	return r.deployment.Err()
}
