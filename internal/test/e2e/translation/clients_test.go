package translation_test

import (
	"fmt"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func TestAllLibrariesAndVersionsHearEachOtherOnceAtEachQoS(t *testing.T) {
	t.Parallel()
	s := newScene(t, "")
	everyone, names := []peer{s.native(t, "room/+")}, []string{"native"}
	for _, f := range allFirmware(t) {
		device := f.connect(t, s.wall.Addr, clean)
		subscribe(t, device, "room/+")
		everyone, names = append(everyone, device), append(names, f.id)
	}
	for i, speaker := range everyone {
		for qos := range byte(3) {
			pass(t, testbed.Message{Topic: "room/" + names[i], Payload: fmt.Sprint("at QoS ", qos), QoS: qos}, speaker, everyone...)
		}
	}
	pass(t, marker("room/end"), everyone[0], everyone...)
}

func TestAWillFollowsACutButNotADisconnect(t *testing.T) {
	eachFirmware(t, func(t *testing.T, s scene, f firmware) {
		topic := f.id + "/status"
		watcher := s.native(t, topic)
		withWill := func(payload string) login {
			return login{user: user, password: password, will: &testbed.Message{Topic: topic, Payload: payload, QoS: 1, Retain: true}}
		}
		f.connect(t, s.wall.Addr, withWill("left in good order")).Disconnect()

		network := testbed.Forward(t, s.wall.Addr)
		f.connect(t, network.Addr(), withWill("cut off"))
		network.Cut()
		expect(t, watcher, testbed.Message{Topic: topic, Payload: "cut off", QoS: 1})
		pass(t, marker(topic), watcher, watcher)
		expect(t, s.native(t, topic), testbed.Message{Topic: topic, Payload: "cut off", QoS: 1, Retain: true})
	})
}

func TestARetainedMessageGoesEachWay(t *testing.T) {
	eachFirmware(t, func(t *testing.T, s scene, f firmware) {
		setpoint := testbed.Message{Topic: f.id + "/setpoint", Payload: "21", QoS: 1, Retain: true}
		reading := testbed.Message{Topic: f.id + "/reading", Payload: "19", QoS: 1, Retain: true}
		office, device := s.native(t, f.id+"/+"), f.connect(t, s.wall.Addr, clean)

		pass(t, setpoint, office, office)
		subscribe(t, device, setpoint.Topic)
		expect(t, device, setpoint)
		pass(t, marker(setpoint.Topic), office, office, device)

		pass(t, reading, device, office)
		expect(t, s.native(t, reading.Topic), reading)
	})
}

func TestAPersistentSessionGetsItsBacklogOnce(t *testing.T) {
	eachFirmware(t, func(t *testing.T, s scene, f firmware) {
		topic := f.id + "/commands"
		office, device := s.native(t), f.connect(t, s.wall.Addr, persistent)
		subscribe(t, device, topic)
		device.Disconnect()
		s.awaitAway(t, f.id, 0)

		// QoS 1 goes first, as a library may hold a QoS 2 message back until its PUBREL.
		var backlog []testbed.Message
		for i, qos := range []byte{1, 1, 1, 2, 2, 2} {
			backlog = append(backlog, testbed.Message{Topic: topic, Payload: fmt.Sprint("command ", i), QoS: qos})
			testbed.Must(t, office.Send(backlog[i]))
		}
		s.awaitAway(t, f.id, len(backlog))

		device, sessionPresent, err := f.try(t, s.wall.Addr, persistent)
		testbed.Must(t, err)
		// 3.1 has no such flag, and its place in the CONNACK is reserved.
		if want := f.version != v31; sessionPresent != want {
			t.Errorf("Session Present is %t, want %t", sessionPresent, want)
		}
		expect(t, device, backlog...)
		pass(t, marker(topic), office, device)
	})
}

func TestARefusedLoginHasTheCodeOfTheClientsVersion(t *testing.T) {
	eachFirmware(t, func(t *testing.T, s scene, f firmware) {
		for _, bad := range badLogins {
			for _, persistent := range []bool{false, true} {
				_, _, err := f.try(t, s.wall.Addr, login{user: bad.user, password: bad.password, persistent: persistent})
				expectRefusal(t, err, bad.codes[f.version])
			}
		}
		f.connect(t, s.wall.Addr, clean).Disconnect()
	})
}
