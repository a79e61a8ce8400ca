//go:build !linux

package rig

import (
	"net"
	"net/netip"
	"os"
	"syscall"
)

func dieWithParent() *syscall.SysProcAttr { return nil }

func awaitEffect(int, os.Signal) error { return nil }

func holdForks() (undo func()) { return func() {} }

func isListening(addr netip.AddrPort) bool {
	conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(addr))
	return err == nil && conn.Close() == nil
}
