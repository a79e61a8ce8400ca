package upstream

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// probeDrain bounds the wait for a probed broker to hang up.
const probeDrain = time.Second

// probe returns why an address is down.
func (p *pool) probe(ctx context.Context, target *url.URL, wasSilent, inDoubt bool) error {
	if p.HealthCheck != CheckMQTT && !wasSilent {
		// The kernel takes connections for a frozen broker, but only a running one hangs up in turn.
		// So most brokers are spared a CONNECT, which they might hold against us as a failed login.
		left, err := p.visit(ctx, target, func(net.Conn) error { return nil })
		if err != nil || left || p.HealthCheck == CheckTransport && !inDoubt {
			return err
		}
	}
	_, err := p.visit(ctx, target, func(conn net.Conn) error {
		// A refusal shows a working broker as well as an acceptance does, unless the broker calls itself unavailable.
		code, err := greet(conn, p.Limits.Nearest(packet.V311), false)
		switch {
		case p.HealthCheck != CheckMQTT && !errors.Is(err, os.ErrDeadlineExceeded):
			return nil // for a broker that was merely silent, a hang-up is sign of life enough
		case err == nil && code == packet.ServerUnavailable:
			return errors.New("the broker answers that it is unavailable")
		}
		return err
	})
	return err
}

// Understands reports whether one of Addresses answers a CONNECT at this protocol level with a
// CONNACK of that level. It logs in without credentials, so a refusal of those will do.
func (u *Upstream) Understands(ctx context.Context, address string, v packet.Version, bridge bool) bool {
	p, understood := u.pool.Load(), false
	if a := p.find(address); a != nil {
		_, _ = p.visit(ctx, a.url, func(conn net.Conn) error {
			code, err := greet(conn, v, bridge)
			understood = err == nil && code != packet.UnsupportedProtocolVersion
			return nil
		})
	}
	return understood
}

// visit runs talk on a connection of its own, for at most DialTimeout. left says that the broker
// has closed its side afterwards.
func (p *pool) visit(ctx context.Context, target *url.URL, talk func(net.Conn) error) (left bool, _ error) {
	conn, err := p.connect(ctx, target, Origin{probe: true}, nil)
	if err != nil {
		return false, err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(p.DialTimeout))
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	err = talk(conn)
	// Closing with an answer unread resets the connection, and some brokers die
	// of the SIGPIPE that follows. So half-close, and read to the end.
	if half, ok := conn.(interface{ CloseWrite() error }); ok && ctx.Err() == nil {
		_ = conn.SetDeadline(time.Now().Add(probeDrain))
		_ = half.CloseWrite()
		_, drainErr := io.Copy(io.Discard, conn)
		left = !timedOut(drainErr)
	}
	return left, err
}

// greet logs in without credentials, and returns the 5.0 reason of the CONNACK.
func greet(conn net.Conn, v packet.Version, bridge bool) (packet.Code, error) {
	// The id is random so that it evicts no one, and within the 23 letters and
	// digits that every broker takes (MQTT-3.1.3-5).
	connect := packet.Connect{Version: v, Bridge: bridge, CleanStart: true, KeepAlive: 30, ClientID: []byte("mqttwallprobe" + rand.Text()[:10])}
	if _, err := conn.Write(connect.Append(nil)); err != nil {
		return 0, fmt.Errorf("sending CONNECT: %w", err)
	}
	connack, err := readConnack(bufio.NewReader(conn), v)
	if err == nil && connack.Code == packet.Success {
		_, _ = conn.Write(new(packet.Disconnect).Append(nil, v))
	}
	return packet.ConnackCode(packet.V5, connack.Code), err
}

func readConnack(r *bufio.Reader, v packet.Version) (connack packet.Connack, err error) {
	const shortest = 4
	frame, err := r.Peek(shortest)
	if err != nil {
		return connack, fmt.Errorf("waiting for CONNACK: %w", err)
	}
	noConnack := fmt.Errorf("the answer to CONNECT starts with % x, which is no CONNACK", frame)
	header, err := packet.ParseHeader(frame)
	if err != nil || header.Type != packet.CONNACK {
		return connack, noConnack
	}
	if frame, err = r.Peek(header.Total()); err != nil || connack.Parse(frame, v) != nil {
		return connack, noConnack
	}
	return connack, nil
}
