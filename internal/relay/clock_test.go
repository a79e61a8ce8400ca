package relay

import (
	"net"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

const timedOut = "audit violation keep_alive.timeout\nended mqttwall"

func TestUnreadBytesAreNotSilence(t *testing.T) {
	s := newScene(t, 1<<20)
	s.play("open 4")
	s.waiting[client] = true
	s.play("wait 100s")
	s.waiting = [2]bool{broker: true}
	s.play("wait 1s\n" + timedOut)
}

func TestAnUnreadAnswerIsNotOverdue(t *testing.T) {
	s := newScene(t, 1<<20)
	s.play("connect 10 ['MQTT' 04 02 0000 'dev']")
	s.waiting[broker] = true
	s.play("wait 40s")
	s.waiting = [2]bool{client: true}
	s.play("wait 1s\n>c 20 [00 03]\nended mqttwall the CONNECT was not answered in time")
}

func TestAClientHasTimeAfterThePauseOfAMachine(t *testing.T) {
	s := newScene(t, 1<<20)
	s.play("open 4")
	s.now = s.now.Add(time.Hour)
	s.play("wait 4s\nwait 1s\n" + timedOut)
}

// hog keeps the loop that serves it from every other socket.
type hog struct{ entered, leave chan struct{} }

func (h hog) Received(_ *wire.Conn, data []byte) int {
	close(h.entered)
	<-h.leave
	return len(data)
}
func (hog) Drained(*wire.Conn)       {}
func (hog) Starved(*wire.Conn)       {}
func (hog) Closed(*wire.Conn, error) {}

func socketPair(t *testing.T) (near, far net.Conn) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	far, err = new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	must(t, err)
	t.Cleanup(func() { _ = far.Close() })
	must(t, far.SetDeadline(time.Now().Add(testbed.Patience)))
	near, err = listener.Accept()
	must(t, err)
	return near, far
}

func TestABusyLoopDoesNotCutAClientThatPings(t *testing.T) {
	t.Parallel()
	p, far := startOn(t, socketPair, "0001")
	h := hog{make(chan struct{}), make(chan struct{})}
	near, _ := socketPair(t)
	p.driver.AttachBeside(p.conns[client], near, []byte("x"), h).Resume()
	<-h.entered
	ping := encode(t, "c000")
	_, err := far[client].Write(ping)
	time.Sleep(2 * time.Second) // the stall, beyond one and a half times the keep-alive
	close(h.leave)
	must(t, err)
	requireBytes(t, far[broker], ping)
}
