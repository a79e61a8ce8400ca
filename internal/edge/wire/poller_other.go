//go:build !linux

package wire

import "net"

// poller is absent on this system, so every connection becomes a stream.
type poller struct{}

func newPoller(*Lull) (*poller, error) { return &poller{}, nil }

func (*poller) adopt(*Conn, net.Conn, placement) transport { return nil }

func (*poller) stop() {}
