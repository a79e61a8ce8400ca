package syslog

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func TestMessageFormat(t *testing.T) {
	f := newFormat(Facilities["local0"], "büro 1")
	at := time.Date(2030, 1, 31, 10, 0, 0, 123e6, time.FixedZone("", 3600))
	want := fmt.Sprintf(`<132>1 2030-01-31T09:00:00.123Z b_ro_1 mqttwall %d violation [meta sequenceId="1"] {}`, os.Getpid())
	if got := string(f.next(at, audit.Violation, []byte("{}"))); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}

	f = newFormat(Facilities["local7"], strings.Repeat("h", 300))
	f.sequence = math.MaxInt32 - 1
	if longest := f.next(at, audit.Disconnected, nil); len(longest) > maxHeader || 2<<10-maxHeader < audit.MinLine {
		t.Errorf("a header of %d bytes leaves the record too little room", len(longest))
	}
	if wrapped := f.next(at, audit.Admin, nil); !bytes.Contains(wrapped, []byte(`sequenceId="1"`)) {
		t.Errorf("after the last number came %s", wrapped)
	}
}

func TestRoutineMessagesLeaveHalfTheQueue(t *testing.T) {
	q := queue{limit: 10}
	var taken []bool
	for _, routine := range []bool{true, true, false, false, false} {
		taken = append(taken, q.push([]byte("abc"), routine))
	}
	if got := fmt.Sprint(taken); got != "[true false true true false]" {
		t.Errorf("taken: %s", got)
	}
}

func listen(t *testing.T) *net.TCPListener {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testbed.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	testbed.Must(t, listener.SetDeadline(time.Now().Add(testbed.Patience)))
	return listener
}

func accept(t *testing.T, listener net.Listener) net.Conn {
	t.Helper()
	server, err := listener.Accept()
	testbed.Must(t, err)
	t.Cleanup(func() { server.Close() })
	testbed.Must(t, server.SetDeadline(time.Now().Add(testbed.Patience)))
	return server
}

func readMessage(from *bufio.Reader) (string, error) {
	var length int
	if _, err := fmt.Fscanf(from, "%d", &length); err != nil {
		return "", err
	}
	text := make([]byte, len(" ")+length)
	_, err := io.ReadFull(from, text)
	return string(text[1:]), err
}

// A balancer without a server behind it does this.
func TestWhatAConnectionTookJustBeforeItsEndIsSentAgain(t *testing.T) {
	t.Parallel()
	listener := listen(t)
	s := Start(Options{Network: "tcp", Address: listener.Addr().String(), MaxQueued: 1 << 20}, zerolog.Nop())
	defer s.Close()
	s.Receive(time.Now(), audit.Violation, []byte("{}"))
	for range 2 {
		server := accept(t, listener)
		if text, err := readMessage(bufio.NewReader(server)); !strings.HasSuffix(text, `sequenceId="1"] {}`) {
			t.Fatalf("got %q, %v", text, err)
		}
		server.Close()
	}
}

func TestEveryRecordForAStalledServerArrivesOrIsCounted(t *testing.T) {
	t.Parallel()
	listener := listen(t)
	var log bytes.Buffer
	const limit, records = 4 << 20, 8000
	s := Start(Options{Network: "tcp", Address: listener.Addr().String(), MaxQueued: limit}, zerolog.New(&log))
	server := accept(t, listener)
	for range records {
		s.Receive(time.Now(), audit.Violation, bytes.Repeat([]byte("x"), 1000))
	}
	full := s.Status()
	if full.Queued > limit || full.Lost == 0 {
		t.Errorf("the status is %+v", full)
	}
	s.Close()

	var arrived uint64
	for from := bufio.NewReader(server); ; arrived++ {
		if _, err := readMessage(from); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
	}
	var logged uint64
	for decoder := json.NewDecoder(&log); decoder.More(); {
		var line struct{ Records uint64 }
		testbed.Must(t, decoder.Decode(&line))
		logged += line.Records
	}
	if lost := s.Status().Lost; arrived+lost != records || lost == full.Lost || logged != lost {
		t.Errorf("of %d records, %d arrived, %d were lost and the log tells of %d", records, arrived, lost, logged)
	}
}
