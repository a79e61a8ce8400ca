package edge_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/edge/wsconn"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestMosquittoClientsOverTLSWithTheLocalCA(t *testing.T) {
	t.Parallel()
	w := testbed.NewWall(t)
	run(w, listener("mqtts", w.Addr)+"[listener.tls]\nlocal_ca = true\n"+upstream("main", openBroker(t).Addr))
	common := []string{"--cafile", filepath.Join(w.Dir, "data", "local-ca", "root.pem"), "-t", "t", "-q", "1"}
	subscriber := testbed.MosquittoSub(t, w.Addr, common...)
	for payload, args := range map[string][]string{
		"plain":    nil,
		"alpn":     {"--tls-alpn", "mqtt"},
		"aws-alpn": {"--tls-alpn", "x-amzn-mqtt-ca"},
		"held-v5":  {"-V", "5", "-c", "-i", "d1"},
	} {
		testbed.MosquittoPub(t, w.Addr, append(append(args, common...), "-m", payload)...)
		subscriber.WaitLog("\n" + payload + "\n")
	}
	w.Stop()
}

func TestPahoOverWebSocket(t *testing.T) {
	t.Parallel()
	onBothPaths(t, func(t *testing.T, held bool) {
		ca, w := testca.New(t, "root"), testbed.NewWall(t)
		secure := another(t, w)
		run(w, listener("ws", w.Addr)+listener("wss", secure)+serverTLS(ca)+upstream("main", openBroker(t).Addr))
		page := testbed.ConnectPaho(t, "wss://"+secure+"/mqtt", testbed.PahoOptions{ClientID: "page", Persistent: held, TLS: ca.ClientTLS()})
		page.Subscribe("t", 2)
		old := testbed.ConnectPaho(t, "ws://"+w.Addr, testbed.PahoOptions{ClientID: "old", Persistent: held, Version: 3})
		for qos, payload := range []string{"small", strings.Repeat("large", 60000), "last"} {
			old.Publish("t", byte(qos), payload)
			page.Expect(payload)
		}
		w.Stop()
	})
}

func TestMQTTJSOverWebSocketToABrokerOverWebSocket(t *testing.T) {
	t.Parallel()
	js := testbed.StartMQTTJS(t)
	onBothPaths(t, func(t *testing.T, held bool) {
		w, web := testbed.NewWall(t), testbed.Addr(t)
		broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{
			Config: fmt.Sprintf("listener %d 127.0.0.1\nprotocol websockets\nsocket_domain ipv4\n", testca.Port(web)),
		})
		broker.WaitLog(" running")
		run(w, listener("ws", w.Addr)+fmt.Sprintf("[[upstream]]\nurl = \"ws://%s\"\n", web))
		page := js.Connect(t, "ws://"+w.Addr, testbed.JSOptions{Version: 5, ClientID: "page", Persistent: held})
		page.Subscribe("t", 1)
		for _, payload := range []string{"small", strings.Repeat("large", 60000)} {
			testbed.Must(t, page.Send(testbed.Message{Topic: "t", QoS: 1, Payload: payload}))
			if got := page.Next().Payload; got != payload {
				t.Fatalf("got %.20q, want %.20q", got, payload)
			}
		}

		// The broker must take the last packets, though the Close frame is right behind them.
		will := &testbed.Message{Topic: "t", Payload: "will"}
		brief := js.Connect(t, "ws://"+w.Addr, testbed.JSOptions{Version: 4, ClientID: "brief", Will: will})
		want := []string{"one", "two", strings.Repeat("three", 20000), "four"}
		for _, payload := range want {
			testbed.Must(t, brief.Send(testbed.Message{Topic: "t", Payload: payload}))
		}
		brief.Disconnect()
		again := js.Connect(t, "ws://"+w.Addr, testbed.JSOptions{Version: 4, ClientID: "brief"})
		testbed.Must(t, again.Send(testbed.Message{Topic: "t", Payload: "no will"}))
		for _, payload := range append(want, "no will") {
			if got := page.Next().Payload; got != payload {
				t.Fatalf("got %.20q, want %.20q", got, payload)
			}
		}
		w.Stop()
	})
}

