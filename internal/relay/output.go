package relay

import (
	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate"
)

// Output is the result of one step, and the room that the step works in. It belongs to no
// connection: Reset it and use it for any.
type Output struct {
	boxes  [2]outbox // by receiver
	frame  validate.Frame
	limits upstream.Limits
	now    wire.Instant
}

// Bytes returns what is to be sent to one side, in one write.
func (o *Output) Bytes(to validate.Direction) []byte { return o.boxes[to].bytes }

// Reset readies o for the next step.
func (o *Output) Reset() {
	o.boxes[client].reset()
	o.boxes[broker].reset()
}

func (o *Output) to(side validate.Direction) *outbox { return &o.boxes[side] }

// forward passes on f, which is the first frame of input.
func (o *Output) forward(f *validate.Frame, input []byte) {
	to := o.to(f.From.Reverse())
	if f.Rewritten {
		to.add(f.Bytes)
	} else {
		to.borrow(input, f.Size)
	}
}

// outbox gathers the bytes for one side. As long as they are an unbroken run of the input, which
// is the usual case, it only points at them.
type outbox struct {
	bytes    []byte
	borrowed bool
	spare    []byte
}

// maxSpare bounds the buffer that an Output keeps between steps.
const maxSpare = 128 << 10

// borrow adds the first n bytes of input.
func (b *outbox) borrow(input []byte, n int) {
	switch have := len(b.bytes); {
	case have == 0:
		b.bytes, b.borrowed = input[:n], true
	case b.borrowed && have+n <= cap(b.bytes) && &b.bytes[:have+1][have] == &input[0]:
		b.bytes = b.bytes[:have+n]
	default:
		b.add(input[:n])
	}
}

func (b *outbox) add(p []byte) { b.set(append(b.buffer(), p...)) }

// buffer returns the bytes so far in memory that may be appended to; pass the result to set.
func (b *outbox) buffer() []byte {
	if b.borrowed || len(b.bytes) == 0 {
		return append(b.spare[:0], b.bytes...)
	}
	return b.bytes
}

func (b *outbox) set(own []byte) {
	b.bytes, b.borrowed = own, false
	if cap(own) <= maxSpare {
		b.spare = own
	}
}

func (b *outbox) reset() { b.bytes, b.borrowed = nil, false }
