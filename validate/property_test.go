package validate_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// TestMain sets defaults that the command line can replace.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "200"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// soundness checks what must hold for any result of Next.
func soundness(f *validate.Frame) error {
	worst := validate.ActionLog
	for _, v := range f.Violations {
		worst = max(worst, v.Action)
		switch {
		case v.Check.Default(v.From) == 0:
			return fmt.Errorf("%v does not apply to the %v", v.Check, v.From)
		case v.Spec != "" && !slices.Contains(v.Check.Statements(v.Version), v.Spec):
			return fmt.Errorf("%v cites %s, which its entry does not list", v.Check, v.Spec)
		case v.Offset < 0, v.Detail == "", len(v.Evidence) == 0, strings.Contains(v.Detail, "%!"):
			return fmt.Errorf("incomplete violation %+v", v)
		}
	}
	switch {
	case (worst == validate.ActionClose) != (f.Verdict == validate.Close):
		return fmt.Errorf("verdict %v for %+v", f.Verdict, f.Violations)
	case f.Verdict == validate.Forward && len(f.Violations) == 0 && !f.Readable:
		return fmt.Errorf("%x is unreadable without a violation", f.Bytes)
	case f.Verdict == validate.Forward:
		if h, err := packet.ParseHeader(f.Bytes); err != nil || h.Total() != len(f.Bytes) {
			return fmt.Errorf("%x is not one frame", f.Bytes)
		}
	}
	return nil
}

// stream feeds one direction of a Conn, and writes down what comes of it.
type stream struct {
	t       rapid.TB
	conn    *validate.Conn
	from    validate.Direction
	pending []byte
	log     []string
	closed  bool
}

func (s *stream) write(chunk []byte) {
	var f validate.Frame
	s.pending = append(s.pending, chunk...)
	for !s.closed && s.conn.Next(s.from, s.pending, &f) != validate.NeedMore {
		if err := soundness(&f); err != nil {
			s.t.Fatal(err)
		}
		entry := fmt.Sprintf("%v %x %x", f.Verdict, f.Bytes, f.Reply)
		for _, v := range f.Violations {
			entry += fmt.Sprintf(" %v@%d", v.Check, v.Offset)
		}
		if f.Verdict == validate.Drop {
			entry += fmt.Sprintf(" %x", s.conn.Withhold(nil, &f, packet.Success))
		}
		s.log, s.pending, s.closed = append(s.log, entry), s.pending[f.Size:], f.Verdict == validate.Close
	}
}

// outcomes gives a client's bytes to a Conn in chunks of one size.
func outcomes(t rapid.TB, conn *validate.Conn, data []byte, size int) []string {
	s := stream{t: t, conn: conn}
	for chunk := range slices.Chunk(data, max(size, 1)) {
		s.write(chunk)
	}
	return s.log
}

func TestAnySplitGivesTheSameVerdicts(t *testing.T) {
	t.Parallel()
	rows := vectors(t)
	rapid.Check(t, func(r *rapid.T) {
		start := rapid.SampledFrom(rows).Draw(r, "start")
		config := &validate.Config{Observe: rapid.Bool().Draw(r, "observe")}
		from := validate.Direction(rapid.IntRange(0, 1).Draw(r, "from"))
		data := slices.Clone(start.data)
		for _, row := range rapid.SliceOfN(rapid.SampledFrom(rows), 0, 6).Draw(r, "more") {
			data = append(data, row.data...)
		}
		for range rapid.IntRange(0, 2).Draw(r, "flips") {
			data[rapid.IntRange(0, len(data)-1).Draw(r, "at")] ^= rapid.Byte().Draw(r, "bits")
		}
		whole, split := stream{t: r, conn: start.prepare(t), from: from}, stream{t: r, conn: start.prepare(t), from: from}
		whole.conn.Configure(config, nil)
		split.conn.Configure(config, nil)
		whole.write(data)
		for len(data) > 0 {
			n := rapid.IntRange(1, len(data)).Draw(r, "chunk")
			split.write(data[:n])
			data = data[n:]
		}
		if !slices.Equal(whole.log, split.log) {
			r.Fatalf("whole %q, split %q", whole.log, split.log)
		}
	})
}

// peer is a correct endpoint. Its frames wait on the wire to the validator and
// again on the wire behind it, so that the two directions cross in every way.
type peer struct {
	inFlight     map[packet.ID]bool
	sent, passed [][]byte
}

const modelWindow = 4

func (p *peer) publish(id packet.ID, qos packet.QoS) {
	if !p.inFlight[id] && len(p.inFlight) < modelWindow {
		p.inFlight[id] = true
		p.sent = append(p.sent, (&packet.Publish{QoS: qos, ID: id, Topic: []byte("t")}).Append(nil, packet.V5))
	}
}

