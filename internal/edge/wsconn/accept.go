package wsconn

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/gobwas/ws"

	"github.com/mqttwall/mqttwall/internal/glob"
)

// ErrNoRequest is returned by Accept when not one byte of a request came.
var ErrNoRequest = errors.New("no HTTP request")

var errNotHTTP = errors.New("the client did not send an HTTP request; it may be set to plain MQTT or TLS")

// Policy says which upgrade requests to take. An empty list allows everything.
type Policy struct {
	// Paths and Origins hold patterns, Origins in lower case.
	Paths, Origins []string
}

// Accept answers the upgrade request on transport. The caller sets the
// deadline, and closes transport on failure.
func Accept(transport net.Conn, policy Policy) (net.Conn, error) {
	reader, limited := headReader(transport)
	first, err := reader.Peek(1)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoRequest, err)
	}
	// The parser would wait for the end of a line, which MQTT and TLS may never send.
	if first[0] < 'A' || first[0] > 'Z' {
		return nil, errNotHTTP
	}
	req, err := readRequest(reader)
	if err != nil {
		return nil, requestError(err, limited.N == 0)
	}
	if status, err := policy.judge(req); err != nil {
		return nil, errors.Join(err, refuse(transport, status, http.StatusText(status)))
	}
	if status, err := checkUpgrade(req); err != nil {
		return nil, errors.Join(err, refuse(transport, status, err.Error()))
	}
	if err := agree(transport, req); err != nil {
		return nil, err
	}
	return newConn(transport, reader, ws.StateServerSide), nil
}

// readRequest parses a request only when all of it is there. Parsed, a request of many short headers
// takes many times its size, which a client that never finishes it would make us keep.
func readRequest(from *bufio.Reader) (*http.Request, error) {
	var head []byte
	for !bytes.HasSuffix(head, []byte("\n\r\n")) && !bytes.HasSuffix(head, []byte("\n\n")) {
		line, err := from.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		}
		head = append(head, line...)
	}
	return http.ReadRequest(bufio.NewReader(bytes.NewReader(head)))
}

// requestError does not quote the parser, which would quote the client's bytes,
// and with them a cookie or the password in a CONNECT sent to the wrong port.
func requestError(err error, tooLong bool) error {
	if tooLong {
		return fmt.Errorf("the HTTP request is longer than %d bytes", maxHead)
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("no complete HTTP request: %w", network)
	}
	return errNotHTTP
}

func (p Policy) judge(req *http.Request) (status int, err error) {
	if len(p.Paths) > 0 && !glob.MatchAny(p.Paths, req.URL.Path) {
		return http.StatusNotFound, fmt.Errorf("the path %.200q is not listed", req.URL.Path)
	}
	// Only browsers send an origin, and only they can be kept from lying about it.
	origin := strings.ToLower(req.Header.Get("Origin"))
	if len(p.Origins) > 0 && origin != "" && !glob.MatchAny(p.Origins, origin) {
		return http.StatusForbidden, fmt.Errorf("the origin %.200q is not listed", origin)
	}
	if strings.Join(req.Header.Values(protocolField), ",") != "" && chooseSubprotocol(req.Header) == "" {
		// The names are left out: some clients carry a token among them.
		return http.StatusBadRequest, errors.New("the client offered neither the subprotocol mqtt nor mqttv3.1")
	}
	return 0, nil
}

// checkUpgrade follows RFC 6455, section 4.2.1.
func checkUpgrade(req *http.Request) (status int, err error) {
	if !req.ProtoAtLeast(1, 1) {
		return http.StatusUpgradeRequired, fmt.Errorf("the request is %s, and WebSocket needs HTTP/1.1", req.Proto)
	}
	if err := checkUpgradeFields(req.Header); err != nil {
		return http.StatusUpgradeRequired, err
	}
	if req.Method != http.MethodGet {
		return http.StatusMethodNotAllowed, fmt.Errorf("the request's method is %.20q, and not GET", req.Method)
	}
	if asked := req.Header.Get(versionField); asked != version {
		return http.StatusBadRequest, fmt.Errorf("the WebSocket version is %.20q, and not %s", asked, version)
	}
	nonce, err := base64.StdEncoding.DecodeString(req.Header.Get(keyField))
	if err != nil || len(nonce) != nonceSize || len(req.Header.Values(keyField)) > 1 {
		return http.StatusBadRequest, fmt.Errorf("the request needs one Sec-WebSocket-Key, of %d bytes in base64", nonceSize)
	}
	return 0, nil
}

func agree(transport net.Conn, req *http.Request) error {
	fields := upgradeFields()
	fields.Set(acceptField, acceptFor(req.Header.Get(keyField)))
	if name := chooseSubprotocol(req.Header); name != "" {
		fields.Set(protocolField, name)
	}
	return respond(transport, http.StatusSwitchingProtocols, fields, "")
}

// refuse also says what would have been taken (RFC 6455, section 4.4).
func refuse(transport net.Conn, status int, why string) error {
	fields := http.Header{}
	switch status {
	case http.StatusUpgradeRequired:
		fields = upgradeFields()
	case http.StatusBadRequest:
		fields.Set(versionField, version)
	}
	fields.Set("Content-Type", "text/plain; charset=utf-8")
	fields.Set("X-Content-Type-Options", "nosniff")
	return respond(transport, status, fields, why+"\n")
}

// respond writes the response at once, since small clients read it with one call.
func respond(transport net.Conn, status int, fields http.Header, body string) error {
	var out bytes.Buffer
	fmt.Fprintf(&out, "HTTP/1.1 %d %s\r\n", status, http.StatusText(status))
	_ = fields.Write(&out) // a Buffer takes all
	out.WriteString("\r\n" + body)
	_, err := out.WriteTo(transport)
	return err
}
