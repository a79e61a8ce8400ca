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

	"github.com/mqttwall/mqttwall/internal/edge/pki"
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
	if tcp, ok := conn.(*net.TCPConn); ok && wrap != nil && usesTLS(target) {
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

func usesTLS(target *url.URL) bool { return target.Scheme == "mqtts" || target.Scheme == "wss" }

// secure sends the PROXY header and starts TLS, where each is wanted.
func (p *pool) secure(ctx context.Context, conn net.Conn, target *url.URL, origin Origin) (net.Conn, error) {
	if p.ProxyProtocol != 0 {
		header, err := proxyHeader(p.ProxyProtocol, origin, conn)
		if err == nil {
			// A fresh socket's buffer always has room for it.
			_, err = header.WriteTo(conn)
		}
		if err != nil {
			return nil, fmt.Errorf("PROXY header: %w", err)
		}
	}
	if !usesTLS(target) {
		return conn, nil
	}
	cfg := p.TLS.Clone()
	if cfg == nil {
		cfg = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	if cfg.ServerName == "" {
		cfg.ServerName = target.Hostname()
	}
	if verify := cfg.VerifyConnection; verify != nil {
		// crypto/tls would leave the name empty for an IP address.
		cfg.VerifyConnection = func(state tls.ConnectionState) error {
			state.ServerName = cfg.ServerName
			return verify(state)
		}
	}
	client := tls.Client(conn, cfg)
	if err := client.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("TLS handshake: %w", pki.ExplainBroker(err))
	}
	return client, nil
}

// proxyHeader describes the client, or conn itself if there is none. The protocol has a header without
// addresses for that, on which mosquitto hangs up.
func proxyHeader(version byte, origin Origin, conn net.Conn) (*proxyproto.Header, error) {
	source, destination := conn.LocalAddr(), conn.RemoteAddr()
	if origin.Remote.IsValid() {
		source = net.TCPAddrFromAddrPort(origin.Remote)
	}
	if origin.Local.IsValid() {
		destination = net.TCPAddrFromAddrPort(origin.Local)
	}
	header := proxyproto.HeaderProxyFromAddrs(version, source, destination)
	if version == 1 || !origin.TLS && !origin.probe && origin.CertName == "" {
		return header, nil
	}
	ssl, err := describeTLS(origin).Marshal()
	if err != nil {
		return nil, err
	}
	return header, header.SetTLVs([]proxyproto.TLV{ssl})
}

// describeTLS lets a probe pass for a client with a certificate that names no one, since a broker may
// hang up on all others before it reads their CONNECT.
func describeTLS(origin Origin) tlvparse.PP2SSL {
	ssl := tlvparse.PP2SSL{
		Client: tlvparse.PP2_BITFIELD_CLIENT_SSL,
		Verify: 1, // anything but 0, which stands for a verified certificate
		// Readers insist on this field. A link outlives the handshake that
		// it would describe, so it names no number.
		TLV: []proxyproto.TLV{{Type: proxyproto.PP2_SUBTYPE_SSL_VERSION, Value: []byte("TLS")}},
	}
	if origin.probe || origin.CertName != "" {
		ssl.Client |= tlvparse.PP2_BITFIELD_CLIENT_CERT_CONN | tlvparse.PP2_BITFIELD_CLIENT_CERT_SESS
		ssl.Verify = 0
	}
	if origin.CertName != "" {
		ssl.TLV = append(ssl.TLV, proxyproto.TLV{Type: proxyproto.PP2_SUBTYPE_SSL_CN, Value: []byte(origin.CertName)})
	}
	return ssl
}

// expired reports whether the caller gave up, which says nothing about the
// broker. A socket can see the deadline pass just before the context does.
func expired(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && !time.Now().Before(deadline)
}
