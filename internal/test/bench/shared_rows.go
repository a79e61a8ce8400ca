package bench

func sharedRows() []row {
	const node, beside, alone = string(mqttwall), "beside the sleepers", "alone"
	only := func(broker program, work func(*trial) error) []side { return []side{{node, mqttwall, broker, work}} }
	fewConnections := goal{figure: brokerConnections, of: node, atMost: 3}
	sleeping := []goal{fewConnections, {figure: untilLinked, of: node, atMost: 3}}
	for _, m := range []moment{afterStart, afterCollections, afterVisits} {
		sleeping = append(sleeping, goal{figure: m.total(), of: node, atMost: 2}, goal{figure: m.added(), of: node, atMost: 2})
	}
	neighbours := neighbours{sleepers: 10_000}.run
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
	}}
}
