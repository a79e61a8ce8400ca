//go:build unix

package soak

import "syscall"

const freeze, thaw = syscall.SIGSTOP, syscall.SIGCONT
