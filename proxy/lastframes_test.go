package proxy

import (
	"bytes"
	"io"
	"net"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// byHand puts a listener in the broker's place, and returns the way to take its next client.
func (s *scene) byHand() (accept func(patience time.Duration) net.Conn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testbed.Must(s.T, err)
	s.Cleanup(func() { _ = listener.Close() })
	s.write(listener.Addr().String(), "")
	_, err = s.ReloadFile()
	testbed.Must(s.T, err)
	return func(patience time.Duration) net.Conn {
		testbed.Must(s.T, listener.SetDeadline(time.Now().Add(patience)))
		for {
			conn, err := listener.Accept()
			if err != nil {
				return nil
			}
			s.Cleanup(func() { _ = conn.Close() })
			testbed.Must(s.T, conn.SetDeadline(time.Now().Add(testbed.Patience)))
			if n, _ := conn.Read(make([]byte, 256)); n > 0 { // or else it is a health check
				return conn
			}
		}
	}
}

func (s *scene) hello(password string, behind []byte) *testbed.Client {
	c, connect := testbed.Dial(s.T, s.addr), probe.Login(probe.Clean(packet.V311, "dev"), "user", password)
	testbed.Must(s.T, c.Raw.SendRaw(append(connect.Append(nil), behind...)))
	return c
}

const (
	accepted     = "20 02 00 00"
	publishAndGo = "30 06 00 03 74 2f 61 78 e0 00"
	// A dial that waits in vain takes three seconds.
	promptly, aWhile = 2 * time.Second, 300 * time.Millisecond
)

func TestADialWaitsForTheLastFramesOfItsClientID(t *testing.T) {
	s := start(t, lenient.Options{}, "")
	accept, last := s.byHand(), testbed.Hex(t, publishAndGo)
	s.hello("secret", last).Raw.HalfClose()
	first := accept(testbed.Patience)
	s.hello("secret", nil)
	if accept(aWhile) != nil {
		t.Fatal("dialled while frames waited for the first CONNACK")
	}
	_, err := first.Write(testbed.Hex(t, accepted))
	testbed.Must(t, err)
	if got, err := io.ReadAll(first); err != nil || !bytes.Equal(got, last) {
		t.Fatalf("the broker got % x, %v", got, err)
	}
	s.hello("a new password", nil)
	if accept(aWhile) != nil {
		t.Fatal("dialled before the broker had closed")
	}
	testbed.Must(t, first.Close())
	if accept(promptly) == nil {
		t.Fatal("the close did not end the wait")
	}
}

func TestAQuietConnectionOrAStrangerDelaysNobody(t *testing.T) {
	s := start(t, lenient.Options{}, "")
	accept := s.byHand()
	owner := s.hello("secret", nil)
	first := accept(testbed.Patience)
	_, err := first.Write(testbed.Hex(t, accepted))
	testbed.Must(t, err)
	owner.Raw.Version = packet.V311
	owner.Expect(packet.CONNACK)

	s.hello("a guess", testbed.Hex(t, publishAndGo))
	if accept(promptly) == nil {
		t.Fatal("a quiet connection delayed the dial")
	}
	s.hello("secret", nil)
	if accept(promptly) == nil {
		t.Fatal("a stranger's frames delayed the owner")
	}
	_, err = first.Write(testbed.Hex(t, "30 04 00 01 74 78"))
	testbed.Must(t, err)
	owner.Expect(packet.PUBLISH)
}
