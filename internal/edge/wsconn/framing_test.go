package wsconn

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gobwas/ws"
)

// First bytes of frames.
const (
	final                                = 0x80
	continued, text, data                = 0x00, 0x01, 0x02
	closing, ping, pong                  = final | 0x08, final | 0x09, final | 0x0a
	normal, protocolError, textIsRefused = "\x03\xe8", "\x03\xea", "\x03\xebMQTT needs binary messages"
)

// frame builds one by RFC 6455, section 5.2, without the library. An empty mask is none.
func frame(first byte, mask, payload string) string {
	out := []byte{first, byte(len(payload))}
	switch {
	case len(payload) > 0xffff:
		out = binary.BigEndian.AppendUint64([]byte{first, 127}, uint64(len(payload)))
	case len(payload) > 125:
		out = binary.BigEndian.AppendUint16([]byte{first, 126}, uint16(len(payload)))
	}
	if mask == "" {
		return string(out) + payload
	}
	out[1] |= 0x80
	out = append(out, mask...)
	for i := range len(payload) {
		out = append(out, payload[i]^mask[i%4])
	}
	return string(out)
}

func masked(first byte, payload string) string { return frame(first, "\x37\xfa\x21\x3d", payload) }

func publish(size int) []byte {
	body := make([]byte, size)
	_, _ = rand.Read(body)
	return append(binary.AppendUvarint([]byte{0x30}, uint64(size)), body...)
}

// outcome is all that a stream of frames causes. Its answers are unmasked, and end with the Close frame.
type outcome struct {
	payload, answers string
	end              error
}

func decode(side ws.State, stream string, nextCut func() int) (o outcome) {
	d, e := Decoder{state: side}, Encoder{}
	var payload []byte
	for rest := []byte(stream); len(rest) > 0; {
		n := min(len(rest), nextCut())
		var piece []byte
		piece, o.end = d.Decode(rest[:n:n])
		payload, rest = append(payload, piece...), rest[n:]
		e.Heed(&d)
	}
	e.Close(func(frames []byte) { o.answers += string(frames) })
	o.payload = string(payload)
	return o
}

func every(n int) func() int { return func() int { return n } }

func TestWhatEachFrameCauses(t *testing.T) {
	t.Parallel()
	before, after := masked(final|data, "a"), masked(final|data, "z")
	for name, c := range map[string]struct {
		frames, payload, status string
		end                     error
	}{
		"the example of section 5.7": {"\x82\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58", "aHelloz", normal, nil},
		"a pong unasked":             {masked(pong, "p"), "az", normal, nil},
		"a huge length":              {"\x82\xff\x7f\xff\xff\xff\xff\xff\xff\xff\x00\x00\x00\x00", "a" + after, normal, nil},
		"close":                      {masked(closing, "\x0f\xa0bye"), "a", "\x0f\xa0", io.EOF},
		"close without a status":     {masked(closing, ""), "a", normal, io.EOF},
		"close among fragments":      {masked(data, "b") + masked(closing, normal), "ab", normal, io.EOF},
		"text":                       {masked(final|text, "t"), "a", textIsRefused, ErrText},
		"an empty fragment of text":  {masked(text, ""), "a", textIsRefused, ErrText},
		"no mask":                    {frame(final|data, "", "b"), "a", protocolError, ws.ErrProtocolMaskRequired},
		"a reserved bit":             {masked(final|0x40|data, "b"), "a", protocolError, ws.ErrProtocolNonZeroRsv},
		"a reserved opcode":          {masked(final|3, "b"), "a", protocolError, ws.ErrProtocolOpCodeReserved},
		"a reserved control opcode":  {masked(final|11, ""), "a", protocolError, ws.ErrProtocolOpCodeReserved},
		"a long ping":                {masked(ping, strings.Repeat("p", 126)), "a", protocolError, ws.ErrProtocolControlPayloadOverflow},
		"a fragment of a ping":       {masked(ping&^final, "p"), "a", protocolError, ws.ErrProtocolControlNotFinal},
		"nothing to continue":        {masked(final|continued, "b"), "a", protocolError, ws.ErrProtocolContinuationUnexpected},
		"a message within another":   {masked(data, "b"), "ab", protocolError, ws.ErrProtocolContinuationExpected},
		"a negative length":          {"\x82\xff\x80\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00", "a", protocolError, ws.ErrHeaderLengthMSB},
		"half a status":              {masked(closing, "\x03"), "a", protocolError, ws.ErrProtocolStatusCodeNotInUse},
		"a status that is not sent":  {masked(closing, "\x03\xed"), "a", protocolError, ws.ErrProtocolStatusCodeApplicationLevel},
		"a reason that is not UTF-8": {masked(closing, normal+"\xff"), "a", protocolError, ws.ErrProtocolInvalidUTF8},
	} {
		for _, cut := range []int{1, 3, 1000} {
			got := decode(ws.StateServerSide, before+c.frames+after, every(cut))
			if got.payload != c.payload || got.answers != frame(closing, "", c.status) || !errors.Is(got.end, c.end) {
				t.Errorf("%s, in pieces of %d: %#v", name, cut, got)
			}
		}
	}
	if got := decode(ws.StateClientSide, before, every(1)); got.payload != "" || !errors.Is(got.end, ws.ErrProtocolMaskUnexpected) {
		t.Errorf("a mask from a server: %#v", got)
	}
}

