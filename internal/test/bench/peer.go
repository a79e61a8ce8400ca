package bench

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// path is the way that a peer takes to the broker.
type path string

const (
	relayedPath path = "relayed"
	heldPath    path = "held"
	directPath  path = direct
)

// peer is a connection of an overload. Unlike a client it reads only when asked, keeps only the
// start of a packet, and may be closed by the server without failing the run.
type peer struct {
	net.Conn
	in   *bufio.Reader
	head []byte
}

// headSize has room for a topic and the start of a payload.
const headSize = 64

func (t *trial) dial(via path) (*peer, error) {
	addr := t.addr
	if via == directPath {
		addr = t.brokerAddr
	}
	conn, err := (&net.Dialer{Timeout: t.patience()}).DialContext(t.ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(t.ctx, func() { _ = conn.Close() })
	return &peer{Conn: conn, in: bufio.NewReaderSize(conn, 16<<10), head: make([]byte, headSize)}, nil
}

// join connects with no keep-alive, and subscribes at QoS 1 to any filters.
func (t *trial) join(via path, id string, filters ...string) (*peer, error) {
	p, err := t.dial(via)
	if err != nil {
		return nil, err
	}
	hello := probe.Clean(packet.V311, id)
	hello.CleanStart, hello.KeepAlive = via != heldPath, 0
	_ = p.SetDeadline(time.Now().Add(t.patience()))
	err = p.login(hello)
	if err == nil && len(filters) > 0 {
		err = p.subscribe(filters...)
	}
	if err != nil {
		_ = p.Close()
		return nil, fmt.Errorf("%s: %w", id, err)
	}
	return p, p.SetDeadline(time.Time{})
}

func (p *peer) login(hello packet.Connect) error {
	answer, err := p.ask(hello.Append(nil), packet.CONNACK)
	var connack packet.Connack
	if err == nil && (connack.Parse(answer, packet.V311) != nil || connack.Code != packet.Success) {
		return fmt.Errorf("refused with % x", answer)
	}
	return err
}

func subscription(filters ...string) []byte {
	request := packet.Subscribe{ID: 1}
	for _, filter := range filters {
		request.Subscriptions = append(request.Subscriptions, packet.Subscription{Filter: []byte(filter), QoS: 1})
	}
	return request.Append(nil, packet.V311)
}

func (p *peer) subscribe(filters ...string) error {
	answer, err := p.ask(subscription(filters...), packet.SUBACK)
	if err == nil && packet.Code(answer[len(answer)-1]).Failed() {
		return fmt.Errorf("a filter was refused with % x", answer)
	}
	return err
}

// ask skips other packets, and returns the start of the answer.
func (p *peer) ask(request []byte, answer packet.Type) ([]byte, error) {
	if _, err := p.Write(request); err != nil {
		return nil, err
	}
	for {
		if header, head, err := p.next(); err != nil || header.Type == answer {
			return head, err
		}
	}
}

// next reads a whole packet, and returns its start, which lasts until the next call.
func (p *peer) next() (header packet.Header, head []byte, err error) {
	err = packet.ErrShort
	for size := 2; errors.Is(err, packet.ErrShort); size++ {
		if head, err = p.in.Peek(size); err == nil {
			header, err = packet.ParseHeader(head)
		}
	}
	if err != nil {
		return header, nil, err
	}
	head = p.head[:min(header.Total(), headSize)]
	if _, err = io.ReadFull(p.in, head); err == nil {
		_, err = p.in.Discard(header.Total() - len(head))
	}
	return header, head, err
}

// delivery is a PUBLISH of 3.1.1, of which only the start of the payload is kept.
type delivery struct {
	id      packet.ID // 0 at QoS 0
	payload []byte
}

func (p *peer) receive() (d delivery, err error) {
	for {
		header, head, err := p.next()
		if err != nil {
			return d, err
		}
		if header.Type != packet.PUBLISH {
			continue
		}
		// With its length mended, the start of a PUBLISH is a whole one with a shorter payload.
		body := head[header.Size:]
		var message packet.Publish
		err = message.Parse(append([]byte{head[0], byte(len(body))}, body...), packet.V311)
		return delivery{message.ID, message.Payload}, err
	}
}

func (p *peer) acknowledge(d delivery) error {
	if d.id == 0 {
		return nil
	}
	_, err := p.Write((&packet.Ack{Type: packet.PUBACK, ID: d.id}).Append(nil, packet.V311))
	return err
}

// leave says goodbye, and waits for the server to close.
func (p *peer) leave() {
	_, _ = p.Write(new(packet.Disconnect).Append(nil, packet.V311)) // it is as gone if this fails
	p.awaitClose()
}

func (p *peer) awaitClose() {
	_, _ = io.Copy(io.Discard, p.in) // a reset is a close too
	_ = p.Close()
}

// publication returns message n of a topic, at QoS 1.
func publication(topic string, n int, payload []byte) []byte {
	message := packet.Publish{QoS: 1, Topic: []byte(topic), ID: packetID(uint32(n)), Payload: payload}
	return message.Append(nil, packet.V311)
}
