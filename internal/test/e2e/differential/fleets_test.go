package differential_test

import (
	"maps"
	"slices"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// fleet is a kind of installation.
//
// The comparison tolerates no difference. These cases are known to differ, or to
// be a race in both runs, so the scripts stay out of them:
//
//   - A message that is not retained, sent during a fault, by or to a client without
//     a held session. Whether it arrives depends on who reconnects first. A backend
//     does send while its broker is up, as nobody then races with it.
//   - A QoS 0 message that is not retained, sent during a fault: it may be lost.
//   - A QoS 0 value that a device sets during a fault, just before it dies. It arrives
//     only if the device happens to reconnect in between.
//   - A device that dies just as mqttwall has it reconnect after an outage. Its will
//     waits for reconnect_grace, since mqttwall cannot tell it from a slow device.
//   - Which jobs a broker keeps for an absent member of a shared subscription.
type fleet struct {
	name  string
	needs feature
	// shows lists the kinds of fact that the direct run must have.
	shows []factKind
	// build adds the clients. act is what they do during each fault, and in the calm around it.
	build func(w *world) (act func())
}

// The slowest come first.
var fleets = []fleet{tokens, telemetry, presence, setpoints, commands, sleepers, oneShots, workers}

var backend = profile{clean: true, application: true, besideBroker: true}

// command has a backend send messages to each device, unless the broker is down.
func (w *world) command(from *client, devices []*client) {
	if !w.calm() && w.fault.brokerDown {
		return
	}
	for _, device := range devices {
		w.send(from, "commands/"+device.id, 1, 3)
	}
}

// presence is lamps with a will and a birth message, and those who watch them.
var presence = fleet{name: "presence", shows: []factKind{retained, lastValue, will}, build: func(w *world) func() {
	lamps := append(w.addMany("lamp", 3, profile{announces: true}), w.add("clean-lamp", profile{announces: true, clean: true}))
	steady := w.add("steady-lamp", profile{announces: true})
	w.add("dashboard", profile{filter: statePrefix + "#", application: true, alwaysSubscribes: true})
	w.add("clean-dashboard", profile{filter: statePrefix + "#", application: true, clean: true})
	pager := w.add("pager", profile{filter: statusTopic(steady.id), clean: true, application: true, besideBroker: true})
	noFalseAlarm := fact{will, pager.id, "got no will of " + steady.id + ", whose connection was not cut"}

	return func() {
		if w.calm() {
			// mqttwall does not ask a fresh connection to reconnect, so any lamp can then be unplugged.
			for _, lamp := range lamps {
				lamp.cut()
			}
			w.wake(lamps...)
		} else {
			delete(w.conditions, noFalseAlarm)
			if w.fault.brokerDown {
				before := pager.willsOf(steady)
				w.conditions[noFalseAlarm] = func() bool { return pager.willsOf(steady) == before }
			}
			w.pick(lamps).cut()
		}
		victim := w.pick(lamps)
		for _, lamp := range append([]*client{steady}, lamps...) {
			if lamp.isOn() && (w.calm() || lamp != victim) {
				w.set(lamp, statePrefix+lamp.id+"/level", 0)
			}
		}
		w.settleIfCalm()
		if victim.isOn() {
			w.unplug(victim)
		}
	}
}}

// setpoints is thermostats that follow retained values, from a backend and from a wall panel.
var setpoints = fleet{name: "setpoints", shows: []factKind{retained, lastValue}, build: func(w *world) func() {
	const filter = statePrefix + "{id}/+"
	thermostats := slices.Concat(
		w.addMany("thermostat", 3, profile{filter: filter}),
		w.addMany("eager-thermostat", 1, profile{filter: filter, alwaysSubscribes: true}),
		w.addMany("clean-thermostat", 1, profile{filter: filter, clean: true}),
	)
	controller, panel := w.add("controller", backend), w.add("panel", profile{})

	return func() {
		w.wake(thermostats...)
		if napper := w.pick(thermostats); w.calm() {
			napper.sleep()
		}
		for _, thermostat := range thermostats {
			w.set(controller, statePrefix+thermostat.id+"/setpoint", 1)
			w.set(panel, statePrefix+thermostat.id+"/mode", 1)
		}
	}
}}

// commands is locks that stay connected, and subscribe only when Session Present is 0.
var commands = fleet{name: "commands", shows: []factKind{message}, build: func(w *world) func() {
	locks := w.addMany("lock", 3, profile{filter: "commands/{id}"})
	office, keypad := w.add("office", backend), w.add("keypad", profile{})
	phone := w.add("phone", profile{filter: "commands/+", clean: true})
	w.add("journal", profile{filter: "commands/#", application: true})

	return func() {
		if w.calm() {
			w.wake(phone)
		} else {
			phone.powerOff()
		}
		w.command(office, locks)
		for _, lock := range locks {
			w.send(keypad, "commands/"+lock.id, 2, 2)
			if w.calm() {
				w.send(phone, "commands/"+lock.id, 1, 2)
			}
		}
	}
}}

// sleepers is meters that wake, report, collect their commands, and sleep again.
var sleepers = fleet{name: "sleepers", shows: []factKind{message}, build: func(w *world) func() {
	meters := w.addMany("meter", 4, profile{filter: "commands/{id}"})
	office := w.add("office", backend)
	w.add("billing", profile{filter: "readings/+", application: true})

	return func() {
		if w.calm() {
			for _, meter := range meters {
				meter.sleep()
			}
		}
		w.command(office, meters)
		w.settleIfCalm()
		for _, i := range w.random.Perm(len(meters))[:2] {
			w.wake(meters[i])
			w.send(meters[i], "readings/"+meters[i].id, packet.QoS(1+w.random.IntN(2)), 3)
		}
	}
}}

// oneShots is buttons that connect, write PUBLISH and DISCONNECT at once, and wait for nothing.
var oneShots = fleet{name: "one-shots", shows: []factKind{message, retained, login}, build: func(w *world) func() {
	buttons := append(w.addMany("button", 3, profile{}), w.addMany("clean-button", 2, profile{clean: true})...)
	w.add("bell", profile{filter: "presses/+ " + statePrefix + "#", application: true, alwaysSubscribes: true})

	return func() {
		if !w.calm() {
			return
		}
		for _, button := range buttons {
			button.sleep()
			for range 3 {
				press := probe.Message("presses/"+button.id, packet.QoS(w.random.IntN(2)), w.next())
				press.ID = 1
				battery := retainedMessage(statePrefix+button.id+"/battery", 0, w.next())
				w.truth[string(battery.Topic)] = string(battery.Payload)
				if w.visit(button, w.passwords[button.id], &battery, &press) == nil {
					w.ledger.add(fact{login, button.id, "got in for press " + string(press.Payload)})
				}
			}
		}
	}
}}

// visit logs in once as a client that is off, and sends the packets with a DISCONNECT.
func (w *world) visit(c *client, password string, packets ...probe.Packet) error {
	conn := testbed.Dial(w.t, w.door).Raw
	defer conn.Drop()
	if _, err := conn.Connect(c.connectPacket(password)); err != nil {
		return err
	}
	return conn.Send(append(packets, &packet.Disconnect{})...)
}

// workers is a group on a shared subscription, whose members take turns to be away.
var workers = fleet{name: "workers", needs: sharedSubscriptions, shows: []factKind{message}, build: func(w *world) func() {
	group := w.addMany("worker", 3, profile{filter: "$share/group/jobs", application: true})
	dispatcher := w.add("dispatcher", profile{})

	return func() {
		w.wake(group...)
		if away := w.pick(group); w.calm() {
			away.sleep()
		}
		w.settleIfCalm()
		w.send(dispatcher, "jobs", 1, 12)
		w.settleIfCalm()
		if !w.scenario.broker.skipsAbsentMembers {
			w.wake(group...)
		}
	}
}}

// tokens is trackers whose passwords expire while they sleep.
var tokens = fleet{name: "tokens", shows: []factKind{login, message}, build: func(w *world) func() {
	trackers := append(w.addMany("tracker", 3, profile{filter: "commands/{id}"}), w.add("clean-tracker", profile{clean: true}))
	office := w.add("office", backend)
	w.add("map", profile{filter: "positions/+", application: true})

	return func() {
		expired := maps.Clone(w.passwords)
		for _, tracker := range trackers {
			if w.calm() {
				tracker.sleep()
			} else {
				tracker.powerOff()
			}
			w.passwords[tracker.id] = "token-" + w.next()
		}
		w.broker.setPasswords(maps.Clone(w.passwords))
		if thief := w.pick(trackers); w.calm() && !slices.Contains(w.scenario.broker.lacks, passwordCheck) {
			if w.keepsOut(thief, expired[thief.id]) {
				w.ledger.add(fact{login, thief.id, "is kept out with an expired token, while it has " + w.passwords[thief.id]})
			}
		}
		w.command(office, trackers[:3])
		w.settleIfCalm()
		w.wake(trackers...)
		for _, tracker := range trackers {
			if w.calm() || !tracker.clean {
				w.send(tracker, "positions/"+tracker.id, 1, 2)
			}
		}
	}
}}

// telemetry is sensors that send one subscriber more than mosquitto queues for it:
// live at first, and then as the backlog of each restart of the broker.
var telemetry = fleet{name: "telemetry", shows: []factKind{message}, build: func(w *world) func() {
	sensors := w.addMany("sensor", 20, profile{})
	w.add("historian", profile{filter: "samples/+", application: true})

	return func() {
		count := 5
		if burst := w.serial == 0 || !w.calm() && w.fault.brokerDown; burst && !w.scenario.broker.neverOverflows {
			count = 120
		}
		for _, sensor := range sensors {
			w.send(sensor, "samples/"+sensor.id, 1, count)
		}
	}
}}
