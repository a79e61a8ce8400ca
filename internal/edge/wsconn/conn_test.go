package wsconn

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// The key and its answer are the example of RFC 6455, section 1.3.
const (
	request = "GET /mqtt HTTP/1.1\r\nHost: a\r\nUpgrade: WebSocket\r\nConnection: keep-alive, Upgrade\r\n" +
		"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Protocol: mqttv3.1, MQTT\r\n\r\n"
	accepted = "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="
)

func dialTCP(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
	testbed.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	testbed.Must(t, conn.SetDeadline(time.Now().Add(testbed.Patience)))
	return conn
}

func sockets(t *testing.T) (near, far net.Conn) {
	t.Helper()
	socket, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	defer socket.Close()
	far = dialTCP(t, socket.Addr().String())
	near, err = socket.Accept()
	testbed.Must(t, err)
	t.Cleanup(func() { _ = near.Close() })
	testbed.Must(t, near.SetDeadline(time.Now().Add(testbed.Patience)))
	return near, far
}

// withAnotherLibrary runs test against a client of coder/websocket, and against its server.
func withAnotherLibrary(t *testing.T, test func(ours net.Conn, theirs *websocket.Conn)) {
	t.Helper()
	run := func(ours net.Conn, theirs *websocket.Conn) {
		defer func() { _ = theirs.CloseNow() }()
		theirs.SetReadLimit(-1)
		test(ours, theirs)
	}
	near, far := sockets(t)
	served := make(chan net.Conn, 1)
	go func() {
		ours, _ := Accept(near, Policy{}) // a failure fails the Dial too
		served <- ours
	}()
	reuse := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return far, nil }}
	client, _, err := websocket.Dial(t.Context(), "ws://a", &websocket.DialOptions{HTTPClient: &http.Client{Transport: reuse}})
	testbed.Must(t, err)
	run(<-served, client)

	upgraded := make(chan *websocket.Conn, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		theirs, _ := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"mqtt"}}) // likewise
		upgraded <- theirs
	}))
	defer server.Close()
	addr := server.Listener.Addr().String()
	ours, err := Dial(t.Context(), dialTCP(t, addr), &url.URL{Scheme: "ws", Host: addr})
	testbed.Must(t, err)
	run(ours, <-upgraded)
}

func TestPacketsInPiecesAreOneMessageEach(t *testing.T) {
	t.Parallel()
	// The totals lie on both sides of each change in how a frame gives its length.
	packets := [][]byte{publish(0), publish(123), publish(124), publish(65531), publish(65532), publish(maxPooled), publish(1)}
	for _, piece := range []int{7, 1000, 1 << 20} {
		withAnotherLibrary(t, func(ours net.Conn, theirs *websocket.Conn) {
			go func() {
				for part := range slices.Chunk(slices.Concat(packets...), piece) {
					_, _ = ours.Write(part) // A failure shows at the other end.
				}
			}()
			for _, want := range packets {
				if _, got, err := theirs.Read(t.Context()); err != nil || !bytes.Equal(got, want) {
					t.Fatalf("pieces of %d: got %d bytes, want %d: %v", piece, len(got), len(want), err)
				}
			}
		})
	}
}

func TestAReaderAnswersPingAndClose(t *testing.T) {
	t.Parallel()
	withAnotherLibrary(t, func(ours net.Conn, theirs *websocket.Conn) {
		answered := make(chan error, 1)
		go func() {
			ctx := theirs.CloseRead(t.Context())
			answered <- errors.Join(theirs.Ping(ctx), theirs.Write(ctx, websocket.MessageBinary, []byte("last")), theirs.Close(websocket.StatusGoingAway, ""))
		}()
		if got, err := io.ReadAll(ours); err != nil || string(got) != "last" {
			t.Fatalf("read %q, %v", got, err)
		}
		testbed.Must(t, <-answered)
	})
}

