package wire

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/gobwas/ws"

	"github.com/mqttwall/mqttwall/internal/edge/wsconn"
)

const pingreq = "\xc0\x00"

func clientFrame(kind ws.OpCode, payload string) string {
	return string(ws.MustCompileFrame(ws.MaskFrameInPlace(ws.NewFrame(kind, true, []byte(payload)))))
}

// messenger sends each write as one message, whether it is MQTT or not.
type messenger struct {
	net.Conn
	below net.Conn
}

func (m messenger) Write(p []byte) (int, error) {
	_, err := io.WriteString(m.below, clientFrame(ws.OpBinary, string(p)))
	return len(p), err
}

// accept answers the upgrade request that ask makes.
func (r rig) accept(near net.Conn, ask func() error) net.Conn {
	asked := make(chan error, 1)
	go func() { asked <- ask() }()
	near, err := wsconn.Accept(near, wsconn.Policy{})
	must(r.T, errors.Join(err, <-asked))
	return near
}

func (r rig) upgrade(near, far net.Conn) (_, _ net.Conn) {
	client := messenger{below: far}
	near = r.accept(near, func() (err error) {
		client.Conn, err = wsconn.Dial(r.Context(), far, &url.URL{Host: "localhost"})
		return err
	})
	return near, client
}

// rawPair sends early in one write with the request. Its far end is for frames.
func (r rig) rawPair(early string) (near, far net.Conn) {
	near, far = r.transportPair()
	return r.accept(near, func() error {
		_, err := io.WriteString(far, "GET / HTTP/1.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"+
			"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n\r\n"+early)
		if err == nil {
			_, err = http.ReadResponse(bufio.NewReader(far), nil)
		}
		return err
	}), far
}

// dialledPair has the end to attach ask for the upgrade. far lies below server.
func (r rig) dialledPair() (dialled, server, far net.Conn) {
	near, far := r.transportPair()
	server = r.accept(far, func() (err error) {
		dialled, err = wsconn.Dial(r.Context(), near, &url.URL{Host: "localhost"})
		return err
	})
	return dialled, server, far
}

func eachWebSocketKind(t *testing.T, o Options, test func(r rig)) {
	eachOf(t, slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return !k.webSocket }), o, test)
}

func TestAnotherLibraryIsServed(t *testing.T) {
	eachWebSocketKind(t, Options{Linger: time.Hour}, func(r rig) {
		ctx := r.Context()
		near, far := r.transportPair()
		var client *websocket.Conn
		near = r.accept(near, func() (err error) {
			reuse := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return far, nil }}
			client, _, err = websocket.Dial(ctx, "ws://localhost", &websocket.DialOptions{HTTPClient: &http.Client{Transport: reuse}})
			return err
		})
		defer func() { _ = client.CloseNow() }()
		client.SetReadLimit(-1)
		h := newSpy(echo)
		r.driver.Attach(near, nil, h).Resume()

		fragments, err := client.Writer(ctx, websocket.MessageBinary)
		must(r.T, err)
		for part := range slices.Chunk(slices.Concat([]byte(pingreq), largeFrame, []byte(pingreq[:1])), 9999) {
			_, err = fragments.Write(part)
			must(r.T, err)
		}
		must(r.T, errors.Join(fragments.Close(), client.Write(ctx, websocket.MessageBinary, []byte(pingreq[1:]))))
		for _, want := range [][]byte{[]byte(pingreq), largeFrame, []byte(pingreq)} {
			if _, got, err := client.Read(ctx); err != nil || !bytes.Equal(got, want) {
				r.Fatalf("got %d bytes, %v; want one packet of %d", len(got), err, len(want))
			}
		}
		must(r.T, client.Ping(client.CloseRead(ctx)))
		must(r.T, client.Close(websocket.StatusGoingAway, ""))
		if cause := await(r.T, h.closed); !errors.Is(cause, io.EOF) {
			r.Errorf("cause %v", cause)
		}
	})
}

func TestFramesRightBehindTheHandshakeAreServed(t *testing.T) {
	eachWebSocketKind(t, Options{Linger: time.Hour}, func(r rig) {
		stream := clientFrame(ws.OpBinary, "one\n") + clientFrame(ws.OpPing, "p") + clientFrame(ws.OpBinary, "two\n") + clientFrame(ws.OpClose, "")
		for cut := range len(stream) + 1 {
			near, far := r.rawPair(stream[:cut])
			r.send(far, stream[cut:])
			r.expect(near, "one\n"[:cut%3])
			got := make(chan string, 2)
			h := newSpy(lines(got))
			r.driver.Attach(near, []byte("one\n"[:cut%3]), h).Resume()
			r.expect(far, "\x8a\x01p\x88\x02\x03\xe8")
			if cause := await(r.T, h.closed); !errors.Is(cause, io.EOF) || await(r.T, got)+await(r.T, got) != "one\ntwo\n" {
				r.Fatalf("cut at %d: cause %v", cut, cause)
			}
		}
	})
}

