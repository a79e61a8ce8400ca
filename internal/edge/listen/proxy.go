package listen

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/pires/go-proxyproto"
)

const (
	maxV1Header   = 107
	v2FixedHeader = 16
)

var errNoProxyHeader = errors.New("this address is in proxy_from, but sent no PROXY header")

// readProxyHeader reads no byte past the header, so that the bare socket can be
// handed on. The library would read ahead, and refuses a header that arrives in pieces.
func readProxyHeader(r io.Reader) (*proxyproto.Header, error) {
	raw, err := extend(r, nil, 1)
	switch {
	case hungUp(err):
		return nil, errUnremarkable
	case err != nil:
	case raw[0] == proxyproto.SIGV1[0]:
		raw, err = restOfV1(r, raw)
	case raw[0] == proxyproto.SIGV2[0]:
		raw, err = restOfV2(r, raw)
	default:
		err = errNoProxyHeader
	}
	if err != nil {
		return nil, err
	}
	return proxyproto.Read(bufio.NewReaderSize(bytes.NewReader(raw), len(raw)))
}

func restOfV1(r io.Reader, raw []byte) (_ []byte, err error) {
	for err == nil && raw[len(raw)-1] != '\n' {
		if len(raw) == maxV1Header {
			return nil, proxyproto.ErrVersion1HeaderTooLong
		}
		raw, err = extend(r, raw, 1)
	}
	return raw, err
}

func restOfV2(r io.Reader, raw []byte) ([]byte, error) {
	raw, err := extend(r, raw, v2FixedHeader-len(raw))
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(raw, proxyproto.SIGV2) {
		return nil, errNoProxyHeader
	}
	length := binary.BigEndian.Uint16(raw[v2FixedHeader-2:])
	if length > proxyproto.MaxV2HeaderSize {
		return nil, fmt.Errorf("the PROXY header has %d bytes, above the limit of %d", length, proxyproto.MaxV2HeaderSize)
	}
	return extend(r, raw, int(length))
}

// extend appends exactly n bytes from r.
func extend(r io.Reader, raw []byte, n int) ([]byte, error) {
	raw = append(raw, make([]byte, n)...)
	_, err := io.ReadFull(r, raw[len(raw)-n:])
	return raw, err
}
