package listen_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
)

const wsListener = "[[listener]]\nurl = \"ws://127.0.0.1:0\"\n"

func dialWS(t *testing.T, url string, options *websocket.DialOptions) (ws *websocket.Conn, status int) {
	t.Helper()
	ws, response, err := websocket.Dial(patient(t), url, options)
	if response == nil {
		t.Fatal(err)
	}
	if ws != nil {
		ws.SetReadLimit(-1)
		t.Cleanup(func() { _ = ws.CloseNow() })
	}
	return ws, response.StatusCode
}

func patient(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	t.Cleanup(cancel)
	return ctx
}

func TestWebSocketReadsAStreamAndWritesWholePackets(t *testing.T) {
	t.Parallel()
	ca := testca.New(t, "root")
	e := start(t, wsListener+"[[listener]]\nurl = \"wss://127.0.0.1:0\"\n"+tlsTable(ca))
	connect := "\x10\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01a"
	large := "\x30\x80\x80\x08" + strings.Repeat("x", 1<<17)
	browser := &http.Client{Transport: &http.Transport{TLSClientConfig: ca.ClientTLS(), ForceAttemptHTTP2: true}}
	for _, l := range e.Addresses() {
		ws, _ := dialWS(t, l.Scheme+"://"+l.Addr.String()+"/any/path", &websocket.DialOptions{HTTPClient: browser, Subprotocols: []string{"mqtt"}})
		go func() {
			for _, message := range []string{connect[:1], "", connect[1:] + pingreq + large[:2], large[2:] + pingreq} {
				_ = ws.Write(t.Context(), websocket.MessageBinary, []byte(message))
			}
		}()
		for _, want := range []string{connect, pingreq, large, pingreq} {
			kind, got, err := ws.Read(patient(t))
			if err != nil || kind != websocket.MessageBinary || string(got) != want {
				t.Fatalf("%s: got %d bytes, %v; want one packet of %d", l.Scheme, len(got), err, len(want))
			}
		}
	}
}

func TestWebSocketUpgrade(t *testing.T) {
	t.Parallel()
	open, listed := start(t, wsListener), start(t, wsListener+"paths = [\"/mqtt\"]\norigins = [\"https://*.Example.test/\"]\n")
	for _, tc := range []struct {
		e                      *edge
		path, origin, protocol string
		want                   int
	}{
		{open, "/", "https://anywhere.test", "mqtt", 101},
		{open, "/x", "", "mqttv3.1", 101},
		{open, "/", "", "", 101},
		{open, "/", "", "chat", 400},
		{listed, "/mqtt?token=1", "https://app.example.test", "mqtt", 101},
		{listed, "/mqtt", "", "mqtt", 101},
		{listed, "/other", "", "mqtt", 404},
		{listed, "/mqtt", "https://app.example.test.other.test", "mqtt", 403},
		{listed, "/mqtt", "http://" + listed.addr(), "mqtt", 403},
	} {
		options := &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {tc.origin}}, Subprotocols: strings.Fields(tc.protocol)}
		if ws, status := dialWS(t, "ws://"+tc.e.addr()+tc.path, options); status != tc.want || ws != nil && ws.Subprotocol() != tc.protocol {
			t.Errorf("%s from %q with %q: status %d", tc.path, tc.origin, tc.protocol, status)
		}
	}
	listed.waitAudit("handshake.websocket", `the path "/other" is not listed`)
	listed.waitAudit("handshake.websocket", "the origin")
}

func TestBadUpgradeRequestsAreAuditedWithoutTheirBytes(t *testing.T) {
	t.Parallel()
	e := start(t, wsListener)
	for sent, want := range map[string]string{
		"\x10\x20\x00\x04MQTT\x04\xc2\x00\x0a hunter2\n":               "did not send an HTTP request",
		"\x10\x20\x00\x04MQTT\x04\xc2\x00\x3c hunter2":                 "did not send an HTTP request",
		"GET / HTTP/1.1\r\nCookie: " + strings.Repeat("hunter2", 5000): "longer than",
		"GET /?hunter2 HTTP/1.1\r\nHost: a\r\n\r\n":                    "does not contain Upgrade",
	} {
		conn, before := dial(t, e.addr()), len(e.audited())
		_, _ = io.WriteString(conn, sent)
		_, _ = io.Copy(io.Discard, conn)
		if records := e.audited()[before:]; len(records) != 1 || !strings.Contains(records[0].Detail, want) || strings.Contains(records[0].Detail, "hunter2") {
			t.Errorf("%.20q: %+v", sent, records)
		}
	}
}
