package sharedlink_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
)

func TestSwitchingToASharedLinkAndBack(t *testing.T) {
	t.Parallel()
	for how, apply := range map[string]func(*scene, string){
		"by a reload": func(s *scene, config string) { s.Reload(s.config(config)) },
		"by a restart": func(s *scene, config string) {
			s.Stop()
			s.office().Publish("cmd/all", 1, "in the gap")
			s.Configure(s.config(config))
			s.Start()
		},
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			const fleet = 6
			s := onLenient(t, lenient.Options{Faults: lenient.Mosquitto()}, "", "")
			s.sleepers(fleet)
			want := []string{"own"}
			step := func(config string, done func() bool, payload string) {
				s.waitQueued(fleet * len(want))
				if apply(s, config); how == "by a restart" {
					want = append(want, "in the gap")
				}
				testbed.Eventually(t, "the switch", done)
				s.office().Publish("cmd/all", 1, payload)
				want = append(want, payload)
			}
			ownSessions := func() (n int) {
				for i := range fleet {
					if s.broker.Session(fmt.Sprint("meter", i)).Exists {
						n++
					}
				}
				return n
			}
			s.office().Publish("cmd/all", 1, "own")
			step(shared, func() bool { return ownSessions() == 0 && len(s.receivers("cmd/#")) == 1 }, "shared")
			step("", func() bool { return ownSessions() == fleet && len(s.receivers("cmd/#")) == 0 }, "own again")
			s.WaitAudit(testbed.Record{"rule": "shared.retired"})
			for i := range fleet {
				s.resume(v311, fmt.Sprint("meter", i)).Receive(want...)
			}
		})
	}
}

func TestASwitchUnderTrafficLosesNothing(t *testing.T) {
	t.Parallel()
	s := onWolf(t, "")
	talker, listener := s.device(v311, "talker"), s.device(v311, "listener", "cmd/news")
	sent := 0
	talk := func(until func() bool) {
		testbed.Eventually(t, "the switch", func() bool {
			sent++
			talker.Publish("cmd/news", 1, fmt.Sprint(sent))
			// Both links may bring a message while the session has both.
			for got := 0; got < sent; {
				m, err := listener.Raw.Receive()
				testbed.Must(t, err)
				got, _ = strconv.Atoi(string(m.Payload))
			}
			return until()
		})
	}
	for range 2 {
		s.Reload(s.config(shared))
		talk(func() bool { return !s.broker.Session("listener").Exists && !s.broker.Session("talker").Exists })
		s.Reload(s.config(""))
		talk(func() bool { return len(s.receivers("cmd/#")) == 0 })
	}
}

func TestAFullBrokerMakesRoomForTheSharedLink(t *testing.T) {
	t.Parallel()
	const fleet = 8
	s := onWolf(t, "")
	s.sleepers(fleet)
	s.Reload(s.config(shared))
	s.waitMetric(`shared_link_sessions{upstream="main"}`, fleet)
	testbed.Eventually(t, "the own links to end", func() bool { return s.broker.Holdings().Sessions <= 3 })
	s.office().Publish("cmd/all", 1, "to all")
	s.waitQueued(fleet)
}

func TestASessionWithAFilterOutsideKeepsItsOwnLink(t *testing.T) {
	t.Parallel()
	s := onWolf(t, "")
	device := s.device(v311, "device", "cmd/x", "legacy/x")
	s.Reload(s.config(shared))
	s.WaitAudit(testbed.Record{"rule": "shared.keeps_own_link", "client_id": "device", "topic": "legacy/x"})
	s.office().Publish("legacy/x", 1, "still here")
	device.Receive("still here")
	testbed.Must(t, device.Raw.Unsubscribe("legacy/x"))
	testbed.Eventually(t, "the own link to end", func() bool { return !s.broker.Session("device").Exists })
}

func TestChangingTheSharedTopics(t *testing.T) {
	t.Parallel()
	s := onWolf(t, shared)
	device := s.device(v311, "device", "chat")
	s.Reload(s.config("links = \"shared\"\nshared_topics = [\"cmd/#\", \"news/#\"]"))
	s.WaitAudit(testbed.Record{"rule": "shared.no_longer_covered", "topic": "chat"})
	testbed.Eventually(t, "the broker to follow", func() bool { return len(s.receivers("news/#")) == 1 && len(s.receivers("chat")) == 0 })
	device.Subscribe(1, "news/today")
	s.office().Publish("news/today", 1, "read")
	device.Receive("read")
}

func TestARenamedUpstreamKeepsItsSharedLink(t *testing.T) {
	t.Parallel()
	s := onWolf(t, shared)
	s.sleepers(2)
	s.Reload(s.config("name = \"plant\"\n" + shared))
	s.waitMetric(`shared_link_sessions{upstream="plant"}`, 2)
	s.office().Publish("cmd/all", 1, "renamed")
	s.resume(v311, "meter1").Receive("renamed")
	if receivers := s.receivers("cmd/#"); len(receivers) != 1 {
		t.Errorf("the broker has the sessions %q", receivers)
	}
}

func TestMovingASessionBetweenKindsOfLink(t *testing.T) {
	t.Parallel()
	for name, other := range map[string]string{"to own links": "", "to another shared link": shared} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			second := testbed.StartLenient(t, lenient.Options{})
			s := onWolf(t, fmt.Sprintf("name = \"main\"\n%s\n[[upstream]]\nname = \"second\"\nurl = \"mqtt://%s\"\n%s", shared, second.Addr(), other))
			s.sleepers(1)
			s.office().Publish("cmd/all", 1, "before")
			s.waitQueued(1)
			s.Do("sessions", "move", "meter0", "--to", "second")
			s.waitMetric(`links{state="up",upstream="second"}`, 1)
			s.waitMetric(`shared_link_sessions{upstream="main"}`, 0)
			s.office().Publish("cmd/all", 1, "on the old broker")
			second.Inject(probe.Message("cmd/all", 1, "after"))
			s.resume(v311, "meter0").Receive("before", "after")
		})
	}
}
