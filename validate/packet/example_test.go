package packet_test

import (
	"fmt"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// This example writes a PUBLISH, finds its end in a stream, and reads it back.
func Example() {
	sent := packet.Publish{QoS: 1, ID: 7, Topic: []byte("meters/1"), Payload: []byte("21.5")}
	sent.Properties = sent.Properties.WithUint(packet.MessageExpiryInterval, 60)
	stream := packet.AppendPingreq(sent.Append(nil, packet.V5))

	header, err := packet.ParseHeader(stream)
	if err != nil || len(stream) < header.Total() {
		fmt.Println("no whole frame yet")
		return
	}
	var got packet.Publish
	if err := got.Parse(stream[:header.Total()], packet.V5); err != nil {
		fmt.Println(err)
		return
	}
	expiry, _ := got.Properties.Uint(packet.MessageExpiryInterval)
	fmt.Printf("%v %d to %s: %s, for %d s\n", header.Type, got.ID, got.Topic, got.Payload, expiry)
	// Output: PUBLISH 7 to meters/1: 21.5, for 60 s
}