func (p *peer) receive(data []byte) {
	var pub packet.Publish
	var ack packet.Ack
	switch {
	case pub.Parse(data, packet.V5) == nil:
		ack = packet.Ack{Type: packet.PUBACK + packet.Type(pub.QoS-1), ID: pub.ID}
	case ack.Parse(data, packet.V5) == nil && (ack.Type == packet.PUBREC || ack.Type == packet.PUBREL):
		ack.Type++
	default:
		delete(p.inFlight, ack.ID)
		return
	}
	p.sent = append(p.sent, ack.Append(nil, packet.V5))
}

func TestCorrectPeersAreNeverFaulted(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(r *rapid.T) {
		conn := &newPlayer(t, `c 10: "MQTT" 05 02 003c [21 0004] "a"`, `b 20: 00 00 [21 0004]`).conn
		peers := [2]peer{{inFlight: map[packet.ID]bool{}}, {inFlight: map[packet.ID]bool{}}}
		var f validate.Frame
		for _, event := range rapid.SliceOfN(rapid.IntRange(0, 1<<10), 100, 200).Draw(r, "events") {
			from, kind, choice := validate.Direction(event&1), event>>1%3, event>>3
			own, other := &peers[from], &peers[from.Reverse()]
			switch {
			case kind == 0:
				own.publish(packet.ID(1+choice%7), packet.QoS(1+choice%2))
			case kind == 1 && len(own.sent) > 0:
				if conn.Next(from, own.sent[0], &f); len(f.Violations) > 0 {
					r.Fatalf("%x: %+v", own.sent[0], f.Violations)
				}
				if f.Verdict == validate.Drop || f.Header.Type == packet.PUBLISH && choice%5 == 0 {
					other.passed = append(other.passed, conn.Withhold(nil, &f, packet.Success))
				} else {
					own.passed = append(own.passed, f.Bytes)
				}
				own.sent = own.sent[1:]
			case kind == 2 && len(own.passed) > 0:
				other.receive(own.passed[0])
				own.passed = own.passed[1:]
			}
		}
	})
}

// FuzzConn takes records of a direction byte, a length byte and that much of a stream.
func FuzzConn(f *testing.F) {
	for _, tr := range transcripts(f) {
		var script []byte
		for _, line := range tr.lines {
			script = appendRecords(script, line)
		}
		f.Add(script, false)
		f.Add(script, true)
	}
	f.Fuzz(func(t *testing.T, script []byte, observe bool) {
		whole, trickled := runScript(t, script, observe, 255), runScript(t, script, observe, 1)
		if !slices.Equal(whole, trickled) {
			t.Fatalf("whole %q, byte by byte %q", whole, trickled)
		}
	})
}

func appendRecords(script []byte, line string) []byte {
	input, _, _ := strings.Cut(line, " =>")
	verb, rest, _ := strings.Cut(input, " ")
	if verb == "open" {
		return appendRecords(appendRecords(script, "c "+openings[rest][0]), "b "+openings[rest][1])
	}
	if from, ok := directions[verb]; ok {
		data := frame(rest)
		script = append(append(script, byte(from), byte(len(data))), data...)
	}
	return script
}

func runScript(t *testing.T, script []byte, observe bool, chunkSize int) []string {
	conn := new(validate.Conn)
	conn.Configure(&validate.Config{Observe: observe}, nil)
	streams := [2]stream{{t: t, conn: conn}, {t: t, conn: conn, from: validate.FromBroker}}
	for len(script) > 2 && !streams[0].closed && !streams[1].closed {
		end := min(2+int(script[1]), len(script))
		for chunk := range slices.Chunk(script[2:end], chunkSize) {
			streams[script[0]&1].write(chunk)
		}
		script = script[end:]
	}
	return append(streams[0].log, streams[1].log...)
}

// FuzzRepair holds that a frame which had only repairs is valid afterwards.
func FuzzRepair(f *testing.F) {
	for _, row := range vectors(f) {
		f.Add(row.data[:min(len(row.data), 200)], row.version == "5", row.when == "first")
	}
	f.Fuzz(func(t *testing.T, data []byte, v5, first bool) {
		row := vector{version: map[bool]string{false: "4", true: "5"}[v5], when: map[bool]string{true: "first"}[first]}
		for _, from := range directions {
			var result validate.Frame
			conn := row.prepare(t)
			conn.Configure(nil, repairAll{})
			if conn.Next(from, data, &result) != validate.Forward {
				continue
			}
			mended := result.Bytes
			row.prepare(t).Next(from, mended, &result)
			for _, v := range result.Violations {
				if v.Check.Repairable() {
					t.Fatalf("%x became %x, which still fails %v", data, mended, v.Check)
				}
			}
		}
	})
}

type repairAll struct{}

func (repairAll) Action(*validate.Check, validate.Direction) (validate.Action, bool) {
	return validate.ActionRepair, true
}
