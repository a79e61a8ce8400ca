package validate_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/validate"
)

// A transcript in testdata/*.txt starts with "= title". Its lines are:
//
//	c FRAME [=> WANT]     the client sends a frame; b for the broker
//	note c|b FRAME        Conn.Note
//	withhold CODE => HEX  Conn.Withhold on the last frame, and its answer
//	raise c|b CHECK [ID]  Conn.Raise, and the statement that it cites
//	open 3|4|5            a clean CONNECT and its CONNACK
//	observe, except CHECK ACTION, limit N, connect-limit N, subscribe-limit N, upstream N
//
// FRAME is hex, in which "text" gets its two-byte length, [ ] puts a property
// length around its content, and a colon stands for the Remaining Length.
// WANT is the verdict, then all failed checks as NAME or NAME@OFFSET, then any
// of: the first check's statement id, reply=HEX, evidence=HEX, topic=TEXT,
// bytes=HEX (without which nothing may be rewritten), unreadable, ambiguous
// and unambiguous. A frame without WANT must be forwarded with no finding.
type transcript struct {
	name  string
	lines []string
}

func transcripts(t testing.TB) (all []transcript) {
	files, _ := filepath.Glob("testdata/*.txt")
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range strings.Split(strings.ReplaceAll(string(text), "\r", ""), "\n= ")[1:] {
			lines := strings.Split(strings.TrimSpace(block), "\n")
			all = append(all, transcript{filepath.Base(file) + "/" + lines[0], lines[1:]})
		}
	}
	return all
}

