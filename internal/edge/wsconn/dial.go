package wsconn

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gobwas/ws"
)

// Dial asks for the upgrade on transport, on which TLS is already set up if
// target wants it. The caller closes transport on failure.
func Dial(ctx context.Context, transport net.Conn, target *url.URL) (net.Conn, error) {
	inTime := context.AfterFunc(ctx, func() { _ = transport.SetDeadline(time.Unix(1, 0)) })
	reader, limited := headReader(transport)
	err := askForUpgrade(transport, reader, target)
	switch {
	case !inTime():
		err = ctx.Err()
	case err == nil:
		return newConn(transport, reader, ws.StateClientSide), nil
	case limited.N == 0:
		err = fmt.Errorf("the HTTP response is longer than %d bytes", maxHead)
	}
	return nil, fmt.Errorf("WebSocket handshake: %w", err)
}

func askForUpgrade(transport net.Conn, reader *bufio.Reader, target *url.URL) error {
	var nonce [nonceSize]byte
	_, _ = rand.Read(nonce[:]) // it never fails
	key := base64.StdEncoding.EncodeToString(nonce[:])
	req := &http.Request{Method: http.MethodGet, URL: target, Header: upgradeFields()}
	req.Header.Set(versionField, version)
	req.Header.Set(keyField, key)
	req.Header.Set(protocolField, strings.Join(subprotocols, ","))
	if user := target.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	if err := req.Write(transport); err != nil {
		return err
	}
	response, err := readResponse(reader)
	if err != nil {
		return err
	}
	return checkAgreement(response, key)
}

// readResponse skips interim responses (RFC 9110, section 15.2), and reads no body.
func readResponse(from *bufio.Reader) (*http.Response, error) {
	for {
		// The parser would not tell a server that hung up from one that was cut short.
		if _, err := from.Peek(1); err != nil {
			return nil, err
		}
		response, err := http.ReadResponse(from, nil)
		if err != nil || response.StatusCode >= http.StatusOK || response.StatusCode == http.StatusSwitchingProtocols {
			return response, err
		}
	}
}

// checkAgreement follows RFC 6455, section 4.1.
func checkAgreement(response *http.Response, key string) error {
	fields := response.Header
	switch name := fields.Get(protocolField); {
	case response.StatusCode != http.StatusSwitchingProtocols:
		return fmt.Errorf("the response has the status %d, and not 101", response.StatusCode)
	case fields.Get(acceptField) != acceptFor(key):
		return errors.New("the response's Sec-WebSocket-Accept does not fit the key")
	case name != "" && name != chooseSubprotocol(fields):
		return fmt.Errorf("the server chose the subprotocol %.80q, which was not offered", name)
	case fields.Get(extensionsField) != "":
		return fmt.Errorf("the server chose the extension %.80q, which was not offered", fields.Get(extensionsField))
	}
	return checkUpgradeFields(fields)
}
