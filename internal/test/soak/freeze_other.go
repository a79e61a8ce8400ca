//go:build !unix

package soak

import "syscall"

// This system cannot freeze a process, and says so when it is asked to send these.
const freeze, thaw = syscall.Signal(-1), syscall.Signal(-1)
