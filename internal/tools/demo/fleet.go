package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"

	"github.com/mqttwall/mqttwall/internal/tools/doctor"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/proxy"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	fleetSize      = 40
	fewConnections = 8

	sharedLink = `links = "shared"
shared_topics = ["fleet/#"]

[policy]
default = "allow"
`
	// A marker follows the commands, so that a lost one is not concluded from silence.
	command, marker = "command", "marker"
)

// compareFleet has a stage of its own, so that the other rows and the user's clients find a broker with room.
func compareFleet(ctx context.Context, config string, log io.Writer) (r row, err error) {
	small := stage{faults: lenient.WolfMQTT(), config: config, outputs: proxy.Options{Log: log, Audit: io.Discard}}
	small.faults.MaxClients = fewConnections
	err = small.run(ctx, func(at places) error {
		r.direct = fleet{name: "direct", door: at.broker, broker: at.broker}.play(ctx)
		r.through = fleet{name: "through", door: at.wall, broker: at.broker}.play(ctx)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		return nil
	})
	return r, err
}

// fleet is devices that connect to door, and an office that sends them commands at the broker itself.
type fleet struct {
	name         string
	door, broker netip.AddrPort
}

func (f fleet) play(ctx context.Context) doctor.Finding {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	served, err := f.serve(ctx)
	finding := doctor.Finding{
		Title:  fmt.Sprintf("%d sleepers, %d connections", fleetSize, fewConnections),
		Status: doctor.OK, Observed: fmt.Sprintf("%d of %d got their message", served, fleetSize),
	}
	if err != nil {
		finding.Status, finding.Observed = doctor.Unknown, err.Error()
	} else if served < fleetSize {
		finding.Status = doctor.Fault
	}
	return finding
}

// serve returns how many devices get the command that was sent while they all slept.
func (f fleet) serve(ctx context.Context) (served int, err error) {
	office, err := connect(ctx, f.broker, probe.Clean(packet.V311, f.name+"-office"))
	if err != nil {
		return 0, err
	}
	defer office.Disconnect()
	for n := range fleetSize {
		device, err := f.wake(ctx, n)
		if err != nil {
			return 0, fmt.Errorf("device %d: %w", n+1, err)
		}
		device.Disconnect()
	}
	for n := range fleetSize {
		if err := office.Publish(probe.Message(f.topic(n), 1, command)); err != nil {
			return 0, err
		}
	}
	// Once one more device has had its marker, no command is still under way to be delivered live.
	if _, err := f.collect(ctx, office, fleetSize); err != nil {
		return 0, err
	}
	for n := range fleetSize {
		if got, err := f.collect(ctx, office, n); err != nil {
			return 0, fmt.Errorf("device %d: %w", n+1, err)
		} else if got {
			served++
		}
	}
	return served, nil
}

func (f fleet) topic(n int) string { return fmt.Sprintf("fleet/%s/%d", f.name, n) }

// wake subscribes each time, so that a marker arrives even if the session was forgotten.
func (f fleet) wake(ctx context.Context, n int) (*probe.Client, error) {
	device, err := connect(ctx, f.door, probe.Persistent(packet.V311, fmt.Sprint(f.name, "-", n)))
	if err != nil {
		return nil, err
	}
	codes, err := device.Subscribe(1, f.topic(n))
	if err == nil && codes[0].Failed() {
		err = errors.New("its subscription was refused")
	}
	return device, err
}

// collect wakes a device, and reports whether its command comes ahead of a marker.
func (f fleet) collect(ctx context.Context, office *probe.Client, n int) (got bool, err error) {
	device, err := f.wake(ctx, n)
	if err != nil {
		return false, err
	}
	defer device.Disconnect()
	if err := office.Publish(probe.Message(f.topic(n), 1, marker)); err != nil {
		return false, err
	}
	for {
		message, err := device.Receive()
		if err != nil || string(message.Payload) == marker {
			return got, err
		}
		got = got || string(message.Payload) == command
	}
}

// connect returns a client that is closed when ctx ends.
func connect(ctx context.Context, addr netip.AddrPort, hello packet.Connect) (*probe.Client, error) {
	client, err := probe.Dial(ctx, addr.String())
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, client.Close)
	_, err = client.Connect(hello)
	return client, err
}
