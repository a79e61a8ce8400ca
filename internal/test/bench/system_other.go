//go:build !linux

package bench

import (
	"errors"
	"io/fs"
	"syscall"
	"time"
)

const profileSignal = syscall.Signal(0)

var errNotLinux = errors.New("the benchmarks need Linux")

func prepareSystem(uint64) error { return errNotLinux }

func cpuTime(int) (time.Duration, error) { return 0, errNotLinux }

func allocated(info fs.FileInfo) int64 { return info.Size() }
