package wsconn

import (
	"bufio"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
)

// This file has what both ends of the handshake need. The framing library's own handshake refuses
// more than RFC 6455 does, such as a response with "Connection: keep-alive, Upgrade".

const (
	// maxHead bounds the upgrade request and its response. Browsers send a domain's cookies with theirs.
	maxHead   = 32 << 10
	nonceSize = 16
	version   = "13"
)

// These are spelt as net/http does.
const (
	keyField        = "Sec-Websocket-Key"
	acceptField     = "Sec-Websocket-Accept"
	versionField    = "Sec-Websocket-Version"
	protocolField   = "Sec-Websocket-Protocol"
	extensionsField = "Sec-Websocket-Extensions"
)

// subprotocols are in order of preference; the second is what 3.1 clients send.
var subprotocols = []string{"mqtt", "mqttv3.1"}

func headReader(transport net.Conn) (*bufio.Reader, *io.LimitedReader) {
	limited := &io.LimitedReader{R: transport, N: maxHead}
	return bufio.NewReaderSize(limited, 512), limited
}

func upgradeFields() http.Header {
	return http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
}

func checkUpgradeFields(fields http.Header) error {
	for _, want := range [][2]string{{"Connection", "Upgrade"}, {"Upgrade", "websocket"}} {
		if field, token := want[0], want[1]; findToken(fields, field, token) == "" {
			return fmt.Errorf("the %s header %.80q does not contain %s", field, fields.Get(field), token)
		}
	}
	return nil
}

// chooseSubprotocol returns "" if the peer has listed none for MQTT.
func chooseSubprotocol(fields http.Header) string {
	for _, name := range subprotocols {
		if listed := findToken(fields, protocolField, name); listed != "" {
			return listed
		}
	}
	return ""
}

// findToken returns the peer's spelling of token, or "" if the field does not list it.
func findToken(fields http.Header, field, token string) string {
	for _, list := range fields.Values(field) {
		for listed := range strings.SplitSeq(list, ",") {
			if listed = strings.TrimSpace(listed); strings.EqualFold(listed, token) {
				return listed
			}
		}
	}
	return ""
}

// acceptFor is the server's proof that it has read the key (RFC 6455, section 4.2.2).
func acceptFor(key string) string {
	sum := sha1.Sum([]byte(key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
	return base64.StdEncoding.EncodeToString(sum[:])
}
