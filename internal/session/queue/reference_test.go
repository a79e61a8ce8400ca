package queue_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// FuzzResolve requires that a reference becomes its body's message, or else stays unreadable.
func FuzzResolve(f *testing.F) {
	const referenceBit = 0b1000
	f.Add(byte(1), []byte{1, 2, 0x0b, 7}, queue.NewMessage(time.UnixMilli(1), &packet.Publish{Topic: []byte("a"), Payload: []byte("b")}).Row())
	f.Fuzz(func(t *testing.T, flags byte, reference, stored []byte) {
		rows := []store.Entry{{Value: slices.Concat([]byte{flags | referenceBit}, reference)}}
		rows, err := queue.Resolve(rows, 1<<20, func(queue.BodyID) ([]byte, error) { return stored, nil })
		if err != nil {
			t.Fatal(err)
		}
		got, err := queue.DecodeMessage(rows[0].Value)
		if err != nil {
			return
		}
		body, err := queue.DecodeMessage(stored)
		if err != nil || !bytes.Equal(got.Topic, body.Topic) || !bytes.Equal(got.Payload, body.Payload) ||
			!bytes.HasPrefix(got.Properties, body.Properties) || !got.Stored().Equal(body.Stored()) {
			t.Fatalf("got %+v of the body %+v (error: %v)", got, body, err)
		}
	})
}
