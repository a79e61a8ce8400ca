package bench

func sharedRows() []row {
	const node, beside, alone, ownLinks = string(mqttwall), "beside the sleepers", "alone", "own links"
	only := func(broker program, work func(*trial) error) []side { return []side{{node, mqttwall, broker, work}} }
	fewConnections := goal{figure: brokerConnections, of: node, atMost: 3}
	sleeping := []goal{fewConnections, {figure: untilLinked, of: node, atMost: 3}}
	for _, m := range []moment{afterStart, afterCollections, afterVisits} {
		sleeping = append(sleeping, goal{figure: m.total(), of: node, atMost: 2}, goal{figure: m.added(), of: node, atMost: 2})
	}
	neighbours := neighbours{sleepers: 10_000}.run
	announcements := announcements{devices: 1000}.run
	return []row{{
		"shared-sleepers", "100,000 sleeping sessions on a shared link, each with its own topic", 1,
		only(anyBroker, sleepers{sessions: 100_000}.run), sleeping,
	}, {
		"shared-broker", "the broker's own QoS 1 throughput beside 10,000 sleepers", 3,
		[]side{{beside, mqttwall, anyBroker, neighbours}, {alone, "", anyBroker, neighbours}},
		[]goal{{figure: perSecond, of: beside, over: alone, atLeast: 0.8}},
	}, {
		"shared-fanout", "one 64 KiB message to 10,000 sleepers", 1,
		only(mosquitto, broadcast{sleepers: 10_000}.run), []goal{{figure: untilAcknowledged, of: node, atMost: 1}},
	}, {
		"shared-devices", "9,000 connected devices on a shared link, each publishing and receiving at QoS 1", 1,
		only(anyBroker, chatter{devices: maxClients, rounds: 10}.run), []goal{fewConnections},
	}, {
		"shared-live", "QoS 0 from the broker to 1,000 connected devices", 5,
		[]side{{node, mqttwall, mosquitto, announcements}, {alone, "", mosquitto, announcements}},
		[]goal{{figure: deliveriesPerSecond, of: node, over: alone, atLeast: 1.2}},
	}, {
		"shared-up", "QoS 1 from 1,000 devices, synced before each acknowledgement", 5,
		[]side{wall(node, readings{devices: 1000, shared: true}.run), wall(ownLinks, readings{devices: 1000}.run)},
		[]goal{{figure: perSecond, of: node, over: ownLinks, atLeast: 1.5}},
	}}
}
