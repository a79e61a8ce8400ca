package wsconn

import (
	"bytes"
	"io"
	"net"
	"strings"
	"testing"
)

// scriptedPeer has said all that it will.
type scriptedPeer struct {
	net.Conn
	says  io.Reader
	heard bytes.Buffer
}

func (p *scriptedPeer) Read(b []byte) (int, error)  { return p.says.Read(b) }
func (p *scriptedPeer) Write(b []byte) (int, error) { return p.heard.Write(b) }

// FuzzAccept requires that a client is told 101 just when it is accepted, and that its text stays text in an error.
func FuzzAccept(f *testing.F) {
	f.Add(request)
	f.Add(strings.Replace(request, "Host: a", "Host: a\r\nOrigin: https://A.example", 1))
	f.Fuzz(func(t *testing.T, request string) {
		peer := &scriptedPeer{says: strings.NewReader(request)}
		_, err := Accept(peer, Policy{Paths: []string{"/mqtt*"}, Origins: []string{"https://*.example"}})
		if agreed := bytes.HasPrefix(peer.heard.Bytes(), []byte("HTTP/1.1 101 ")); agreed != (err == nil) {
			t.Fatalf("it answered %q, with the error %v", &peer.heard, err)
		}
		if err != nil && strings.ContainsAny(err.Error(), "\r\n\x1b") {
			t.Fatalf("the error is %q", err)
		}
	})
}
