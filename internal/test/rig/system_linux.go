package rig

import (
	"bufio"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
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

// isListening asks the kernel, since a trial connection would show in the
// server's logs and counters.
func isListening(addr netip.AddrPort) bool {
	return inListenTable("/proc/net/tcp", addr.Port()) || inListenTable("/proc/net/tcp6", addr.Port())
}

func inListenTable(path string, port uint16) bool {
	const stateListen = "0A"
	table, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = table.Close() }()
	suffix := fmt.Sprintf(":%04X", port)
	for rows := bufio.NewScanner(table); rows.Scan(); {
		fields := strings.Fields(rows.Text())
		if len(fields) > 3 && fields[3] == stateListen && strings.HasSuffix(fields[1], suffix) {
			return true
		}
	}
	return false
}
