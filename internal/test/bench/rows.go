package bench

import (
	"slices"

	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	cpuPerMessage   figure = "CPU per message, µs"
	perSecond       figure = "messages a second"
	p50             figure = "median latency, µs"
	p99             figure = "p99 latency, µs"
	p999            figure = "p99.9 latency, µs"
	memoryPerClient figure = "memory per client, KiB"
	peakPerClient   figure = "peak memory per client, KiB"
	memoryAtStart   figure = "memory at the start, MiB"
	peakMemory      figure = "peak memory, MiB"
)

const (
	direct      = "direct"
	payloadSize = 64
)

// held is for rows in which one subscriber takes thousands of messages a second.
var held = setup{persistent: true, wideWindows: true}

func rows() []row {
	return slices.Concat(relayRows(), edgeRows(), heldRows(), scaleRows(), sharedRows())
}

// proxies has each proxy do the same work in front of one broker.
func proxies(broker program, work func(*trial) error) []side {
	var sides []side
	for _, proxy := range []program{mqttwall, haproxy, nginx} {
		sides = append(sides, side{string(proxy), proxy, broker, work})
	}
	return sides
}

func withDirect(sides []side) []side {
	return append(sides, side{name: direct, broker: sides[0].broker, work: sides[0].work})
}

func wall(name string, work func(*trial) error) side { return side{name, mqttwall, mosquitto, work} }

func overHAProxy(g goal) []goal {
	g.of, g.over = string(mqttwall), string(haproxy)
	return []goal{g}
}

func relayRows() []row {
	return []row{{
		"relay", "1,000 connections, 5,000 QoS 1 messages a second", 7,
		proxies(mosquitto, fleet{clients: 1000}.run), overHAProxy(goal{figure: cpuPerMessage, atMost: 0.95}),
	}, {
		"rules", "the same with MQTT 5 properties and 1,000 rules", 5,
		proxies(mosquitto, fleet{clients: 1000, setup: setup{version: packet.V5, rules: 1000}}.run),
		overHAProxy(goal{figure: cpuPerMessage, atMost: 1.15}),
	}, {
		"tls", "the same over TLS", 3,
		proxies(mosquitto, fleet{clients: 1000, setup: setup{tls: true}}.run), overHAProxy(goal{figure: cpuPerMessage, atMost: 1.15}),
	}, {
		"flood", "pipelined QoS 0 against nats-server", 5,
		withDirect(proxies(nats, flood{window: 1000}.run)), overHAProxy(goal{figure: perSecond, atLeast: 0.95}),
	}, {
		"latency", "one QoS 1 message at a time, through the proxy twice", 21,
		withDirect(proxies(mosquitto, ping)), overHAProxy(goal{figure: p50, less: direct, atMost: 1.1}),
	}, {
		"idle", "5,000 idle connections", 1,
		proxies(mosquitto, idle{clients: 5000}.run), overHAProxy(goal{figure: memoryPerClient, atMost: 1}),
	}, {
		"idle-tls", "the same over TLS, after 15 KB in each direction", 1,
		proxies(mosquitto, idle{clients: 5000, setup: setup{tls: true, payload: 15000}}.run),
		overHAProxy(goal{figure: memoryPerClient, atMost: 2}),
	}}
}

func heldRows() []row {
	const whole, tenth = "1,000,000", "100,000"
	const withNagle, longQueue = "mqttwall, broker with Nagle", "mqttwall, broker with a long queue"
	const inMemory, relayed = "mosquitto, in memory", "relayed"
	synced := func(window int) []side {
		work := flood{qos: 1, window: window, setup: held}.run
		joined, roomy := held, held
		joined.nagle, roomy.longQueue = true, true
		return []side{
			wall(string(mqttwall), work),
			wall(withNagle, flood{qos: 1, window: window, setup: joined}.run),
			wall(longQueue, flood{qos: 1, window: window, setup: roomy}.run),
			{name: string(nats), broker: nats, work: work},
			{name: inMemory, broker: mosquitto, work: work},
		}
	}
	overNats := func(ratio float64) []goal {
		return []goal{
			{figure: perSecond, of: string(mqttwall), over: string(nats), atLeast: ratio},
			{figure: perSecond, of: withNagle, over: string(nats)},
			{figure: perSecond, of: longQueue, over: string(nats)},
		}
	}
	return []row{
		{"held", "QoS 1, 4 publishers with window 100, synced before each acknowledgement", 5, synced(100),
			append(overNats(15), goal{figure: perSecond, of: string(mqttwall), over: inMemory, atLeast: 0.9}, goal{figure: perSecond, of: longQueue, over: inMemory})},
		{"held-1", "the same with window 1", 3, synced(1), overNats(1)},
		{"held-latency", "1,000 held publishers and a held subscriber, 5,000 QoS 1 messages a second", 3,
			withDirect([]side{wall(string(mqttwall), fleet{clients: 1000, setup: held}.run), wall(relayed, fleet{clients: 1000}.run)}),
			[]goal{{figure: cpuPerMessage, of: string(mqttwall), over: relayed, atMost: 1.6}}},
		{"queue", "messages queued over 1,000 offline sessions, restarts, and the drain", 1,
			[]side{wall(whole, queue{sessions: 1000, messages: 1_000_000}.run), wall(tenth, queue{sessions: 1000, messages: 100_000}.run)},
			[]goal{
				{figure: peakMemory, of: whole, atMost: 256},
				{figure: diskLeft, of: whole, atMost: 10},
				{figure: restartTime, of: whole, over: tenth, atMost: 2},
				{figure: cpuToQueue, of: whole, over: tenth},
				{figure: cpuToDrain, of: whole, over: tenth},
				{figure: peakMemory, of: whole, over: tenth},
			}},
		tenfold("storm", "held sessions that all reconnect after a restart of the broker", 1,
			wall("500", storm{sessions: 500}.run), wall("5,000", storm{sessions: 5000}.run), memoryPerClient),
		{"restart", "SIGTERM and a new start, with 1,000 held sessions", 3,
			[]side{wall("all devices answer", restart{sessions: 1000}.run), wall("one is asleep", restart{sessions: 1000, asleep: true}.run)}, nil},
	}
}

// tenfold compares work with the same at ten times the size.
func tenfold(name, title string, repeats int, small, large side, figures ...figure) row {
	r := row{name: name, title: title, repeats: repeats, sides: []side{small, large}}
	for _, f := range figures {
		r.goals = append(r.goals, goal{figure: f, of: large.name, over: small.name})
	}
	return r
}

func scaleRows() []row {
	return []row{
		tenfold("connections", "relayed connections that share 5,000 messages a second", 3,
			wall("900", fleet{clients: 900}.run), wall("9,000", fleet{clients: 9000}.run), cpuPerMessage, peakPerClient),
		tenfold("sessions", "held sessions that share 5,000 messages a second", 3,
			wall("500", fleet{clients: 500, setup: held}.run), wall("5,000", fleet{clients: 5000, setup: held}.run), cpuPerMessage, peakPerClient),
		tenfold("payload", "bytes of payload, 1,000 relayed connections, 5,000 messages a second", 3,
			wall("64", fleet{clients: 1000}.run), wall("640", fleet{clients: 1000, setup: setup{payload: 640}}.run), cpuPerMessage, peakPerClient),
		tenfold("held-payload", "bytes of payload, 1,000 held sessions, 5,000 messages a second", 3,
			wall("64", fleet{clients: 1000, setup: held}.run),
			wall("640", fleet{clients: 1000, setup: setup{persistent: true, wideWindows: true, payload: 640}}.run), cpuPerMessage, peakPerClient),
	}
}
