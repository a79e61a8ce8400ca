package validate_test

import (
	"encoding/hex"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// vector is a row of testdata/frames.tsv, whose head describes the columns.
type vector struct {
	name, version, when, expect, ref string
	data                             []byte
	codes, setup                     []string
}

func vectors(t testing.TB) (rows []vector) {
	text, err := os.ReadFile("testdata/frames.tsv")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		col := strings.Split(strings.TrimSpace(line), "\t")
		if line[0] == '#' || col[0] == "name" {
			continue
		}
		rows = append(rows, vector{
			name: col[0], version: col[1], when: col[2], data: must(hex.DecodeString(col[3])), expect: col[4],
			codes: strings.Split(col[5], "|"), ref: col[6], setup: strings.Fields(col[8]),
		})
	}
	return rows
}

func code(text string) packet.Code { return packet.Code(frame(text)[0]) }

// prepare returns a Conn in the state that the row starts from.
func (row vector) prepare(t testing.TB) *validate.Conn {
	if row.when == "first" {
		return new(validate.Conn)
	}
	steps, props := []string{"open " + row.version}, map[string]string{}
	for _, step := range row.setup {
		switch kind, data, _ := strings.Cut(step, ":"); kind {
		case "c":
			steps = append(steps, "c "+data)
		case "u":
			steps = append(steps, "b "+data)
		default:
			props[kind] = data
		}
	}
	if row.version == "5" {
		steps = slices.Replace(steps, 0, 1,
			fmt.Sprintf(`c 10: "MQTT" 05 02 003c [%s] "a"`, props["connect"]),
			fmt.Sprintf(`b 20: 00 00 [22000a %s]`, props["connack"]))
	}
	return &newPlayer(t, steps...).conn
}

// otherStatement lists the rows for which another statement fits at least as well as the row's own.
var otherStatement = map[string]string{
	"v4-connect-id-cut": "MQTT-3.1.3-3",
	"v5-connect-id-cut": "MQTT-3.1.3-3",
}

func TestVectors(t *testing.T) {
	for _, row := range vectors(t) {
		t.Run(row.name, func(t *testing.T) {
			conn, f := row.prepare(t), new(validate.Frame)
			for rest := row.data; len(rest) > 0 && f.Verdict != validate.Close; rest = rest[f.Size:] {
				if v := conn.Next(validate.FromClient, rest, f); v == validate.NeedMore || f.Rewritten {
					t.Fatalf("verdict %v, rewritten %v", v, f.Rewritten)
				}
				if row.expect == "pass" && len(f.Violations) > 0 {
					t.Fatalf("a legal frame has findings: %+v", f.Violations)
				}
			}
			// What the specification leaves open passes.
			if closed := f.Verdict == validate.Close; closed != (row.expect == "close") {
				t.Fatalf("verdict %v, want %s: %+v", f.Verdict, row.expect, f.Violations)
			}
			if row.expect == "close" {
				row.checkRefusal(t, f)
			}
		})
	}
}

func (row vector) checkRefusal(t *testing.T, f *validate.Frame) {
	if row.codes[0] != "-" {
		// The code is the third byte of a DISCONNECT and the fourth of a CONNACK.
		at := map[string]int{"connected": 2, "first": 3}[row.when]
		if len(f.Reply) <= at || !slices.Contains(row.codes, hex.EncodeToString(f.Reply[at:at+1])) {
			t.Errorf("reply %x, want a code of %v", f.Reply, row.codes)
		}
	}
	want, ok := otherStatement[row.name]
	if !ok {
		want = row.ref
	}
	if got := f.Violations[0].Spec; strings.HasPrefix(want, "MQTT-") && got != want {
		t.Errorf("%v cites %q, want %s", f.Violations[0].Check, got, want)
	}
}

func TestVectorsCutAtEveryByte(t *testing.T) {
	for _, row := range vectors(t) {
		whole := outcomes(t, row.prepare(t), row.data, len(row.data))
		if trickled := outcomes(t, row.prepare(t), row.data, 1); !slices.Equal(whole, trickled) {
			t.Errorf("%s: whole %q, byte by byte %q", row.name, whole, trickled)
		}
	}
}
