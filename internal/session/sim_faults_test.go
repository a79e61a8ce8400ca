package session_test

import (
	"fmt"
	"math"
	"time"

	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/validate/packet"
)

var hazards = []func(*world){
	(*world).cutAny, (*world).crash, (*world).crash, (*world).stop,
	(*world).restartBroker, (*world).restartBroker, (*world).toggleOutage, (*world).stranger,
	(*world).longPause, (*world).changePassword, (*world).operate,
	func(w *world) { w.saved = w.broker.Snapshot() },
	func(w *world) { w.route(w.broker.Kick(w.idAtBroker(), w.now)) },
	func(w *world) { w.setFull(!w.full) },
	func(w *world) { w.host.room = pick(w, 0, 1, 5, math.MaxInt); w.advance() },
	(*world).moveLink,
	func(w *world) {
		if w.machine != nil {
			w.machine.SetFrugal(!w.oneIn(4))
			w.advance()
		}
	},
	func(w *world) { w.connectDevice(true) }, // over a connection that may still be up
	func(w *world) { w.device.version = w.someVersion() },
	func(w *world) {
		w.broker.IgnorePublishes = !w.broker.IgnorePublishes && w.oneIn(2)
		w.ignoredPublishes = w.ignoredPublishes || w.broker.IgnorePublishes
	},
	func(w *world) {
		if len(w.pipes) > 0 {
			w.congest(pick(w, w.pipes...), w.oneIn(2))
		}
	},
}

func (w *world) cutAny() {
	if len(w.pipes) > 0 {
		w.cut(pick(w, w.pipes...))
	}
}

// cut breaks a connection. Each way, some of what is under way still arrives.
func (w *world) cut(p *pipe) {
	w.log("cut %v", p)
	p.inbound, p.outbound = p.inbound[:w.rng.IntN(len(p.inbound)+1)], p.outbound[:w.rng.IntN(len(p.outbound)+1)]
	p.inboundEnds, p.outboundEnds = true, true
}

func (w *world) longPause() { w.pass(pick(w, 5*time.Second, 31*time.Second, 70*time.Second)) }

// restartBroker brings the broker back with its state, with a stale one, or with none.
func (w *world) restartBroker() {
	from := w.broker.Snapshot()
	if !w.settings.Broker.KeepsState {
		switch pick(w, "current", "stale", "none") {
		case "stale":
			from, w.brokerRolledBackAt = w.saved, w.step
		case "none":
			from = lenient.Snapshot{}
		}
	}
	w.log("the broker restarts")
	w.broker.Restart(from, w.now)
	w.saved, w.brokerRestartedAt = from, w.step
	for _, p := range w.pipes {
		if p.toBroker {
			w.cut(p)
		}
	}
}

func (w *world) toggleOutage() {
	if w.brokerDown = !w.brokerDown; w.brokerDown {
		w.restartBroker()
	}
	w.log("outage: %v", w.brokerDown)
}

func (w *world) changePassword() {
	password := fmt.Sprint("secret", w.step)
	w.log("the password is now %s", password)
	if w.broker.Users["ann"] = password; !w.oneIn(4) {
		w.device.password = password
	}
}

// stranger tries the device's client id with a guess, a password that may be old, or a name of its own.
func (w *world) stranger() {
	c := &packet.Connect{Version: w.someVersion(), ClientID: []byte(clientID), CleanStart: w.oneIn(2), HasUsername: true, HasPassword: true}
	c.Username, c.Password = []byte("ann"), []byte("guess")
	if w.oneIn(2) {
		// Its session ends with its connection, or the device could never return.
		c.Username, c.Password, c.CleanStart = []byte("eve"), []byte("hers"), c.CleanStart || c.Version != packet.V5
	}
	w.arrive(c, true)
}

// moveLink is what a full broker and a change of its address do.
func (w *world) moveLink() {
	if w.machine == nil {
		return
	}
	pick(w, func() { w.machine.Shed() }, w.machine.Restore, func() { w.machine.Relocate(w.machine.LinkConn()) })()
	w.advance()
}

func (w *world) operate() {
	if w.machine == nil {
		return
	}
	if _, exists := w.machine.Owner(); !exists {
		return
	}
	action := pick(w, "purge", "release", "hold no longer", "revoke", "lose key")
	w.log("operator: %s", action)
	switch action {
	case "purge":
		w.endedAt = w.step
		w.machine.Purge(w.now)
	case "release":
		w.willsWaived = true
		_ = w.machine.Release() // it fails only on a shared link
	case "hold no longer":
		w.willsWaived, w.settings.NoLongerHeld = true, true
		w.machine.Configure(w.settings)
	case "revoke":
		w.willsWaived = true
		w.machine.Revoke(w.now, "it is blocked")
	case "lose key":
		w.key++
		w.crash()
	}
	w.advance()
}

// work is what the device and the broker's other clients do when all is well.
func (w *world) work() {
	d := &w.device
	qos, padding := pick[packet.QoS](w, 0, 1, 1, 2, 2, 2), 0
	if w.oneIn(20) {
		padding = 300
	}
	switch n := w.rng.IntN(40); {
	case d.pipe == nil && n < 20:
		w.connectDevice(true)
	case n < 12 && d.connected() && !d.subscribed && !d.asked:
		w.subscribe("t/#")
	case n < 16 && d.connected():
		w.publishUp(pick(w, "up", "up", echoed), qos, padding)
	case n == 16 && d.connected():
		w.publishUp(pick(w, "up/poison", "up/refused", "denied"), max(qos, 1), 0)
	case n == 17 && d.connected():
		w.subscribe(pick(w, "t/a", "r/#", "x", "refused", "denied"))
	case n == 18 && d.connected():
		w.unsubscribe(pick(w, "t/#", "t/a", "r/#", "x"))
	case n == 19 && d.connected():
		w.disconnect()
	case n == 20:
		w.publishDown("r/a", 1, 0)
	case n > 20 && !w.brokerDown:
		w.publishDown("t/a", qos, padding)
	}
}

func (w *world) publishDown(topic string, qos packet.QoS, padding int) *message {
	m := w.newMessage(down, topic, qos, padding)
	w.route(w.broker.Inject(m.publish(), w.now))
	return m
}

func (w *world) idAtBroker() string {
	if w.broker.UsernameAsClientID {
		return "ann"
	}
	return clientID
}