func TestABadFrameEndsTheStreamInGoodOrder(t *testing.T) {
	eachWebSocketKind(t, Options{Linger: time.Hour}, func(r rig) {
		for _, c := range []struct {
			frame, farewell string
			cause           error
		}{
			{clientFrame(ws.OpText, "t"), "\x88\x1c\x03\xebMQTT needs binary messages", wsconn.ErrText},
			{"\x82\x01x", "\x88\x02\x03\xea", wsconn.ErrBadFrame},
		} {
			near, far := r.rawPair("")
			h := newSpy(echo)
			r.driver.Attach(near, nil, h).Resume()
			r.send(far, clientFrame(ws.OpBinary, pingreq)+c.frame+clientFrame(ws.OpBinary, flood)) // fails on a reset
			if got, err := io.ReadAll(far); err != nil || string(got) != "\x82\x02"+pingreq+c.farewell {
				r.Errorf("read %.60q, %v", got, err)
			}
			must(r.T, far.Close())
			if cause := await(r.T, h.closed); !errors.Is(cause, c.cause) {
				r.Errorf("cause %v", cause)
			}
		}
	})
}

func TestTheEndThatDialledLeavesTheCloseOfTCPToTheServer(t *testing.T) {
	eachWebSocketKind(t, Options{Linger: time.Hour}, func(r rig) {
		dialled, server, far := r.dialledPair()
		h := newSpy(echo)
		c := r.driver.Attach(dialled, nil, h)
		c.Write(largeFrame)
		c.Close()
		if got, err := io.ReadAll(server); err != nil || !bytes.Equal(got, largeFrame) {
			r.Fatalf("read %d bytes, %v", len(got), err)
		}
		must(r.T, far.SetReadDeadline(time.Now().Add(20*time.Millisecond)))
		if _, err := far.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			r.Errorf("behind the Close frame came %v", err)
		}
		must(r.T, far.Close())
		must(r.T, await(r.T, h.closed))
	})
}

func TestPingsAddNothingToABacklogAndTheLatestIsAnsweredAfterIt(t *testing.T) {
	eachWebSocketKind(t, Options{}, func(r rig) {
		near, far := r.rawPair("")
		got := make(chan string, 1)
		c := r.driver.Attach(near, nil, newSpy(lines(got)))
		c.Resume()
		before := c.Write(largeFrame)
		r.send(far, strings.Repeat(clientFrame(ws.OpPing, flood[:125]), 20_000)+clientFrame(ws.OpPing, "latest")+clientFrame(ws.OpBinary, "\n"))
		await(r.T, got)
		if after := c.Write(nil); after == 0 || after > before {
			r.Fatalf("the backlog went from %d to %d bytes", before, after)
		}
		for last := ""; last != "latest"; {
			header, err := ws.ReadHeader(far)
			must(r.T, err)
			payload := make([]byte, header.Length)
			_, err = io.ReadFull(far, payload)
			must(r.T, err)
			last = string(payload)
		}
	})
}

func TestAPeerThatPingsAndNeverReadsIsClosed(t *testing.T) {
	eachWebSocketKind(t, Options{WriteLimit: 50 * time.Millisecond}, func(r rig) {
		near, far := r.rawPair("")
		h := newSpy(echo)
		r.driver.Attach(near, nil, h).Resume()
		for pings := strings.Repeat(clientFrame(ws.OpPing, flood[:125]), 30); len(h.closed) == 0; {
			if _, err := io.WriteString(far, pings); err != nil {
				break
			}
		}
		if cause := await(r.T, h.closed); !errors.Is(cause, ErrWriteBlocked) {
			r.Errorf("cause %v", cause)
		}
	})
}

// OpenSSL's two-way shutdown, as in Python's asyncio, keeps TCP open until its close_notify is answered.
func TestAServerThatEndsTLSFirstIsAnswered(t *testing.T) {
	overTLS := slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return !k.webSocket || k.tls == 0 })
	eachOf(t, overTLS, Options{Linger: time.Hour}, func(r rig) {
		dialled, server, far := r.dialledPair()
		h := newSpy(echo)
		r.driver.Attach(dialled, nil, h).Close()
		_, err := io.ReadAll(server)
		must(r.T, err)
		secured, _ := far.(*tls.Conn)
		must(r.T, secured.CloseWrite())
		if alert, err := io.ReadAll(secured.NetConn()); err != nil || len(alert) == 0 {
			r.Fatalf("read %d bytes, %v; want an alert and the end", len(alert), err)
		}
		must(r.T, await(r.T, h.closed))
	})
}