// everyScheme starts mqttwall with one listener of each scheme, named after it.
func everyScheme(t *testing.T, ca *testca.CA, rest string) (*testbed.Wall, map[string]string) {
	t.Helper()
	w := testbed.NewWall(t)
	addrs := map[string]string{"mqtt": w.Addr, "mqtts": another(t, w), "ws": another(t, w), "wss": another(t, w)}
	run(w, listener("mqtt", addrs["mqtt"])+listener("ws", addrs["ws"])+
		listener("mqtts", addrs["mqtts"])+serverTLS(ca)+listener("wss", addrs["wss"])+serverTLS(ca)+rest)
	return w, addrs
}

func dialRaw(t *testing.T, ca *testca.CA, scheme, addr string) *probe.Client {
	t.Helper()
	dial := new(net.Dialer).DialContext
	if scheme == "mqtts" || scheme == "wss" {
		dial = (&tls.Dialer{Config: ca.ClientTLS()}).DialContext
	}
	conn, err := dial(t.Context(), "tcp", addr)
	if err == nil && strings.HasPrefix(scheme, "ws") {
		conn, err = wsconn.Dial(t.Context(), conn, &url.URL{Scheme: scheme, Host: addr})
	}
	testbed.Must(t, err)
	client := probe.New(conn)
	client.Timeout = testbed.Patience
	t.Cleanup(client.Drop)
	return client
}

func TestEveryTransportFeedsTheSameValidatorAndRules(t *testing.T) {
	t.Parallel()
	ca := testca.New(t, "root")
	rule := "[[rule]]\nname = \"no-admin\"\naction = \"deny\"\non = [\"subscribe\"]\ntopics = [\"admin/#\"]\n"
	w, addrs := everyScheme(t, ca, upstream("main", openBroker(t).Addr)+rule)
	for scheme, addr := range addrs {
		client := dialRaw(t, ca, scheme, addr)
		_, err := client.Connect(probe.Clean(packet.V5, scheme))
		testbed.Must(t, err)
		if codes, err := client.Subscribe(0, "admin/x"); err != nil || codes[0] != packet.NotAuthorized {
			t.Errorf("%s: subscribe: %v, %v", scheme, codes, err)
		}
		testbed.Must(t, client.SendRaw(testbed.Hex(t, "80 07 00 09 00 00 01 74 00")))
		if last, err := client.AwaitClose(); err != nil || len(last) != 1 {
			t.Errorf("%s: want a DISCONNECT and a close; got %v, %v", scheme, last, err)
		}
		w.WaitAudit(testbed.Record{"listener": scheme, "rule": "no-admin"})
		w.WaitAudit(testbed.Record{"listener": scheme, "check": "subscribe.flags"})
	}
}

const textFrame, unmaskedFrame = "\x81\x81\x00\x00\x00\x00t", "\x82\x01x"

// dialWebSocket logs in too, unless connect is nil.
func dialWebSocket(t *testing.T, addr string, connect *packet.Connect) net.Conn {
	t.Helper()
	conn, _, _, err := ws.Dial(t.Context(), "ws://"+addr)
	testbed.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	testbed.Must(t, conn.SetDeadline(time.Now().Add(testbed.Patience)))
	if connect != nil {
		testbed.Must(t, wsutil.WriteClientBinary(conn, connect.Append(nil)))
		_, err = wsutil.ReadServerBinary(conn)
		testbed.Must(t, err)
	}
	return conn
}

func sendBadFrame(t *testing.T, conn net.Conn, frame string) {
	t.Helper()
	_, err := io.WriteString(conn, frame)
	testbed.Must(t, err)
	if answer, err := ws.ReadHeader(conn); err != nil || answer.OpCode != ws.OpClose {
		t.Errorf("%q got %+v (error: %v)", frame, answer, err)
	}
}

func TestABadWebSocketFrameIsAViolationOfItsClient(t *testing.T) {
	t.Parallel()
	w := testbed.NewWall(t)
	run(w, listener("ws", w.Addr)+upstream("main", openBroker(t).Addr)+"[bans]\nviolations = 6\nwindow = '1h'\n")
	for check, frame := range map[string]string{"websocket.text": textFrame, "websocket.frame": unmaskedFrame} {
		for id, connect := range map[string]*packet.Connect{
			"": nil, "relayed": new(probe.Clean(packet.V311, "relayed")), "held": new(probe.Persistent(packet.V311, "held")),
		} {
			conn := dialWebSocket(t, w.Addr, connect)
			want := testbed.Record{"listener": "ws", "check": check, "remote": conn.LocalAddr().String()}
			if connect != nil {
				want["client_id"] = id
			}
			sendBadFrame(t, conn, frame)
			testbed.Must(t, conn.Close())
			w.WaitAudit(want)
		}
	}
	w.WaitAudit(testbed.Record{"event": "banned"}) // only if each of the six has counted, and none twice
}

