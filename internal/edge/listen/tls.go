package listen

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/internal/edge/certs"
	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/rules"
)

var errBusy = errors.New("it waited in vain for its turn, as max_handshakes others were under way")

// maxProtocols bounds the ALPN list of a hello that waits for its turn, since each entry of two bytes
// takes about twenty in memory.
const maxProtocols = 256

var errManyProtocols = fmt.Errorf("the client offered more than %d ALPN protocols", maxProtocols)

// handshakeKey finds the handshake in the context of a ClientHello.
type handshakeKey struct{}

// tlsAttempt is what crypto/tls's callback and its caller share.
type tlsAttempt struct {
	*settings
	place   *budget.Place
	hello   *tls.ClientHelloInfo // nil until one has arrived
	hasTurn bool
}

func (h *handshake) secure(ctx context.Context) error {
	if h.certs == nil {
		return nil
	}
	h.check = "handshake.tls"
	if tcp, ok := h.raw.(*net.TCPConn); ok {
		h.conn.Conn = wire.Wrap(tcp)
		received := 0
		defer wire.Meter(h.conn.Conn, func(n int) error {
			received += n
			return h.place.Received(ctx, received, 0)
		})()
	}
	attempt := &tlsAttempt{settings: h.settings, place: h.place}
	defer attempt.endTurn()
	server := tls.Server(h.conn.Conn, h.tls)
	if err := server.HandshakeContext(context.WithValue(ctx, handshakeKey{}, attempt)); err != nil {
		if attempt.hello == nil {
			return beforeHello(err)
		}
		h.hello = describeHello(attempt.hello)
		if !attempt.hasTurn {
			return errBusy
		}
		h.refused = refusedCert(server, err)
		return withSubject(err)
	}
	state := server.ConnectionState()
	if state.NegotiatedProtocol == certs.ChallengeProtocol {
		_ = server.Close()
		return errUnremarkable
	}
	h.conn.Conn, h.conn.TLS, h.conn.SNI, h.conn.idMustMatch = server, true, state.ServerName, h.TLS.ClientIDMustMatch
	if len(state.VerifiedChains) > 0 {
		chain := state.VerifiedChains[0]
		h.conn.Cert, h.conn.CertName = describe(chain), h.certs.ClientName(chain[0])
	}
	return nil
}

// configForClient makes a client wait for its turn only once it has sent its
// hello, so that silent connections cannot use up max_handshakes.
func configForClient(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	attempt, ok := hello.Context().Value(handshakeKey{}).(*tlsAttempt)
	if !ok {
		return nil, errors.New("handshake started outside a listener")
	}
	if len(hello.SupportedProtos) > maxProtocols {
		return nil, errManyProtocols
	}
	attempt.hello = hello
	defer attempt.place.Excuse()()
	select {
	case attempt.handshakes <- struct{}{}:
		attempt.hasTurn = true
		return attempt.certs.Config(hello), nil
	case <-hello.Context().Done():
		return nil, errBusy
	}
}

func (a *tlsAttempt) endTurn() {
	if a.hasTurn {
		<-a.handshakes
	}
}

// beforeHello explains a failure that came before a ClientHello.
func beforeHello(err error) error {
	if hungUp(err) {
		return errUnremarkable
	}
	record, ok := errors.AsType[tls.RecordHeaderError](err)
	switch start := string(record.RecordHeader[:]); {
	case !ok:
		return err
	case start[0]>>4 == 1 && start[0]&0x0f <= 2:
		return errors.New("the client sent an MQTT CONNECT without TLS")
	case start == "PROXY" || start == "\r\n\r\n\x00":
		return errors.New("a PROXY header came from an address that is not in proxy_from")
	case strings.HasPrefix(start, "GET "):
		return errors.New("the client sent an HTTP request without TLS")
	}
	return err
}

// refusedCert returns nil if the handshake failed before the client showed a certificate.
func refusedCert(server *tls.Conn, err error) *rules.Certificate {
	chain := server.ConnectionState().PeerCertificates
	if failed, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		chain = failed.UnverifiedCertificates
	}
	if len(chain) == 0 {
		return nil
	}
	return describe(chain)
}

// withSubject says whose certificate could not be verified.
func withSubject(err error) error {
	if failed, ok := errors.AsType[*tls.CertificateVerificationError](err); ok && len(failed.UnverifiedCertificates) > 0 {
		leaf := failed.UnverifiedCertificates[0]
		return fmt.Errorf("the certificate of %.80q from %.80q: %w", leaf.Subject, leaf.Issuer, pki.Explain(failed.Err))
	}
	return pki.Explain(err)
}

// describeHello is all that an operator has of a device that cannot connect.
func describeHello(hello *tls.ClientHelloInfo) string {
	name := "no server name"
	if hello.ServerName != "" {
		name = fmt.Sprintf("server name %.100q", hello.ServerName)
	}
	quote := func(protocol string) string { return fmt.Sprintf("%.32q", protocol) }
	// Suites go by number, as their names would not fit in a record.
	number := func(suite uint16) string { return fmt.Sprintf("%04x", suite) }
	return fmt.Sprintf(" The client offered %s; versions %s; ALPN %s; suites %s.", name,
		list(hello.SupportedVersions, 6, tls.VersionName), list(hello.SupportedProtos, 3, quote), list(hello.CipherSuites, 64, number))
}

func list[T uint16 | string](items []T, limit int, format func(T) string) string {
	if len(items) == 0 {
		return "none"
	}
	var words []string
	for _, item := range items[:min(limit, len(items))] {
		words = append(words, format(item))
	}
	if len(items) > limit {
		words = append(words, "and "+strconv.Itoa(len(items)-limit)+" more")
	}
	return strings.Join(words, ", ")
}
