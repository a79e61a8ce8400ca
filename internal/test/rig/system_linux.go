package rig

import (
	"errors"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// awaitEffect waits for a stop, as a program's threads can run on for a while after the signal.
func awaitEffect(pid int, signal os.Signal) error {
	if signal != syscall.SIGSTOP {
		return nil
	}
	for {
		err := unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// holdForks keeps a child, between its fork and its exec, from holding a copy
// of a socket that is open for a moment only.
func holdForks() (undo func()) {
	syscall.ForkLock.RLock()
	return syscall.ForkLock.RUnlock
}

// isListening sends no trial connection, which would show in the server's logs and counters. It binds
// the address: among sockets with SO_REUSEADDR, as servers have it, only one that listens is in
// another's way. /proc/net/tcp would tell too, but each read walks the kernel's whole table of connections.
func isListening(addr netip.AddrPort) bool {
	family, name := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Port: int(addr.Port()), Addr: addr.Addr().As16()})
	if addr.Addr().Is4() {
		family, name = unix.AF_INET, &unix.SockaddrInet4{Port: int(addr.Port()), Addr: addr.Addr().As4()}
	}
	defer holdForks()()
	socket, err := unix.Socket(family, unix.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(socket) }()
	return unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) == nil && errors.Is(unix.Bind(socket, name), unix.EADDRINUSE)
}
