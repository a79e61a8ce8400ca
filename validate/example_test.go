package validate_test

import (
	"fmt"

	"github.com/mqttwall/mqttwall/validate"
)

// This example validates what a client sends, in whatever pieces it arrives.
func Example() {
	reads := []string{
		"\x10",
		"\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01a" + "\xc0\x00", // the rest of CONNECT, and PINGREQ
		"\x80\x06\x00\x01\x00\x01t\x00",                          // SUBSCRIBE, which must start with 82
	}
	var (
		conn    validate.Conn
		frame   validate.Frame
		pending []byte
	)
	for _, read := range reads {
		pending = append(pending, read...)
		for conn.Next(validate.FromClient, pending, &frame) != validate.NeedMore {
			fmt.Println(frame.Header.Type, frame.Verdict)
			for _, v := range frame.Violations {
				fmt.Printf("%v (%s) at byte %d: %s\n", v.Check, v.Spec, v.Offset, v.Detail)
			}
			if frame.Verdict == validate.Close {
				return
			}
			pending = pending[frame.Size:]
		}
	}
	// Output:
	// CONNECT forward
	// PINGREQ forward
	// SUBSCRIBE close
	// subscribe.flags (MQTT-3.8.1-1) at byte 0: The flags of SUBSCRIBE must be 0010, not 0000.
}
