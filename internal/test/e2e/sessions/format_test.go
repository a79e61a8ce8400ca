package sessions_test

import (
	"context"
	"flag"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/open"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

var keepStore = flag.String("keep-store", "", "a new folder under testdata for the store that this version writes")

// The kept stores must not expire while the tests live.
const forEver = "[sessions]\nexpiry = \"36500d\""

var (
	meter  = probe.Login(probe.Persistent(packet.V311, "meter"), "ann", password)
	camera = func() packet.Connect {
		connect := probe.Login(probe.Persistent(packet.V5, "camera"), "ann", password)
		connect.Properties = packet.Properties{}.WithUint(packet.SessionExpiryInterval, math.MaxUint32)
		return connect
	}()
	cameraProperties = packet.Properties{}.WithBytes(packet.ContentType, []byte("text/plain")).WithUser([]byte("k"), []byte("v"))
)

func startGuardedBroker(t *testing.T) *lenient.Server {
	return testbed.StartLenient(t, lenient.Options{
		Users: map[string]string{"ann": password}, Faults: lenient.Faults{RefusePublish: []string{"forbidden"}},
	})
}

// Each folder under testdata was written by a released version, and must never be changed.
func TestKeptStoresOpenAndDrainWhole(t *testing.T) {
	t.Parallel()
	kept, err := filepath.Glob("testdata/store-*")
	if err != nil || len(kept) == 0 {
		t.Fatalf("no kept store: %v", err)
	}
	for _, dir := range kept {
		eachLink(t, dir, func(t *testing.T, s sample) { s.drain(t, wallWithData(t, dir)) })
	}
}

func TestThisVersionsStoreDrainsWhole(t *testing.T) {
	t.Parallel()
	eachFormat(t, "store", func(t *testing.T, s sample) {
		dir := s.write(t)
		s.drain(t, wallWithData(t, dir))
		if *keepStore == s.name("store") {
			testbed.Must(t, os.CopyFS(filepath.Join("testdata", *keepStore), os.DirFS(dir)))
		}
	})
}

// write fills a store with something in every kind of row, and returns the data folder.
func (s sample) write(t *testing.T) string {
	broker := startGuardedBroker(t)
	wall := testbed.NewWall(t)
	admin := s.start(t, wall, broker.Addr())

	cam := testbed.Connect(t, wall.Addr, camera)
	cam.Subscribe(1, "camera/#")
	cam.Publish("forbidden", 1, "refused")
	cam.Raw.Disconnect()
	wall.WaitAudit(testbed.Record{"event": "dead_letter"})
	picture := probe.Message("camera/a", 1, "with properties")
	picture.Properties = cameraProperties
	broker.Inject(picture)
	s.waitStored(t, broker, admin, "camera", 1)

	m := testbed.Connect(t, wall.Addr, withWill(meter, "status", "offline"))
	m.Subscribe(2, "meter/#", "old")
	broker.Inject(probe.Message("meter/a", 1, "unacknowledged"))
	broker.Inject(probe.Message("meter/a", 2, "released"))
	m.Peek("unacknowledged")
	testbed.Must(t, m.Raw.SendAck(packet.PUBREC, m.Peek("released").ID))
	m.Expect(packet.PUBREL)
	for _, payload := range numbers(20) { // more than the window
		broker.Inject(probe.Message("meter/a", 1, payload))
	}
	s.waitStored(t, broker, admin, "meter", 22)
	if s.hasSleepers() {
		writeSleepers(t, broker, wall, admin)
	}

	broker.Stop()
	m.Publish("reading", 1, "first")
	m.Send(readingWithoutPubrel(false))
	testbed.Must(t, m.Raw.AwaitAck(packet.PUBREC, 77))
	testbed.Must(t, m.Raw.Unsubscribe("old"))
	wall.Stop()

	dir := filepath.Join(wall.Dir, "data")
	testbed.Must(t, os.RemoveAll(filepath.Join(dir, "store", "BALLAST"))) // it holds no data
	testbed.Must(t, os.Remove(filepath.Join(dir, "admin.token")))
	return dir
}

func readingWithoutPubrel(dup bool) *packet.Publish {
	reading := probe.Message("reading", 2, "second")
	reading.ID, reading.Dup = 77, dup
	return &reading
}

// wallWithData prepares mqttwall with a copy of a data folder.
func wallWithData(t *testing.T, dir string) *testbed.Wall {
	wall := testbed.NewWall(t)
	data := filepath.Join(wall.Dir, "data")
	testbed.Must(t, os.CopyFS(data, os.DirFS(dir)))
	testbed.Must(t, os.Chmod(filepath.Join(data, "store.key"), 0o600)) // git keeps no mode
	return wall
}

func (s sample) drain(t *testing.T, wall *testbed.Wall) {
	broker := startGuardedBroker(t)
	admin := s.start(t, wall, broker.Addr())

	// With no device there, the links log in, subscribe, and publish what is owed.
	testbed.WaitRouted(t, broker, "status", "offline")
	testbed.WaitRouted(t, broker, "reading", "first", "second")
	s.waitLinks(t, broker, admin)
	broker.Inject(probe.Message("old", 1, "unsubscribed"))
	broker.Inject(probe.Message("meter/a", 1, "live"))

	m := testbed.Resume(t, wall.Addr, meter)
	if p := m.Expect(packet.PUBLISH).Publish; !p.Dup || p.ID != 1 || string(p.Payload) != "unacknowledged" {
		t.Errorf("got %+v first", p)
	}
	testbed.Must(t, m.Raw.SendAck(packet.PUBACK, 1))
	testbed.Must(t, m.Raw.SendAck(packet.PUBCOMP, m.Expect(packet.PUBREL).Ack.ID))
	m.Receive(append(numbers(20), "live")...)
	testbed.Must(t, m.Raw.Publish(*readingWithoutPubrel(true)))
	m.Publish("reading", 2, "third")
	testbed.WaitRouted(t, broker, "reading", "first", "second", "third")
	requireNoMessage(t, m)

	if p := testbed.Resume(t, wall.Addr, camera).Peek("with properties"); !slices.Equal(p.Properties, cameraProperties) {
		t.Errorf("the properties are %x", p.Properties)
	}
	if s.hasSleepers() {
		s.drainSleepers(t, broker, wall, admin)
	}
	wall.Stop()
	requireDeadLetter(t, wall, "refused")
}

func requireDeadLetter(t *testing.T, wall *testbed.Wall, payload string) {
	cfg, err := config.Load(wall.ConfigPath)
	testbed.Must(t, err)
	db, err := open.Store(t.Context(), cfg, zerolog.Nop())
	testbed.Must(t, err)
	defer db.Close()
	rows, err := db.DeadLetters(context.Background(), store.DeadLetterID{}, 10)
	if err != nil || len(rows) != 1 {
		t.Fatalf("got %d dead letters and %v", len(rows), err)
	}
	letter, err := session.DecodeDeadLetter(rows[0].Value)
	testbed.Must(t, err)
	if letter.ClientID != "camera" || letter.Code != packet.NotAuthorized || string(letter.Message.Payload) != payload {
		t.Errorf("the dead letter is %+v", letter)
	}
}
