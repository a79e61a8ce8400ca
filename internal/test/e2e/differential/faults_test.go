package differential_test

import "slices"

// fault is something that goes wrong around one act of the fleet.
type fault struct {
	name       string
	brokerDown bool
	around     func(w *world, act func())
}

// faultSet is the faults of one run. The seed gives their order.
type faultSet struct {
	name string
	// needsNetwork puts a forwarder in front of the broker. Like a load balancer,
	// it accepts a connection even when the broker is down, and then resets it.
	needsNetwork bool
	faults       []fault
}

var faultSets = []faultSet{
	{name: "broker", faults: []fault{
		restartBroker("the broker restarts", true),
		restartBroker("the broker crashes and comes back empty", false),
		{name: "the devices' connections are cut", around: cutDevices},
		{name: "the devices take over their own connections", around: abandonConnections},
	}},
	{name: "network", needsNetwork: true, faults: []fault{
		restartBroker("the broker crashes behind a load balancer", false),
		{name: "the broker cannot be reached", around: refuseConnections},
		{name: "the network swallows all traffic, then resets", around: swallowTraffic},
		{name: "mqttwall restarts", around: restartWall},
	}},
}

func restartBroker(name string, keepState bool) fault {
	return fault{name: name, brokerDown: true, around: func(w *world, act func()) {
		w.broker.stop(keepState)
		act()
		w.awaitAttempts(w.running())
		w.broker.start()
	}}
}

func cutDevices(w *world, act func()) {
	for _, c := range w.running() {
		if !c.besideBroker {
			c.cut()
		}
	}
	act()
}

func abandonConnections(w *world, act func()) {
	act()
	for _, c := range w.running() {
		if !c.besideBroker {
			c.abandon(w.t)
		}
	}
}

func refuseConnections(w *world, act func()) {
	w.network.Refuse()
	act()
	w.awaitAttempts(w.running())
	w.network.Restore()
}

func swallowTraffic(w *world, act func()) {
	w.network.Freeze()
	act()
	w.awaitAttempts(slices.DeleteFunc(w.running(), func(c *client) bool { return !c.besideBroker }))
	w.network.Refuse()
	w.network.Restore()
}

// restartWall stops or kills mqttwall. The direct run loses its network for that time.
func restartWall(w *world, act func()) {
	kill := w.random.IntN(2) == 0
	switch {
	case w.wall == nil:
		refuseConnections(w, act)
		return
	case kill:
		w.wall.Kill()
	default:
		w.wall.Stop()
	}
	act()
	w.awaitAttempts(w.running())
	w.wall.Start()
}
