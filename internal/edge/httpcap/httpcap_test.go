package httpcap

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func TestQuietConnectionsGiveWayAndBusyOnesDoNot(t *testing.T) {
	t.Parallel()
	const limit, silent = 3, 4
	entered, finish := make(chan struct{}), make(chan struct{})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			close(entered)
			<-finish
		}
	}))
	server.Listener = Wrap(server.Listener, server.Config, limit)
	server.StartTLS()
	defer server.Close()
	get := func(path string) error {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+path, nil)
		response, err := server.Client().Do(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	slow := make(chan error)
	go func() { slow <- get("/slow") }()
	<-entered

	var closed atomic.Int32
	for range silent {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", server.Listener.Addr().String())
		testbed.Must(t, err)
		defer conn.Close()
		go func() {
			_, _ = io.Copy(io.Discard, conn)
			closed.Add(1)
		}()
	}
	err := get("/healthz")
	close(finish)
	testbed.Must(t, err)
	testbed.Must(t, <-slow)
	testbed.Eventually(t, "all but the limit to be closed", func() bool { return closed.Load() == 1+silent+1-limit })
}
