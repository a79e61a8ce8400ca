package relay

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// A transcript starts with "= name". Its lines are:
//
//	config TOML      the config, or a reload; ";" ends a line, and the first keys are the upstream's
//	open 4|5         a CONNECT with a keep-alive of 60 s, and its CONNACK
//	connect BYTES    a CONNECT of the test's own, which must reach the broker unchanged
//	c BYTES, b BYTES the client or the broker sends
//	c= BYTES, b= ... the same, and it must be forwarded unchanged
//	>c BYTES, >b ... the client or the broker must have been sent exactly this
//	wait DURATION    time passes
//	lost c|b         that connection is gone
//	held, reading    whether the client is read
//	audit TEXT       the next audit record, as "event name action from" or the start of that
//	ended BY TEXT    the relay has ended, and the log says so
//
// BYTES are hex, 'strings' with their length in front, "raw text", and [bodies] with theirs.
// Output or an end that no line expects is a failure.
func TestTranscripts(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatal("no transcripts", err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		for _, transcript := range strings.Split(string(text), "\n= ")[1:] {
			name, body, _ := strings.Cut(transcript, "\n")
			t.Run(name, func(t *testing.T) { newScene(t, 1<<20).play(body) })
			t.Run(name+", byte by byte", func(t *testing.T) { newScene(t, 1).play(body) })
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var token = regexp.MustCompile(`'[^']*'|"[^"]*"|[\[\]]|[^\s\[\]]+`)

func encode(t testing.TB, text string) []byte {
	stack := [][]byte{nil}
	for _, word := range token.FindAllString(text, -1) {
		var add []byte
		switch word[0] {
		case '[':
			stack = append(stack, nil)
		case ']':
			body := stack[len(stack)-1]
			stack, add = stack[:len(stack)-1], append(binary.AppendUvarint(nil, uint64(len(body))), body...)
		case '\'':
			add = append(binary.BigEndian.AppendUint16(nil, uint16(len(word)-2)), word[1:len(word)-1]...)
		case '"':
			add = []byte(word[1 : len(word)-1])
		default:
			var err error
			add, err = hex.DecodeString(word)
			must(t, err)
		}
		stack[len(stack)-1] = append(stack[len(stack)-1], add...)
	}
	return stack[0]
}

// scene drives a Relay as a Pair does, without sockets.
type scene struct {
	t       testing.TB
	chunk   int
	gate    *gate.Gate
	limits  upstream.Limits
	relay   Relay
	out     Output
	now     wire.Instant
	unread  [2][]byte
	waiting [2]bool // in the socket
	sent    [2][]byte
	records []string
	// evidence is that of each record.
	evidence []string
	log      bytes.Buffer
	line     string
	endSeen  bool
	wake     func()
}

func newScene(t testing.TB, chunk int) *scene {
	s := &scene{t: t, chunk: chunk, now: wire.Now()}
	auditLog, err := audit.Open(audit.Options{Output: io.Discard})
	must(t, err)
	t.Cleanup(func() { must(t, auditLog.Close()) })
	auditLog.Observe(func(r audit.Record) {
		s.records = append(s.records, fmt.Sprint(r.Event, " ", r.Check+r.Rule, " ", r.Action, " ", r.From, " ", r.WouldBe))
		s.evidence = append(s.evidence, string(r.Evidence))
	})
	s.gate = gate.New(s.parse("").GateSettings(), auditLog, zerolog.New(&s.log))
	return s
}

func (s *scene) Limits() upstream.Limits { return s.limits }

func (s *scene) parse(extra string) *config.Config {
	const base = `data_dir="d";[[listener]];url="mqtt://127.0.0.1:1";[[upstream]];url="mqtt://127.0.0.1:2";`
	extra = strings.ReplaceAll(extra, "DENY", `;[[rule]];name="secret";action="deny";on=["publish","subscribe"];topics=["no/#"];`)
	cfg, err := config.Parse([]byte(strings.ReplaceAll(base+extra, ";", "\n")), ".")
	must(s.t, err)
	s.limits = cfg.Routing().Upstreams[0].Limits
	return cfg
}

func (s *scene) failf(format string, args ...any) {
	s.t.Fatalf("at %q: %s", s.line, fmt.Sprintf(format, args...))
}

var sides = map[string]validate.Direction{"c": client, "b": broker}

func (s *scene) play(transcript string) {
	for line := range strings.Lines(transcript) {
		if s.line = strings.TrimSpace(line); s.line != "" && s.line[0] != '#' {
			verb, rest, _ := strings.Cut(s.line, " ")
			if !s.check(verb, rest) {
				s.requireQuiet()
				s.do(verb, rest)
			}
		}
	}
	s.requireQuiet()
}

func (s *scene) requireQuiet() {
	if len(s.sent[client])+len(s.sent[broker])+len(s.records) > 0 || s.relay.ended != s.endSeen {
		s.failf("not expected: to client % x; to broker % x; audit %q; ended %v", s.sent[client], s.sent[broker], s.records, s.relay.ended)
	}
}

func (s *scene) check(verb, rest string) (known bool) {
	switch verb {
	case ">c", ">b":
		s.expect(sides[verb[1:]], encode(s.t, rest))
	case "held", "reading":
		if s.relay.ReadsClient() != (verb == "reading") {
			s.failf("it is not so")
		}
	case "audit":
		if len(s.records) == 0 || !strings.HasPrefix(s.records[0], rest) {
			s.failf("the records are %q", s.records)
		}
		s.records = s.records[1:]
	case "ended":
		by, why, _ := strings.Cut(rest, " ")
		if s.endSeen = true; !strings.Contains(s.log.String(), `"by":"`+by+`","reason":"`+why) {
			s.failf("the log is %s", &s.log)
		}
	default:
		return false
	}
	return true
}

func (s *scene) expect(side validate.Direction, want []byte) {
	if !bytes.Equal(s.sent[side], want) {
		s.failf("the %v got % x, want % x", side, s.sent[side], want)
	}
	s.sent[side] = nil
}

func (s *scene) do(verb, rest string) {
	switch verb {
	case "config":
		s.gate.Configure(s.parse(rest).GateSettings())
	case "open":
		properties := map[string][2]string{"5": {"[22 000a]", "[22 000a]"}}[rest]
		s.do("connect", fmt.Sprintf("10 ['MQTT' 0%s 02 003c %s 'dev']", rest, properties[0]))
		s.do("b=", fmt.Sprintf("20 [00 00 %s]", properties[1]))
	case "connect":
		s.connect(encode(s.t, rest))
	case "c", "b", "c=", "b=":
		from, data := sides[verb[:1]], encode(s.t, rest)
		for chunk := range slices.Chunk(data, s.chunk) {
			s.unread[from] = append(s.unread[from], chunk...)
			s.offer(from)
		}
		if len(verb) == 2 {
			s.expect(from.Reverse(), data)
		}
	case "wait":
		d, err := time.ParseDuration(rest)
		must(s.t, err)
		until := s.now.Add(d)
		for at := s.relay.Deadline(); at != 0 && at <= until && !s.relay.ended; at = s.relay.Deadline() {
			s.now = max(s.now, at)
			s.step(func() { s.relay.Tick(s.now, s.waiting, &s.out) })
		}
		s.now = until
	case "lost":
		by, why := s.relay.peer.Lost(sides[rest], io.EOF)
		s.step(func() { s.relay.Lost(sides[rest], by, why, &s.out) })
	default:
		s.failf("unknown line")
	}
}

func (s *scene) connect(frame []byte) {
	s.step(func() { s.relay.Open(s.opening(frame), s.now, &s.out) })
	s.expect(broker, frame)
}

func (s *scene) opening(frame []byte) Opening {
	var connect packet.Connect
	must(s.t, connect.Parse(frame))
	peer := s.gate.NewPeer("test", netip.MustParseAddrPort("192.0.2.1:4000"), nil)
	identity := peer.Client()
	identity.ID, identity.Username, identity.Version = string(connect.ClientID), string(connect.Username), connect.Version
	peer.Identify(identity)
	var f validate.Frame
	if verdict := peer.Next(client, frame, &f); verdict != validate.Forward {
		s.failf("the verdict is %v", verdict)
	}
	return Opening{Peer: peer, Upstream: s, Frame: f.Bytes, Connect: &connect, Deadline: s.now.Add(30 * time.Second), wake: s.wake}
}

func (s *scene) offer(from validate.Direction) {
	if from == broker && s.relay.ReadsBroker() || from == client && s.relay.ReadsClient() {
		s.step(func() { s.unread[from] = s.unread[from][s.relay.Receive(from, s.unread[from], s.now, &s.out):] })
	}
}

func (s *scene) step(run func()) {
	wasReading := s.relay.ReadsClient()
	run()
	for side := range s.sent {
		s.sent[side] = append(s.sent[side], s.out.Bytes(validate.Direction(side))...)
	}
	s.out.Reset()
	if !wasReading && len(s.unread[client]) > 0 {
		s.offer(client)
	}
}