func TestABadWebSocketFrameIsAuditedThoughItsClientIsBackBeforeItHangsUp(t *testing.T) {
	t.Parallel()
	w := testbed.NewWall(t)
	run(w, listener("ws", w.Addr)+upstream("main", openBroker(t).Addr))
	for id, connect := range map[string]packet.Connect{"relayed": probe.Clean(packet.V311, "relayed"), "held": probe.Persistent(packet.V311, "held")} {
		first := dialWebSocket(t, w.Addr, &connect)
		sendBadFrame(t, first, textFrame)
		dialWebSocket(t, w.Addr, &connect)
		testbed.Must(t, first.Close())
		w.WaitAudit(testbed.Record{"check": "websocket.text", "spec": "MQTT-6.0.0-1", "client_id": id})
	}
}

func TestHeldSessionFollowsItsDeviceAcrossTransports(t *testing.T) {
	t.Parallel()
	ca, broker := testca.New(t, "root"), openBroker(t)
	_, addrs := everyScheme(t, ca, upstream("main", broker.Addr))
	options := testbed.PahoOptions{ClientID: "d1", Persistent: true, TLS: ca.ClientTLS()}
	device := testbed.ConnectPaho(t, "mqtt://"+addrs["mqtt"], options)
	device.Subscribe("t", 2)
	for _, scheme := range []string{"wss", "mqtts", "ws"} {
		device.Disconnect()
		testbed.MosquittoPub(t, broker.Addr, "-t", "t", "-q", "1", "-m", scheme)
		device = testbed.ConnectPaho(t, scheme+"://"+addrs[scheme], options)
		// The last message comes again if the DISCONNECT overtook its acknowledgement.
		for m := device.Next(); m.Payload != scheme; m = device.Next() {
			if !m.Dup {
				t.Fatalf("%s: got %+v", scheme, m)
			}
		}
	}
}

func TestBrokerOverTLSAndWebSocket(t *testing.T) {
	t.Parallel()
	onBothPaths(t, func(t *testing.T, held bool) {
		ca := testca.New(t, "root")
		cert, own := ca.Server(pki.RSA, "broker.test"), ca.Client("wall")
		secure := fmt.Sprintf("cafile %s\ncertfile %s\nkeyfile %s\n", ca.CertFile, cert.CertFile, cert.KeyFile)
		const webSocket = "protocol websockets\nsocket_domain ipv4\n"
		var atBroker, atWall string
		for _, via := range [][2]string{{"mqtts", secure + "require_certificate true\n"}, {"ws", webSocket}, {"wss", webSocket + secure}} {
			scheme, addr := via[0], testbed.Addr(t)
			atBroker += fmt.Sprintf("listener %d 127.0.0.1\n%s", testca.Port(addr), via[1])
			atWall += fmt.Sprintf("[[route]]\nupstream = %[1]q\nclient_ids = [%[1]q]\n[[upstream]]\nname = %[1]q\nurl = \"%[1]s://%[2]s\"\n", scheme, addr)
			if scheme != "ws" {
				atWall += fmt.Sprintf("[upstream.tls]\nca_file = %q\nserver_name = \"broker.test\"\n%s", ca.CertFile, own.TOML())
			}
		}
		broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{Config: atBroker})
		broker.WaitLog(" running")
		w := testbed.NewWall(t)
		run(w, listener("mqtt", w.Addr)+atWall)
		for _, scheme := range []string{"mqtts", "ws", "wss"} {
			device := testbed.ConnectPaho(t, w.Addr, testbed.PahoOptions{ClientID: scheme, Persistent: held})
			device.Subscribe(scheme, 1)
			payload := strings.Repeat(scheme, 30000)
			device.Publish(scheme, 1, payload)
			device.Expect(payload)
		}
		w.Stop()
	})
}