var frameToken = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[\[\]:]|[0-9a-f]{2}|\S`)

// frame assembles the FRAME notation.
func frame(notation string) []byte {
	open := [][]byte{nil}
	closeLast := func() {
		inner := open[len(open)-1]
		open = open[:len(open)-1]
		open[len(open)-1] = append(binary.AppendUvarint(open[len(open)-1], uint64(len(inner))), inner...)
	}
	for _, token := range frameToken.FindAllString(notation, -1) {
		top := &open[len(open)-1]
		switch token[0] {
		case '[', ':':
			open = append(open, nil)
		case ']':
			closeLast()
		case '"':
			text := must(strconv.Unquote(token))
			*top = append(binary.BigEndian.AppendUint16(*top, uint16(len(text))), text...)
		default:
			*top = append(*top, must(hex.DecodeString(token))...)
		}
	}
	if len(open) > 1 {
		closeLast()
	}
	return open[0]
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type exceptions map[string]string

func (e exceptions) Action(check *validate.Check, _ validate.Direction) (validate.Action, bool) {
	action, ok := map[string]validate.Action{"log": validate.ActionLog, "repair": validate.ActionRepair}[e[check.Name()]]
	return action, ok
}

var (
	directions = map[string]validate.Direction{"c": validate.FromClient, "b": validate.FromBroker}
	openings   = map[string][2]string{
		"3": {`10: "MQIsdp" 03 02 003c "a"`, `20 02 00 00`},
		"4": {`10: "MQTT" 04 02 003c "a"`, `20 02 00 00`},
		"5": {`10: "MQTT" 05 02 003c [] "a"`, `20: 00 00 []`},
	}
)

// player runs transcript lines on one Conn.
type player struct {
	t          testing.TB
	conn       validate.Conn
	frame      validate.Frame
	config     validate.Config
	exceptions exceptions
	trickle    bool // offer each frame a byte at a time
	found      []validate.Violation
}

func newPlayer(t testing.TB, lines ...string) *player {
	p := &player{t: t, exceptions: exceptions{}}
	p.conn.Configure(&p.config, p.exceptions)
	p.play(lines...)
	return p
}

func (p *player) play(lines ...string) {
	for _, line := range lines {
		input, want, _ := strings.Cut(line, " =>")
		verb, rest, _ := strings.Cut(input, " ")
		args := strings.Fields(rest)
		switch verb {
		case "c", "b":
			p.send(line, directions[verb], frame(rest), strings.Fields(want))
		case "open":
			p.play("c "+openings[rest][0], "b "+openings[rest][1])
		case "note":
			p.conn.Note(directions[args[0]], frame(rest[1:]))
		case "withhold":
			p.equal(line, "answer", hex.EncodeToString(p.conn.Withhold(nil, &p.frame, code(rest))), strings.TrimSpace(want))
		case "raise":
			check, _ := validate.Lookup(args[1])
			v := p.conn.Raise(check, directions[args[0]], "")
			p.equal(line, "violation", fmt.Sprint(v.Action, " ", v.Spec), "close "+strings.Join(args[2:], ""))
			p.found = append(p.found, v)
		case "observe":
			p.config.Observe = true
		case "except":
			p.exceptions[args[0]] = args[1]
		case "limit":
			p.config.MaxPacketSize = must(strconv.Atoi(rest))
		case "connect-limit":
			p.config.MaxConnectSize = must(strconv.Atoi(rest))
		case "subscribe-limit":
			p.config.MaxSubscribeSize = must(strconv.Atoi(rest))
		case "upstream":
			p.conn.SetUpstreamLimit(must(strconv.Atoi(rest)))
		default:
			p.t.Fatalf("unknown line %q", line)
		}
	}
}

func (p *player) equal(line, what, got, want string) {
	p.t.Helper()
	if got != want {
		p.t.Fatalf("%s\n%s is %q, want %q\n%+v", line, what, got, want, p.frame.Violations)
	}
}

func (p *player) send(line string, from validate.Direction, data []byte, want []string) {
	f, input := &p.frame, slices.Clone(data)
	n := len(data)
	if p.trickle {
		n = 0
	}
	for p.conn.Next(from, input[:n], f) == validate.NeedMore && n < len(data) {
		n++
	}
	p.found = append(p.found, f.Violations...)
	if len(want) == 0 {
		want = []string{"forward"}
	}
	p.equal(line, "verdict", f.Verdict.String(), want[0])
	if !bytes.Equal(input, data) || f.Verdict != validate.Close && f.Size != len(data) {
		p.t.Fatalf("%s\nthe input was changed, or consumed only to byte %d", line, f.Size)
	}
	p.compare(line, data, want[1:])
}

func (p *player) compare(line string, data []byte, want []string) {
	f := &p.frame
	wantBytes, wantReadable, checks := hex.EncodeToString(data), true, 0
	for _, word := range want {
		switch key, value, _ := strings.Cut(word, "="); {
		case key == "bytes":
			wantBytes = value
		case key == "reply":
			p.equal(line, key, hex.EncodeToString(f.Reply), value)
		case key == "topic":
			p.equal(line, key, string(f.Topic), value)
		case key == "unreadable":
			wantReadable = false
		case key == "ambiguous", key == "unambiguous":
			p.equal(line, "Ambiguous", fmt.Sprint(f.Ambiguous), fmt.Sprint(key == "ambiguous"))
		case key == "evidence":
			if !p.trickle { // an early close shows only what has arrived
				p.equal(line, key, hex.EncodeToString(f.Violations[0].Evidence), value)
			}
		case strings.HasPrefix(key, "MQTT-"):
			p.equal(line, "statement", f.Violations[0].Spec, key)
		case checks == len(f.Violations):
			p.equal(line, "next check", "", key)
		default:
			got := f.Violations[checks].Check.Name()
			if strings.Contains(key, "@") {
				got += "@" + strconv.Itoa(f.Violations[checks].Offset)
			}
			p.equal(line, "next check", got, key)
			checks++
		}
	}
	p.equal(line, "number of violations", strconv.Itoa(len(f.Violations)), strconv.Itoa(checks))
	if f.Verdict == validate.Forward {
		p.equal(line, "frame", hex.EncodeToString(f.Bytes), wantBytes)
		p.equal(line, "Readable", fmt.Sprint(f.Readable), fmt.Sprint(wantReadable))
	}
	if err := soundness(f); err != nil {
		p.t.Fatalf("%s\n%v", line, err)
	}
}

func TestTranscripts(t *testing.T) {
	for _, tr := range transcripts(t) {
		t.Run(tr.name, func(t *testing.T) {
			newPlayer(t, tr.lines...)
			byteByByte := newPlayer(t)
			byteByByte.trickle = true
			byteByByte.play(tr.lines...)
		})
	}
}

func TestEveryCheckHasACase(t *testing.T) {
	found := slices.Concat(overflowAliases(t).found, overflowProperties())
	for _, tr := range transcripts(t) {
		found = append(found, newPlayer(t, tr.lines...).found...)
	}
	names := map[string]bool{}
	for _, check := range validate.Checks() {
		if !slices.ContainsFunc(found, func(v validate.Violation) bool { return v.Check == check }) {
			t.Errorf("no transcript fails %v", check)
		}
		if names[check.Name()] {
			t.Errorf("two checks are named %v", check)
		}
		names[check.Name()] = true
	}
}
