package upstream

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/pires/go-proxyproto"
	"github.com/pires/go-proxyproto/tlvparse"

	"github.com/mqttwall/mqttwall/internal/edge/wsconn"
)

// connect reaches one address and completes every handshake below MQTT.
func (p *pool) connect(ctx context.Context, target *url.URL, origin Origin, wrap func(*net.TCPConn) net.Conn) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, p.DialTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", target.Host)
	if err != nil {
		return nil, err
	}
	webSocket := target.Scheme == "ws" || target.Scheme == "wss"
	if tcp, ok := conn.(*net.TCPConn); ok && wrap != nil && target.Scheme == "mqtts" {
		conn = wrap(tcp)
	}
	ready, err := p.secure(ctx, conn, target, origin)
	if err == nil && webSocket {
		ready, err = wsconn.Dial(ctx, ready, target)
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("%s://%s: %w", target.Scheme, target.Host, err)
	}
	return ready, nil
}

// secure sends the PROXY header and starts TLS, where each is wanted.
func (p *pool) secure(ctx context.Context, conn net.Conn, target *url.URL, origin Origin) (net.Conn, error) {
	if p.ProxyProtocol != 0 {
		header, err := proxyHeader(p.ProxyProtocol, origin)
		if err == nil {
			// A fresh socket's buffer always has room for it.
			_, err = header.WriteTo(conn)
		}
		if err != nil {
			return nil, fmt.Errorf("PROXY header: %w", err)
		}
	}
	if target.Scheme != "mqtts" && target.Scheme != "wss" {
		return conn, nil
	}
	cfg := p.TLS.Clone()
	if cfg == nil {
		cfg = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	if cfg.ServerName == "" {
		cfg.ServerName = target.Hostname()
	}
	client := tls.Client(conn, cfg)
	if err := client.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	return client, nil
}

// proxyHeader describes the client, or a connection of our own if there is none.
func proxyHeader(version byte, origin Origin) (*proxyproto.Header, error) {
	if !origin.Remote.IsValid() {
		return proxyproto.HeaderProxyFromAddrs(version, nil, nil), nil
	}
	local := &net.TCPAddr{IP: net.IPv4zero}
	if origin.Local.IsValid() {
		local = net.TCPAddrFromAddrPort(origin.Local)
	}
	header := proxyproto.HeaderProxyFromAddrs(version, net.TCPAddrFromAddrPort(origin.Remote), local)
	if version == 1 || origin.CertName == "" {
		return header, nil
	}
	ssl, err := tlvparse.PP2SSL{
		Client: tlvparse.PP2_BITFIELD_CLIENT_SSL | tlvparse.PP2_BITFIELD_CLIENT_CERT_CONN | tlvparse.PP2_BITFIELD_CLIENT_CERT_SESS,
		TLV: []proxyproto.TLV{
			// Readers insist on this field. A link outlives the handshake that
			// it would describe, so it names no number.
			{Type: proxyproto.PP2_SUBTYPE_SSL_VERSION, Value: []byte("TLS")},
			{Type: proxyproto.PP2_SUBTYPE_SSL_CN, Value: []byte(origin.CertName)},
		},
	}.Marshal()
	if err != nil {
		return nil, err
	}
	return header, header.SetTLVs([]proxyproto.TLV{ssl})
}

// expired reports whether the caller gave up, which says nothing about the
// broker. A socket can see the deadline pass just before the context does.
func expired(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && !time.Now().Before(deadline)
}