func TestAPeerThatPingsAndNeverReadsDoesNotHoldAReader(t *testing.T) {
	t.Parallel()
	near, far := sockets(t)
	testbed.Must(t, errors.Join(near.(*net.TCPConn).SetWriteBuffer(4<<10), near.SetDeadline(time.Time{})))
	_, err := io.WriteString(far, request)
	testbed.Must(t, err)
	ours, err := Accept(near, Policy{})
	testbed.Must(t, err)
	ours.(*Conn).controlLimit = 50 * time.Millisecond
	go func() { _, _ = io.Copy(io.Discard, ours) }()
	for pings := strings.Repeat(masked(ping, strings.Repeat("p", 125)), 100); err == nil; {
		_, err = io.WriteString(far, pings)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the connection stayed open")
	}
}

func TestAcceptChecksTheRequestAndKeepsWhatFollowsIt(t *testing.T) {
	t.Parallel()
	for change, want := range map[[2]string]int{
		{"Host: a\r\n", ""}:                    101,
		{"HTTP/1.1", "HTTP/1.0"}:               426,
		{", Upgrade", ""}:                      426,
		{"Upgrade: WebSocket", "Upgrade: h2c"}: 426,
		{"GET", "POST"}:                        405,
		{"Version: 13", "Version: 8"}:          400,
		{"dGhl", ""}:                           400,
		{"-Key", "-Lock"}:                      400,
		{"Host:", "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nHost:"}: 400,
	} {
		near, far := sockets(t)
		_, err := io.WriteString(far, strings.Replace(request, change[0], change[1], 1)+masked(final|data, "early")+masked(closing, ""))
		testbed.Must(t, err)
		ours, refusal := Accept(near, Policy{})
		response, err := http.ReadResponse(bufio.NewReader(far), nil)
		testbed.Must(t, err)
		if response.StatusCode != want || (refusal == nil) != (want == 101) {
			t.Errorf("%q: status %d, %v", change, response.StatusCode, refusal)
		}
		if refusal != nil {
			continue
		}
		if got, err := io.ReadAll(ours); err != nil || string(got) != "early" || response.Header.Get(acceptField) != accepted || response.Header.Get(protocolField) != "MQTT" {
			t.Errorf("%q: read %q, %v, after %v", change, got, err, response.Header)
		}
	}
}

func TestDialChecksTheResponseAndKeepsWhatFollowsIt(t *testing.T) {
	t.Parallel()
	const response = "HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: keep-alive, upgrade\r\nSec-WebSocket-Accept: PROOF\r\nSec-WebSocket-Protocol: mqtt\r\n\r\n"
	for change, want := range map[[2]string]string{
		{"Sec-WebSocket-Protocol: mqtt\r\n", ""}:         "",
		{"HTTP", "HTTP/1.1 103 Early Hints\r\n\r\nHTTP"}: "",
		{"101", "302"}:                       "status 302",
		{"PROOF", accepted}:                  "does not fit",
		{": mqtt", ": chat"}:                 "subprotocol",
		{"-Protocol", "-Extensions"}:         "extension",
		{", upgrade", ""}:                    "does not contain Upgrade",
		{"OK", strings.Repeat("x", maxHead)}: "longer than",
	} {
		near, far := sockets(t)
		go func() {
			req, err := http.ReadRequest(bufio.NewReader(far))
			if err != nil || req.RequestURI != "/mqtt?a=b" || req.Header.Get("Authorization") != "Basic dTpw" {
				t.Errorf("the request is %+v, %v", req, err)
				return
			}
			changed := strings.Replace(response, change[0], change[1], 1)
			_, _ = io.WriteString(far, strings.Replace(changed, "PROOF", acceptFor(req.Header.Get(keyField)), 1)+frame(final|data, "", "early")+frame(closing, "", ""))
		}()
		ours, err := Dial(t.Context(), near, &url.URL{Scheme: "ws", User: url.UserPassword("u", "p"), Host: "a", Path: "/mqtt", RawQuery: "a=b"})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: %v", change, err)
		}
		if err != nil {
			continue
		}
		if got, err := io.ReadAll(ours); err != nil || string(got) != "early" {
			t.Errorf("%q: read %q, %v", change, got, err)
		}
	}
}
