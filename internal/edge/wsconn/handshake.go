package wsconn

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/coder/websocket"

	"github.com/mqttwall/mqttwall/internal/glob"
)

// maxRequest bounds the upgrade request. Browsers send a domain's cookies with it.
const maxRequest = 32 << 10

// ErrNoRequest is returned by Accept when not one byte of a request came.
var ErrNoRequest = errors.New("no HTTP request")

var errNotHTTP = errors.New("the client did not send an HTTP request; it may be set to plain MQTT or TLS")

// Policy says which upgrade requests to take. An empty list allows everything.
type Policy struct {
	// Paths and Origins hold patterns, Origins in lower case.
	Paths, Origins []string
	// OnText is called when the client sends a text message.
	OnText func()
}

// Accept answers the upgrade request on transport. The caller sets the
// deadline, and closes transport on failure.
func Accept(transport net.Conn, policy Policy) (net.Conn, error) {
	limited := &io.LimitedReader{R: transport, N: maxRequest}
	frames := &frameWriter{Conn: transport}
	w := &response{transport: frames, reader: bufio.NewReaderSize(limited, 1024), header: http.Header{}}
	first, err := w.reader.Peek(1)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoRequest, err)
	}
	// The parser would wait for the end of a line, which MQTT and TLS may never send.
	if first[0] < 'A' || first[0] > 'Z' {
		return nil, errNotHTTP
	}
	req, err := readRequest(w.reader)
	if err != nil {
		return nil, requestError(err, limited.N == 0)
	}
	if status, err := policy.judge(req); err != nil {
		http.Error(w, http.StatusText(status), status)
		return nil, errors.Join(err, w.send())
	}
	// The origin was judged above: the library would let in whatever matches Host.
	ws, err := websocket.Accept(w, req, &websocket.AcceptOptions{Subprotocols: subprotocols, InsecureSkipVerify: true})
	if err != nil {
		_ = w.send()
		return nil, err
	}
	return newConn(frames, ws, policy.OnText), nil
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
		return fmt.Errorf("the HTTP request is longer than %d bytes", maxRequest)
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
	listed := strings.Join(req.Header.Values("Sec-WebSocket-Protocol"), ",")
	isMQTT := func(name string) bool { return slices.Contains(subprotocols, strings.ToLower(strings.TrimSpace(name))) }
	if listed != "" && !slices.ContainsFunc(strings.Split(listed, ","), isMQTT) {
		// The names are left out: some clients carry a token among them.
		return http.StatusBadRequest, errors.New("the client offered neither the subprotocol mqtt nor mqttv3.1")
	}
	return 0, nil
}

// response is the least of an HTTP server that the WebSocket library needs. A
// real one would do the accepting itself, and so bypass the limits and the audit.
type response struct {
	transport net.Conn
	reader    *bufio.Reader
	header    http.Header
	status    int
	body      bytes.Buffer
}

func (r *response) Header() http.Header         { return r.header }
func (r *response) WriteHeader(status int)      { r.status = status }
func (r *response) Write(p []byte) (int, error) { return r.body.Write(p) }

func (r *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return r.transport, bufio.NewReadWriter(r.reader, bufio.NewWriterSize(r.transport, 1024)), r.send()
}

// send writes the response at once, since small clients read it with one call.
func (r *response) send() error {
	out := bytes.NewBufferString(fmt.Sprintf("HTTP/1.1 %d %s\r\n", r.status, http.StatusText(r.status)))
	_ = r.header.Write(out)
	out.WriteString("\r\n")
	out.Write(r.body.Bytes())
	_, err := out.WriteTo(r.transport)
	return err
}

// Dial asks for the upgrade on transport, on which TLS is already set up if
// target wants it. The caller closes transport on failure.
func Dial(ctx context.Context, transport net.Conn, target *url.URL) (net.Conn, error) {
	frames := &frameWriter{Conn: transport, masks: true}
	reuse := func(context.Context, string, string) (net.Conn, error) { return frames, nil }
	ws, _, err := websocket.Dial(ctx, target.String(), &websocket.DialOptions{
		Subprotocols: subprotocols,
		HTTPClient: &http.Client{
			Transport:     &http.Transport{DialContext: reuse, DialTLSContext: reuse, MaxResponseHeaderBytes: maxRequest},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	})
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		// The URL's query may hold a token.
		err = fmt.Errorf("WebSocket handshake: %w", withURL.Err)
	}
	if err != nil {
		return nil, err
	}
	return newConn(frames, ws, nil), nil
}
