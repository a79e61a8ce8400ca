package relay_test

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// vector is a row of the validator's frames.tsv, whose head explains the columns.
type vector struct {
	name    string
	version packet.Version
	first   bool
	frame   []byte
	expect  string
	codes   []byte
	setup   []string
}

func loadVectors(t *testing.T) (vectors []vector) {
	text, err := os.ReadFile("../../../../validate/testdata/frames.tsv")
	testbed.Must(t, err)
	for line := range strings.Lines(string(text)) {
		column := strings.Split(strings.TrimSpace(line), "\t")
		if line[0] == '#' || column[0] == "name" {
			continue
		}
		version, err := strconv.Atoi(column[1])
		testbed.Must(t, err)
		vectors = append(vectors, vector{
			name: column[0], version: packet.Version(version), first: column[2] == "first",
			frame: testbed.Hex(t, column[3]), expect: column[4], setup: strings.Fields(column[8]),
			codes: testbed.Hex(t, strings.NewReplacer("|", "", "-", "").Replace(column[5])),
		})
	}
	if len(vectors) == 0 {
		t.Fatal("no vectors")
	}
	return vectors
}

// The test plays the broker too, one connection at a time, so it sees each byte that gets through.
func TestFrameVectorsOverSockets(t *testing.T) {
	t.Parallel()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testbed.Must(t, err)
	defer listener.Close()
	wall := testbed.StartWall(t, listener.Addr().String(), holdNone)
	testbed.Must(t, listener.SetDeadline(time.Now().Add(testbed.Patience)))
	healthProbe, err := listener.Accept()
	testbed.Must(t, err)
	healthProbe.Close()
	for _, v := range loadVectors(t) {
		passed := t.Run(v.name, func(t *testing.T) {
			r := &vectorRun{T: t, vector: v, listener: listener}
			r.client = r.closeAtEnd(net.Dial("tcp", wall.Addr))
			r.run()
		})
		if !passed {
			return // its broker connection may still be waiting
		}
	}
	testbed.Must(t, listener.SetDeadline(time.Now().Add(50*time.Millisecond)))
	if _, err := listener.Accept(); err == nil {
		t.Error("the broker was dialled for a client that was refused")
	}
}

type vectorRun struct {
	*testing.T
	vector
	listener       *net.TCPListener
	client, broker net.Conn
}

func (r *vectorRun) closeAtEnd(conn net.Conn, err error) net.Conn {
	testbed.Must(r, err)
	r.Cleanup(func() { conn.Close() })
	testbed.Must(r, conn.SetDeadline(time.Now().Add(testbed.Patience)))
	return conn
}

func (r *vectorRun) run() {
	if !r.first {
		r.open()
	}
	// Where the specification leaves the choice open, mqttwall lets the frame pass.
	if r.expect != "close" {
		r.pass(r.client, r.frame)
		// A hang-up in its place would have mqttwall ask which versions the broker speaks.
		if header, _ := packet.ParseHeader(r.frame); r.first && header.Total() == len(r.frame) {
			r.pass(r.broker, r.connack())
		}
		return
	}
	rest := r.frame
	if header, err := packet.ParseHeader(rest); r.first && err == nil && r.opensWell(header) {
		r.send(r.client, rest)
		r.require(r.brokerConn(), rest[:header.Total()])
		r.pass(r.broker, r.connack())
	} else {
		r.send(r.client, rest)
	}
	r.requireRefusal()
}

// opensWell reports whether the row's fault lies behind its CONNECT.
func (r *vectorRun) opensWell(h packet.Header) bool {
	return h.Type == packet.CONNECT && h.Total() < len(r.frame) && new(packet.Connect).Parse(r.frame[:h.Total()]) == nil
}

func (r *vectorRun) steps(kind string) (all []byte) {
	for _, step := range r.setup {
		if data, ok := strings.CutPrefix(step, kind+":"); ok {
			all = append(all, testbed.Hex(r, data)...)
		}
	}
	return all
}

func (r *vectorRun) connack() []byte {
	properties := packet.Properties(r.steps("connack")).WithUint(packet.TopicAliasMaximum, 10)
	return (&packet.Connack{Properties: properties}).Append(nil, r.version)
}

func (r *vectorRun) open() {
	connect := probe.Clean(r.version, "vector")
	connect.Properties = r.steps("connect")
	r.pass(r.client, connect.Append(nil))
	r.pass(r.broker, r.connack())
	for _, step := range r.setup {
		kind, data, _ := strings.Cut(step, ":")
		if from := map[string]net.Conn{"c": r.client, "u": r.broker}[kind]; from != nil {
			r.pass(from, testbed.Hex(r, data))
		}
	}
}

func (r *vectorRun) brokerConn() net.Conn {
	if r.broker == nil {
		testbed.Must(r, r.listener.SetDeadline(time.Now().Add(testbed.Patience)))
		r.broker = r.closeAtEnd(r.listener.Accept())
	}
	return r.broker
}

func (r *vectorRun) send(from net.Conn, data []byte) {
	_, err := from.Write(data)
	testbed.Must(r, err)
}

func (r *vectorRun) require(to net.Conn, want []byte) {
	got := make([]byte, len(want))
	if n, err := io.ReadFull(to, got); err != nil || !bytes.Equal(got, want) {
		r.Fatalf("got % x (%v), want % x", got[:n], err, want)
	}
}

// pass requires that data reaches the other side byte for byte.
func (r *vectorRun) pass(from net.Conn, data []byte) {
	r.send(from, data)
	if from != r.client {
		r.require(r.client, data)
		return
	}
	if header, _ := packet.ParseHeader(data); r.broker == nil && header.Total() < len(data) {
		r.require(r.brokerConn(), data[:header.Total()])
		r.pass(r.broker, r.connack())
		data = data[header.Total():]
	}
	r.require(r.brokerConn(), data)
}

func (r *vectorRun) requireRefusal() {
	reply, err := io.ReadAll(r.client)
	testbed.Must(r, err)
	if r.broker != nil {
		if leak, err := io.ReadAll(r.broker); err != nil || len(leak) > 0 {
			r.Fatalf("the broker got % x (%v)", leak, err)
		}
	}
	if len(reply) == 0 {
		return
	}
	var connack packet.Connack
	var disconnect packet.Disconnect
	switch {
	case r.broker == nil:
		if err = connack.Parse(reply, packet.V5); err != nil {
			err = connack.Parse(reply, packet.V311)
		}
	case r.version == packet.V5:
		err = disconnect.Parse(reply, r.version)
	default:
		err = errors.New("3.x has no farewell")
	}
	code := cmp.Or(connack.Code, disconnect.Code)
	if err != nil || code == packet.Success || len(r.codes) > 0 && !slices.Contains(r.codes, byte(code)) {
		r.Fatalf("refused with % x (%v), want one of the codes % x", reply, err, r.codes)
	}
}