func TestAStreamMayBeCutAnywhere(t *testing.T) {
	t.Parallel()
	for seed := range uint64(300) {
		random := mathrand.New(mathrand.NewPCG(seed, 0))
		size := func(bits int) int { return random.IntN(1 << random.IntN(bits+1)) }
		noise := func(n int) string {
			b := make([]byte, n)
			for i := range b {
				b[i] = byte(random.Uint32())
			}
			return string(b)
		}
		side, maskSize := ws.StateServerSide, 4
		if seed%2 == 1 {
			side, maskSize = ws.StateClientSide, 0
		}
		var stream string
		want := outcome{end: io.EOF}
		for range maxPongs {
			fragments := 1 + random.IntN(3)
			pingAfter := random.IntN(2 * fragments)
			for i := range fragments {
				first, payload := byte(continued), noise(size(10)+0xffff*(random.IntN(100)/99))
				if i == 0 {
					first = data
				}
				if i == fragments-1 {
					first |= final
				}
				stream, want.payload = stream+frame(first, noise(maskSize), payload), want.payload+payload
				if token := noise(min(125, size(8))); i == pingAfter {
					stream, want.answers = stream+frame(ping, noise(maskSize), token), want.answers+frame(pong, "", token)
				}
			}
		}
		stream, want.answers = stream+frame(closing, noise(maskSize), normal), want.answers+frame(closing, "", normal)
		if got := decode(side, stream, func() int { return size(int(seed%14) + 1) }); got != want {
			t.Fatalf("seed %d: %d of %d bytes, %d of %d in answers, %v", seed, len(got.payload), len(want.payload), len(got.answers), len(want.answers), got.end)
		}
	}
}

func TestOfManyPingsTheLatestIsAnswered(t *testing.T) {
	t.Parallel()
	stream := strings.Repeat(masked(ping, "early"), 1000) + masked(ping, "latest")
	want := strings.Repeat(frame(pong, "", "early"), maxPongs-1) + frame(pong, "", "latest") + frame(closing, "", normal)
	for _, cut := range []int{1, len(stream)} {
		if got := decode(ws.StateServerSide, stream, every(cut)).answers; got != want {
			t.Errorf("in pieces of %d: %d bytes, which end in %q", cut, len(got), got[max(0, len(got)-20):])
		}
	}
}

func TestAPacketIsNotGatheredAndControlFramesWaitForItsEnd(t *testing.T) {
	t.Parallel()
	var sent string
	send := func(frames []byte) { sent += string(frames) }
	d, e, large := Decoder{state: ws.StateServerSide}, Encoder{}, publish(1<<20)
	whole := frame(final|data, "", string(large))
	e.Encode(large[:1000], send)
	_, _ = d.Decode([]byte(masked(ping, "p")))
	e.Heed(&d)
	if e.Encode(nil, send); sent != whole[:len(whole)-len(large)+1000] {
		t.Fatalf("%d bytes were sent of the first 1000", len(sent))
	}
	e.Encode(slices.Concat(large[1000:], large[:1000]), send)
	e.Close(send)
	e.Encode(large[1000:], send)
	if sent != whole+frame(pong, "", "p")+whole[:len(whole)-len(large)+1000] {
		t.Errorf("%d bytes were sent, with %q behind the packet", len(sent), sent[len(whole):][:20])
	}
}

func TestEachFrameOfAClientHasAFreshMask(t *testing.T) {
	t.Parallel()
	e, frames := Encoder{masks: true}, map[string]bool{}
	for range 3 {
		e.Encode(publish(0), func(b []byte) { frames[string(b)] = true })
	}
	if len(frames) != 3 {
		t.Errorf("the frames are %v", frames)
	}
}

// FuzzFraming takes its input first for frames, and then for MQTT.
func FuzzFraming(f *testing.F) {
	f.Add([]byte(masked(data, "ab")+masked(ping, "p")+masked(final|continued, "c")+masked(closing, normal)), uint8(0), false)
	f.Add([]byte(frame(final|data, "", strings.Repeat("x", 200))+frame(final|text, "", "t")), uint8(2), true)
	f.Add([]byte("\x30\x03\x00\x01t\xc0\x00\x30\xff\xff\xff\xff"), uint8(1), true)
	f.Fuzz(func(t *testing.T, input []byte, cut uint8, dialled bool) {
		side, peer, piece := ws.StateServerSide, ws.StateClientSide, int(cut)+1
		if dialled {
			side, peer = peer, side
		}
		whole, pieces := decode(side, string(input), every(len(input))), decode(side, string(input), every(piece))
		if fmt.Sprint(whole.end) != fmt.Sprint(pieces.end) || whole.payload != pieces.payload || whole.answers != pieces.answers {
			t.Fatalf("whole: %#v\nin pieces: %#v", whole, pieces)
		}
		if end := decode(ws.StateClientSide, whole.answers, every(piece)).end; !errors.Is(end, io.EOF) {
			t.Fatalf("the answers %q end with %v", whole.answers, end)
		}

		e := Encoder{masks: dialled}
		var sent bytes.Buffer
		for part := range slices.Chunk(input, piece) {
			e.Encode(part, func(frames []byte) { sent.Write(frames) })
		}
		if got := decode(peer, sent.String(), every(piece)); got.end != nil || got.payload+string(e.header) != string(input) {
			t.Fatalf("sent %q, which gives %#v", sent.Bytes(), got)
		}
	})
}
