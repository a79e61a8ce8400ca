package listen

import (
	"bytes"
	"errors"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
)

// exhausted fails to accept a number of times, and then is closed.
type exhausted struct {
	net.Listener
	failures int
	calls    []time.Time
}

func (e *exhausted) Accept() (net.Conn, error) {
	if e.calls = append(e.calls, time.Now()); len(e.calls) > e.failures {
		return nil, net.ErrClosed
	}
	return nil, errors.New("too many open files")
}

func TestAcceptBacksOffAndCarriesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		socket := &exhausted{failures: 10}
		l := &listener{socket: socket}
		l.settings.Store(new(settings))
		(&Set{opts: Options{Log: zerolog.New(&log)}}).accept(t.Context(), l)
		var waits []int64
		for i, call := range socket.calls[1:] {
			waits = append(waits, call.Sub(socket.calls[i]).Milliseconds())
		}
		if want := []int64{5, 10, 20, 40, 80, 160, 320, 640, 1000, 1000}; !slices.Equal(waits, want) || !bytes.Contains(log.Bytes(), []byte("too many open files")) {
			t.Errorf("waited %v ms, and logged %s", waits, &log)
		}
	})
}
